"""Find the people in the open corpora that the base learns from, and read their speech."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from infer.audio.rates import Samples
from runtime.errors import VoicewrightError

LIBRISPEECH_CREDIT = (
    "Trained on LibriSpeech (© 2014 Vassil Panayotov, read by LibriVox volunteers, CC BY 4.0)"
)
CREDIT = (
    f"{LIBRISPEECH_CREDIT}, speechocean762 (Junbo Zhang and others) "
    "and the Rhasspy voice data sets (CC0)"
)
# Kathleen's second set holds the sentences on which the test voices are scored.
_LONG_READERS = {
    "kathleen": "data/arctic_a*.wav",
    "nathalie": "verified/*.flac",
    "kerstin": "verified/*.flac",
    "flemishguy": "wavs/*.wav",
}
_ADULT_AGE = 18


@dataclass(frozen=True)
class Person:
    name: str
    files: list[Path]
    is_full_band: bool = False

    def speech(self, sample_rate: int, seconds: float) -> Samples:
        """Return at most so much of the person's speech, levelled and without long pauses."""
        # Late: a machine that only trains has no audio packages.
        from infer.audio.read import decode
        from train.dataset.slicing import level_recording
        from train.options import Cleaning

        pieces: list[Samples] = []
        for file in self.files:
            recording = level_recording(decode(file, print), file.name, Cleaning())
            pieces += [each.on_grid(sample_rate)[:] for each in recording.slices()]
            if sum(map(len, pieces)) >= seconds * sample_rate:
                break
        return np.concatenate(pieces)[: int(seconds * sample_rate)]


def find_people(folder: Path) -> list[Person]:
    people = [*_librispeech(folder / "librispeech"), *_speechocean(folder / "speechocean762")]
    for name, pattern in _LONG_READERS.items():
        if files := sorted((folder / f"dataset-voice-{name}").glob(pattern)):
            people.append(Person(f"rhasspy-{name}", files, is_full_band=True))
    if not people:
        raise VoicewrightError(
            f"“{folder}” holds none of the corpora. docs/development/base.md says what goes there."
        )
    return people


def _librispeech(folder: Path) -> Iterator[Person]:
    files = defaultdict(list)
    for file in sorted(folder.glob("**/*.flac")):
        files[file.name.partition("-")[0]].append(file)
    return (Person(f"librispeech-{number}", own) for number, own in files.items())


def _speechocean(folder: Path) -> Iterator[Person]:
    for table in sorted(folder.glob("*/spk2age")):
        for number, age in map(str.split, table.read_text("utf-8").splitlines()):
            if int(age) >= _ADULT_AGE:
                files = sorted((folder / "WAVE" / f"SPEAKER{number}").glob("*.WAV"))
                yield Person(f"speechocean-{number}", files)
