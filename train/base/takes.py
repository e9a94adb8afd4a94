"""Find the people in the open corpora, and prepare their speech at two speeds, with features."""

from __future__ import annotations

import functools
import multiprocessing
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from infer.audio.grid import ANALYSIS_RATE, FRAMES_PER_CONTENT, VOICED, Samples
from infer.audio.loudness import ACTIVE_DB
from infer.engines.compact.top_octave import WIDE_RATE
from infer.features.frames import Features
from infer.options import COMPACT
from infer.voice import EncoderSpec
from runtime.hardware.system import usable_cores
from runtime.messages import VoicewrightError
from train.dataset.examples import Example, read_examples, write_examples

if TYPE_CHECKING:
    from infer.features.analysis import FeatureExtractor

T = TypeVar("T")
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

# Each take is also heard at one of these speeds, which makes a larger or smaller person.
_SPEEDS = (0.85, 1.1, 0.9, 1.15)
_SECONDS, _LONG_TAKES = 13, 18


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


def on_every_core(work: Callable[[Person], T], people: list[Person]) -> list[T]:
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(usable_cores(), fresh, torch.set_num_threads, (1,)) as pool:
        return list(pool.map(work, people))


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


@dataclass(frozen=True)
class Take:
    example: Example
    # The content without its mean, as conversion gives it.
    content: Tensor
    median_f0_hz: float

    @staticmethod
    def read(path: Path) -> Take:
        [stored] = read_examples(path)
        example = Example.of({name: rows[:] for name, rows in stored.arrays().items()})
        features, content = example.features, torch.as_tensor(example.features.content)
        active = features.loudness_db[::FRAMES_PER_CONTENT] > ACTIVE_DB
        content -= content[active].float().mean(dim=0)
        return Take(example, content, float(features.f0_hz[features.voicing >= VOICED].median()))

    def crop(self, frames: int, heard: Take) -> tuple[Tensor, Features]:
        """Draw a crop whose content is that of `heard`, the same words at this or another speed."""
        start = int(self.example.random_starts(1, frames))
        crop, last = self.example.part(start, start + frames), len(heard.content) - 1
        rows = torch.arange(start, start + frames, FRAMES_PER_CONTENT) / FRAMES_PER_CONTENT
        at = (rows * len(heard.content) / len(self.content)).clamp(max=last)
        before, after = (heard.content[each.long()].float() for each in (at, at.ceil()))
        content = before.lerp(after, at.frac()[:, None])
        return torch.as_tensor(crop.audio), replace(crop.features.cut(0, frames), content=content)


def prepare_takes(
    people: list[Person], work: Path, encoder: EncoderSpec, device: torch.device
) -> list[Path]:
    """Return the takes' files, after making the missing ones. Both speeds follow one another."""
    extractor = functools.cache(lambda: base_extractor(work, encoder, device))
    paths: list[Path] = []
    for number, person in enumerate(people):
        count, rate = (_LONG_TAKES, WIDE_RATE) if person.is_full_band else (1, ANALYSIS_RATE)
        speech = functools.cache(functools.partial(person.speech, rate, count * _SECONDS))
        for index in range(count):
            for speed in (1, _SPEEDS[(number + index) % len(_SPEEDS)]):
                paths.append(work / "takes" / f"{person.name}-{index}-{speed:g}.safetensors")
                if not paths[-1].exists():
                    size = -(-len(speech()) // count)
                    take = example_at(speed, speech()[index * size :][:size], rate, extractor())
                    write_examples(paths[-1], take, [take.features.frames])
    return paths


def base_extractor(work: Path, encoder: EncoderSpec, device: torch.device) -> FeatureExtractor:
    # Late: a machine that only trains has no audio packages.
    from infer.features.analysis import load_extractor
    from infer.pretrained.store import WeightStore

    return load_extractor(COMPACT, encoder, "swiftf0", WeightStore(work / "models"), device)


def example_at(speed: float, samples: Samples, rate: int, extractor: FeatureExtractor) -> Example:
    from infer.audio.waveform import Audio

    audio = Audio(samples, round(rate * speed))
    return Example(audio.on_grid(rate), extractor.features(audio.on_grid(ANALYSIS_RATE)))
