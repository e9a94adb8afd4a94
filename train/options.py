"""Define and check what a user can choose about a training run."""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator

from infer.audio.grid import RUMBLE_HZ, VOICE_RATES
from infer.options import COMPACT, FULL, PITCH_METHODS, DeviceOptions, full_path, separator_option
from runtime.hardware.plan import PRECISIONS
from runtime.messages import VoicewrightError
from runtime.validation import check_value, option, options_class

DEFAULT_MINUTES = 2.0
# A draft needs so much usable sound.
DRAFT_SECONDS = 15
NARROW, EVERYONE = "narrow", "all"
# Beside the engine, these say how a training is run.
PLAN_OPTIONS = ("device", "backend", "precision", "batch_size")


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """These say how recordings are filtered and sliced. `TrainOptions` describes each one."""

    slice_seconds: float = 10.0
    silence_db: float | None = None
    high_pass_hz: float = RUMBLE_HZ
    denoise_db: float = 0.0

    def __post_init__(self) -> None:
        TrainOptions(**vars(self))

    @property
    def tag(self) -> str:
        """Return the suffix that sets a cache apart from that of the same file cleaned as usual."""
        if self == Cleaning():
            return ""
        numbers = [value if value is None else float(value) for value in astuple(self)]
        return "-" + hashlib.sha256(repr(numbers).encode()).hexdigest()[:8]


def _word_or_path(typed: str) -> str:
    return typed.lower() if typed.lower() in ("auto", "none") else typed


def _names(given: str | Sequence[Any] | None) -> tuple[str, ...]:
    listed = given if isinstance(given, list | tuple | set) else [given] if given else ()
    return tuple(check_value("recording to leave out", str, name) for name in listed)


def _people(typed: str | int) -> str:
    if (word := str(typed).strip().lower()) == EVERYONE:
        return word
    if not re.fullmatch(r"[1-9][0-9]{0,3}([ ,]+[1-9][0-9]{0,3})*", word):
        raise VoicewrightError(
            f"“{typed}” is not a person. Give a number such as 2, a list such as 1,3, or all."
        )
    return ",".join(re.findall(r"[0-9]+", word))


@options_class
class TrainOptions(DeviceOptions):
    """These options say how to train a voice. A wrong one raises `VoicewrightError`.

    With neither `minutes` nor `steps`, an unfinished run is finished, or else a new one starts.
    Slicing and cleaning stay as the voice had them last, unless they are given. An option that
    is marked "Full" asks for that engine.
    """

    minutes: float | None = option(
        None, "How long the training loop runs. Preparing comes on top.", label="number of minutes"
    )
    steps: int | None = option(
        None, "The total number of steps to reach, instead of minutes.", label="number of steps"
    )
    engine: str = option(
        "auto", "Full is RVC's network; Compact is far lighter.", choices=("auto", COMPACT, FULL)
    )
    sample_rate: int | None = option(None, "By default, what fits the audio.", choices=VOICE_RATES)
    encoder: str = option(
        "auto", "auto, a name such as student or contentvec, or a folder.", parse=_word_or_path
    )
    pitch_method: str | None = option(
        None, "By default the engine chooses. rmvpe needs a download.", choices=PITCH_METHODS
    )
    add: bool = option(False, "Keep the voice's earlier recordings too.")
    seed: int = option(0, "Fixes a new voice's starting weights and its order of training.")
    batch_size: int | None = option(
        None, "The pieces of audio in each step. Fewer need less memory.", within=(1, 256)
    )
    preset: str | None = option(
        None, "Full: v2 and v1 are RVC's networks; narrow is small.", choices=("v2", "v1", NARROW)
    )
    base: str = option(
        "auto", "auto for the usual base, none, or a Full generator's .pth.", parse=_word_or_path
    )
    base_discriminator: str | None = option(
        None, "Full: that base's discriminator, unless it lies beside it with D for G."
    )
    use_pitch: bool | None = option(None, "Full: a voice without pitch cannot sing.")
    precision: str = option("auto", "fp32 is the safest.", choices=("auto", *PRECISIONS))
    gpus: int = option(
        1, "How many cards train together.", within=(1, 64), label="number of graphics cards"
    )
    leave_out: Annotated[Sequence[str], BeforeValidator(_names)] = option(
        (), "A recording not to train on: its name, its path or its id. It can be several."
    )
    person: str | int | None = option(
        None,
        "Whose voice it is, if several are heard: a number. 1,3 or all says that they are one.",
        parse=_people,
    )
    speakers: bool = option(False, "Full: each subfolder holds another speaker of this one voice.")
    slice_seconds: float | None = option(
        None, "The longest slice; usually 10.", within=(2, 20), label="longest slice in seconds"
    )
    silence_db: float | None = option(
        None,
        "What lies this far below the voice is a pause. Higher drops more, breaths too.",
        within=(-70, -10),
        label="silence level in dB",
    )
    high_pass_hz: float | None = option(
        None,
        "Sound below this is removed. It is usually 40, and 80 removes hum.",
        within=(10, 200),
        label="high-pass in Hz",
    )
    denoise_db: float | None = option(
        None,
        "How far steady hiss is turned down; usually 0.",
        within=(0, 30),
        label="noise reduction in dB",
    )
    separate: bool | None = option(
        None, "Take the music out of the recordings that have some. Once done, it stays out."
    )
    separator: str = separator_option()
    keep: str = option(
        "best",
        "The checkpoint that becomes the voice; by default the best on held-out audio.",
        choices=("best", "last"),
        label="checkpoint to keep",
    )
    stop_early: bool | None = option(
        None, "End once it no longer improves. By default Compact does, unless steps are given."
    )
    sample_clip: str | None = option(
        None,
        "A clip to convert at each checkpoint; by default the last one given.",
        parse=full_path,
    )
    tensorboard: bool = option(False, "Also write TensorBoard logs into the voice's project.")

    @property
    def asks_for_full(self) -> bool:
        """Say whether these options need the Full engine."""
        usual = ("auto", "none") if self.engine == COMPACT else ("auto",)
        has_base = self.base not in usual or self.base_discriminator
        is_special = self.preset or has_base or self.use_pitch is False or self.speakers
        return bool(self.engine == FULL or is_special)

    @property
    def chosen_people(self) -> tuple[int, ...] | str:
        if self.person in (None, EVERYONE):
            return EVERYONE if self.person else ()
        return tuple(map(int, str(self.person).split(",")))

    def cleaning_after(self, earlier: Cleaning) -> Cleaning:
        given = self.values_of(vars(earlier))
        return replace(earlier, **{name: v for name, v in given.items() if v is not None})

    @property
    def chosen_engine(self) -> str | None:
        """Return the engine that the user asked for, or None if that is left to the planner."""
        if self.asks_for_full:
            return FULL
        return None if self.engine == "auto" else self.engine

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise VoicewrightError("Give either minutes or steps, not both.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise VoicewrightError(f"Cannot train for {self.minutes:g} minutes. Give more than 0.")
        if self.steps is not None and self.steps < 1:
            raise VoicewrightError(f"Cannot train for {self.steps} steps. Give 1 or more.")
        if self.engine == COMPACT and self.asks_for_full:
            raise VoicewrightError(
                "Compact has no presets, no other base and one speaker, and always uses pitch. "
                "Choose the Full engine, or leave those settings out."
            )
        own_base = self.base not in ("auto", "none")
        if self.base_discriminator and not own_base:
            raise VoicewrightError("A discriminator is only half a base. Give its generator too.")
        if own_base and self.preset == NARROW:
            raise VoicewrightError("RVC's bases do not fit narrow. Choose one or the other.")
