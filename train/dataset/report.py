"""Define the public report on a set of recordings, and word its advice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from infer.speakers.report import Person, listed_people
from runtime.messages import Message, duration

ADVISED_SECONDS = 300
HAS_MUSIC = Message("seems to have music behind the voice, which would be learnt too")
_ADVICE = {
    "music": "{} to have music behind the voice. Use the voice alone, or train with --separate.",
    "clipping": "{} clipped. Leave those out if you have enough others.",
    "noise": "{} noisy. Leave those out if you have enough others.",
    "low-sample-rate": "{} muffled by a low sample rate. Leave those out if you can.",
}
# Real sound in less than this share of what the rate could hold means that it was upsampled.
_UPSAMPLED_SHARE = 0.6


@dataclass(frozen=True, kw_only=True)
class FileReport:
    """This report says whether one file is fit to train on, and what is wrong with it.

    path: for a file inside a zip, it continues from the zip's own path.
    status: "ok", "warn" (it is used, but hurts the voice) or "refused".
    causes, messages: a keyword and a sentence for each thing that is wrong.
    seconds: what could be decoded. usable_seconds: what is left once long pauses are dropped.
    noise_db: the level of the pauses, relative to the voice.
    duplicate_of: an earlier file with the same content. This one is then not used.
    """

    path: Path
    status: str
    causes: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    seconds: float = 0.0
    usable_seconds: float = 0.0
    sample_rate: int | None = None
    channels: int | None = None
    bandwidth_hz: float | None = None
    clipped_share: float | None = None
    noise_db: float | None = None
    median_pitch_hz: float | None = None
    duplicate_of: Path | None = None


@dataclass(frozen=True, kw_only=True)
class DatasetReport:
    """This report says how fit a set of recordings is for training, and how to improve it.

    pitch_hz: the 5th, 50th and 95th percentiles of the pitch, or None if nothing is voiced.
    pitch_seconds: the time spent on each MIDI note.
    people: who is heard in them, and any music without a voice.
    """

    files: tuple[FileReport, ...]
    usable_minutes: float
    pitch_hz: tuple[float, float, float] | None
    pitch_seconds: dict[int, float]
    advice: tuple[str, ...]
    people: tuple[Person, ...] = ()


def advice_for(
    files: Sequence[FileReport], heard: Sequence[Person], has_pitch: bool
) -> Iterator[str]:
    used = [file for file in files if file.usable_seconds]
    if not used or not has_pitch:
        yield "No speech or singing was found. Add recordings of the voice."
        return
    if (people := [each for each in heard if not each.is_music])[1:]:
        yield (
            f"{len(people)} people speak: {listed_people(people)}. Hear them with “voicewright "
            "people”, and train on one with --person."
        )
    for music in (each for each in heard if each.is_music):
        yield f"Training leaves out the {duration(music.seconds)} of music without a voice."
    counts = Counter(cause for file in used for cause in file.causes)
    for cause, sentence in _ADVICE.items():
        if count := counts[cause]:
            verbs = ("seems", "seem") if sentence.startswith("{} to") else ("is", "are")
            yield sentence.format(_files(count, *verbs))
    if refused := sum(file.status == "refused" for file in files):
        yield f"{_files(refused, 'is', 'are')} unusable, and will be skipped."
    if copies := sum(file.duplicate_of is not None for file in files):
        yield f"{_files(copies, 'repeats', 'repeat')} another, and will be skipped."
    upsampled = [
        file
        for file in used
        if file.bandwidth_hz and file.sample_rate
        if file.bandwidth_hz < _UPSAMPLED_SHARE * min(file.sample_rate, 48_000) / 2
    ]
    if 2 * len(upsampled) > len(used):
        yield (
            "Most files hold less treble than their sample rate suggests, as after upsampling or "
            "heavy compression. The voice will too, so use the originals if you have them."
        )
    seconds = sum(file.usable_seconds for file in used)
    if people[1:]:
        yield "Five to ten minutes of one person give a clear voice."
    elif seconds < ADVISED_SECONDS:
        yield f"There are {seconds / 60:.1f} minutes of sound. Five to ten give a clearer voice."
    else:
        yield f"There are {seconds / 60:.0f} minutes of sound, which is enough to train."


def _files(count: int, singular: str, plural: str) -> str:
    return f"1 file {singular}" if count == 1 else f"{count} files {plural}"
