"""Declare and check what a user can choose about a conversion, a cover or an import."""

import math
import os
import re
from functools import partial
from typing import Any

from infer.audio.formats import HIGHEST_RATE, LOWEST_RATE, OUTPUT_FORMATS
from infer.audio.notes import parse_key
from runtime.files.user_files import pasted_path
from runtime.hardware.plan import BACKENDS, DEVICE_KINDS
from runtime.messages import Message, VoicewrightError
from runtime.validation import Options, check_choice, option, options_class, options_of

PITCH_METHODS = ("swiftf0", "harvest", "dio", "rmvpe")
SEPARATORS = ("spleeter", "htdemucs")
MAX_SEMITONES, OCTAVES = 48, (-3, 3)
NO_PROTECTION = 0.5
PREVIEW_SECONDS = 10
# The options of a conversion that a live stream has too.
LIVE_OPTIONS = (
    *("pitch", "retrieval", "breathiness", "autotune", "autotune_strength", "speaker"),
    *("protect", "fill_pitch_gaps", "seed", "device", "backend"),
)
SEPARATION_OPTIONS = ("separator", "device", "track", "keep_folders", "format", "sample_rate")
COMPACT, FULL = "compact", "full"
# Whether a content frame is centred on the frames that it serves. In RVC it starts with them.
CENTRES_CONTENT = {COMPACT: True, FULL: False}


def separator_option() -> str:
    help = (
        "spleeter is quick. htdemucs is cleaner, slower, and only for scientific purposes. "
        "It can also be a folder with Spleeter's two files."
    )
    return option(SEPARATORS[0], help, parse=_separator)


def full_path(typed: str) -> str:
    return str(pasted_path(typed).absolute())


def _separator(typed: str) -> str:
    """Return a separator's name, or else the full path of its folder."""
    if (name := typed.strip().lower()) in SEPARATORS:
        return name
    if not (typed.strip() and os.path.isdir(folder := pasted_path(typed))):
        raise VoicewrightError(
            f"“{typed}” is not a separator. Choose {', '.join(SEPARATORS)}, or a folder with "
            "Spleeter's two files."
        )
    return str(folder.absolute())


def _device(device: str) -> str:
    if re.fullmatch(r"(cuda|xpu):\d+", device.lower()):
        return device.lower()
    return check_choice("device", device, ("auto", *DEVICE_KINDS))


def _pitch(pitch: str | float) -> str | float:
    if (word := str(pitch).strip().lower()) in ("auto", "octave"):
        return word
    try:
        semitones = float(pitch)
    except (TypeError, ValueError):
        semitones = math.nan
    if not abs(semitones) <= MAX_SEMITONES:
        raise VoicewrightError(
            f"“{pitch}” is not a pitch setting. Give auto, octave, or a number of semitones "
            f"from -{MAX_SEMITONES} to {MAX_SEMITONES}. Write 2.5 with a point, not a comma."
        )
    return semitones


def parse_seconds(what: str, time: str | float) -> float | None:
    if not (typed := str(time).strip().lower()):
        return None
    if isinstance(time, int | float) and 0 <= time < math.inf:
        return float(time)
    if not (found := re.fullmatch(r"((?:\d+:)(?:[0-5]?\d:)?)?(\d+\.?\d*|\.\d+) ?s?", typed)):
        raise VoicewrightError(
            f"“{time}” is not a time for the {what}. Give seconds, such as 83.5, or minutes and "
            "seconds, such as 1:23.5, with a point and not a comma."
        )
    parts = [*(found[1] or "").split(":")[:-1], found[2]]
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(parts)))


def _key(typed: str) -> str:
    parse_key(typed)
    return typed


@options_class
class DeviceOptions(Options):
    """Training and conversion share these options."""

    device: str = option(
        "auto",
        "cuda is NVIDIA or AMD, xpu Intel, mps Apple, and cpu the processor. cuda:1 is one card.",
        parse=_device,
    )
    backend: str = option("auto", "native turns cuDNN off.", choices=("auto", *BACKENDS))


@options_class
class VoiceOptions(DeviceOptions):
    """A conversion and a cover share these options."""

    retrieval: float = option(
        0.75, "How far to pull the sounds towards the voice's own: RVC's index rate.", within=(0, 1)
    )
    pitch_method: str | None = option(None, "By default the voice's own.", choices=PITCH_METHODS)
    seed: int = option(0, "Fixes the random part of the sound.")
    speaker: str | int | None = option(None, "A name or a number, if the voice has several.")
    protect: float = option(
        0.33,
        "Full: the share of retrieval that consonants and breaths get. Lower keeps them clearer.",
        within=(0, NO_PROTECTION),
        label="protection",
    )
    loudness_mix: float = option(
        0.25, "Full: 0 follows the source's levels, and 1 keeps the voice's own.", within=(0, 1)
    )
    autotune: str | None = option(None, "A key such as 'F# minor', or chromatic.", parse=_key)
    autotune_strength: float = option(1.0, "How far each note is pulled.", within=(0, 1))
    formant_shift: float = option(
        0.0, "In semitones. Up sounds smaller and brighter.", within=(-6, 6)
    )
    breathiness: float = option(
        0.0,
        "Compact: 0 is the person's own breath. Up is airier, and down clearer.",
        within=(-1, 1),
    )
    chunk_seconds: float | None = option(
        None,
        "How much is rendered at once. Less needs less memory, and sounds the same.",
        within=(0.5, 60),
        label="chunk length in seconds",
    )
    track: int | None = option(
        None, "Which sound track to convert; by default the one that plays.", within=(1, 99)
    )
    format: str | None = option(
        None,
        "The kind of file. By default wav, or the source's own if its form is kept.",
        choices=tuple(OUTPUT_FORMATS),
    )
    sample_rate: int | None = option(
        None,
        "By default the voice's, or a song's own, or the next one up that the format has.",
        within=(LOWEST_RATE, HIGHEST_RATE),
    )
    like_source: bool = option(
        False, "Keep the source's format, rate, channels, depth and tags. A video stays a video."
    )
    keep_folders: bool = option(False, "Put the results in folders like those of the sources.")

    def __post_init__(self) -> None:
        if self.sample_rate and self.format and (rates := OUTPUT_FORMATS[self.format].rates):
            check_choice(f"sample rate for {self.format}", self.sample_rate, rates)

    @property
    def shared(self) -> dict[str, Any]:
        return self.values_of(options_of(VoiceOptions))

    @property
    def keeps_form(self) -> bool:
        """Tell whether the source's rate, channels and depth stay."""
        return self.like_source


@options_class
class ConvertOptions(VoiceOptions):
    """These options say how to convert. A wrong one raises `VoicewrightError`."""

    pitch: str | float = option(
        "auto",
        "auto moves speech to the voice's pitch, octave does so by whole octaves to keep a song's "
        "key, and a number is a shift in semitones. With a backing track, auto keeps the key.",
        parse=_pitch,
    )
    intonation: float = option(
        0.0,
        "For speech: 0 keeps the source's range of pitch, and 1 takes the voice's.",
        within=(0, 1),
    )
    fill_pitch_gaps: bool = option(
        False, "Full: glide through unvoiced sounds, for voices from RVC of July 2026 or later."
    )
    predict_pitch: bool = option(False, "so-vits-svc: use the voice's own intonation, for speech.")
    backing: str | None = option(
        None, "The path of a track to mix the voice with.", parse=full_path
    )
    backing_db: float = option(
        0.0, "The backing track's gain.", within=(-30, 12), label="backing track's gain in dB"
    )
    preview: bool = option(False, "Convert only the first ten seconds of sound.")
    denoise_db: float = option(
        0.0,
        "How far steady hiss and hum are turned down first; 12 suits a noisy room.",
        within=(0, 30),
        label="noise reduction in dB",
    )
    start: str | float | None = option(
        None,
        "Convert from this time, such as 83.5 or 1:23.5. The rest stays as it was.",
        parse=partial(parse_seconds, "start"),
    )
    end: str | float | None = option(
        None, "Convert up to this time.", parse=partial(parse_seconds, "end")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.end is not None and float(self.end) <= float(self.start or 0):
            raise VoicewrightError(
                f"The end, {self.end:g} s, is not after the start. Give a later one."
            )

    @property
    def pitch_setting(self) -> str | float:
        """Return how the pitch moves. A band cannot follow the voice out of its key."""
        return "octave" if self.pitch == "auto" and self.backing else self.pitch

    @property
    def has_span(self) -> bool:
        return self.start is not None or self.end is not None

    @property
    def keeps_form(self) -> bool:
        return self.like_source or self.has_span


@options_class
class Span(Options):
    """A span is a part of a file that is converted, or replaced by a new take or by typed words."""

    start: str | float = option(
        0.0,
        "Where it begins, such as 83.5 or 1:23.5.",
        parse=lambda at: parse_seconds("start", at) or 0.0,
    )
    end: str | float | None = option(
        None,
        "By default the file's end. At the start itself, a take is inserted.",
        parse=partial(parse_seconds, "end"),
    )
    voice: str | None = option(None, "By default the voice of the run.")
    pitch: str | float | None = option(None, "By default that of the run.", parse=_pitch)
    take: str | None = option(None, "A recording to convert in its place.", parse=full_path)
    text: str | None = option(None, "Words to say in its place.")

    @property
    def seconds(self) -> tuple[float, float]:
        return float(self.start), math.inf if self.end is None else float(self.end)

    def __post_init__(self) -> None:
        start, end = self.seconds
        if self.take and self.text:
            raise VoicewrightError(Message("A span has both a take and words. Give only one."))
        if end < start or (end == start and not (self.take or self.text)):
            raise VoicewrightError(
                "The end, {end} s, is not after the start. Give a later one.", end=f"{end:g}"
            )


@options_class
class CoverOptions(VoiceOptions):
    """These options say how to make a cover. A wrong one raises `VoicewrightError`."""

    separator: str = separator_option()
    key_shift: int = option(
        0,
        "Moves the voice and the band together, in semitones. The tempo stays.",
        within=(-12, 12),
        label="key shift in semitones",
    )
    octave: int | None = option(
        None, "Moves the voice alone. By default, to the octave that suits it.", within=OCTAVES
    )
    vocal_db: float = option(
        0.0,
        "At 0, the new vocal is as loud as the old one was.",
        within=(-12, 12),
        label="vocal's level in dB",
    )
    harmony_db: float = option(
        0.0,
        "At 0, the backing singers stay as they were. At -40, they are all but gone.",
        within=(-40, 6),
        label="backing singers' level in dB",
    )
    reverb: float | None = option(
        None, "0 is dry, and 1 is a hall. By default it is like the song's own.", within=(0, 1)
    )
    stems: bool = option(
        False, "Also write the vocals, the backing, its singers and the converted vocals."
    )


@options_class
class ImportOptions(Options):
    """These options add what a voice's files do not say."""

    encoder: str | None = option(
        None, "The encoder that it was trained with, as a name or a folder, instead of the file's."
    )
    median_pitch_hz: float | None = option(
        None,
        "Its usual pitch in Hz: about 110 for a man's speech, and 210 for a woman's.",
        within=(50, 1400),
        label="median pitch in Hz",
    )
