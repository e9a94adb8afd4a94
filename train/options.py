"""What a user can choose about a training run."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from hardware.plan import PRECISIONS
from infer.discovery import pasted_path
from infer.errors import VoicewrightError
from infer.options import PITCH_METHODS, check_choice, check_device, check_range
from infer.rates import VOICE_RATES
from train.cleaning import Cleaning

DEFAULT_MINUTES = 5.0
ENGINES = ("auto", "compact", "full")
NARROW = "narrow"
PRESETS = ("v2", "v1", NARROW)


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """How to train.

    minutes: how long the training loop runs; preparing the recordings comes on top.
    steps: the total number of steps to reach, instead of `minutes`. With neither, an
        unfinished run is finished, or else a new one starts, of the engine's own length.
    engine: "auto", "compact" or "full".
    sample_rate: 16000, 24000, 32000, 40000 or 48000. None follows the recordings' bandwidth.
    encoder: "auto", a name such as "contentvec", or a folder with a transformers model.
    pitch_method: "swiftf0", "harvest", "dio" or "rmvpe". None lets the engine choose.
    add: add the recordings to those the voice already has, instead of replacing them.
    leave_out: the names of files not to train on, among those given or those the voice has.
    device: "auto", "cuda", "xpu", "mps" or "cpu", or one card such as "cuda:1".
    backend: "auto", "cudnn", or "native", which turns cuDNN off.
    precision: "auto", "fp32", "bf16" or "fp16".
    gpus: how many of this computer's graphics cards train together.
    seed: fixes the starting weights and the order of training of a new voice.
    batch_size: the pieces of audio in each step. None lets the plan choose.
    keep: the checkpoint that becomes the voice: "best", by held-out error, or "last".
    stop_early: end the run once the held-out error no longer falls. None does so only for
        Compact, and not if `steps` is given.
    sample_clip: the path of a clip to convert at each checkpoint. None keeps the last one.
    tensorboard: also write the curves to the project's "tensorboard" folder.

    For the recordings that are given. None keeps what the voice used last, or the default:
    slice_seconds: the longest slice, from 2 to 20.
    silence_db: what lies this far below the voice is a pause, from -70 to -10.
    high_pass_hz: sound below this is removed, from 10 to 200.
    denoise_db: how far steady noise is turned down, from 0 to 30.

    Any of these asks for the Full engine:
    preset: "v2" or "v1", which are RVC's networks, or "narrow". None follows the base, or is v2.
    base: "auto" for RVC's own, "none", or the path of a generator checkpoint.
    base_discriminator: the path of its discriminator. None looks beside it, with D for G.
    use_pitch: False makes a voice that ignores pitch, and so cannot sing.
    """

    minutes: float | None = None
    steps: int | None = None
    engine: str = "auto"
    sample_rate: int | None = None
    encoder: str = "auto"
    pitch_method: str | None = None
    add: bool = False
    device: str = "auto"
    seed: int = 0
    batch_size: int | None = None
    preset: str | None = None
    base: str = "auto"
    base_discriminator: str | None = None
    use_pitch: bool | None = None
    backend: str = "auto"
    precision: str = "auto"
    gpus: int = 1
    leave_out: Sequence[str] = ()
    slice_seconds: float | None = None
    silence_db: float | None = None
    high_pass_hz: float | None = None
    denoise_db: float | None = None
    keep: str = "best"
    stop_early: bool | None = None
    sample_clip: str | None = None
    tensorboard: bool = False

    @property
    def asks_for_full(self) -> bool:
        chosen = (
            self.preset,
            self.base_discriminator,
            self.use_pitch is False,
            self.base != "auto",
        )
        return self.engine == "full" or any(chosen)

    def __post_init__(self) -> None:
        listed = [self.leave_out] if isinstance(self.leave_out, str) else self.leave_out
        object.__setattr__(self, "leave_out", tuple(Path(name).name for name in listed))
        if self.minutes is not None and self.steps is not None:
            raise VoicewrightError("Give either minutes or steps, not both.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise VoicewrightError(f"Cannot train for {self.minutes} minutes. Give more than 0.")
        if self.steps is not None and self.steps < 1:
            raise VoicewrightError(f"Cannot train for {self.steps} steps. Give 1 or more.")
        check_choice("engine", self.engine, ENGINES)
        if self.batch_size is not None:
            check_range("The batch size", self.batch_size, 1, 256)
        self._check_full_options()
        if self.sample_rate is not None:
            check_choice("sample rate", self.sample_rate, VOICE_RATES)
        if self.pitch_method is not None:
            check_choice("pitch method", self.pitch_method, PITCH_METHODS)
        check_device(self.device, self.backend)
        check_choice("precision", self.precision, ("auto", *PRECISIONS))
        check_range("The number of graphics cards", self.gpus, 1, 64)
        self._cleaning(Cleaning())
        check_choice("checkpoint to keep", self.keep, ("best", "last"))
        if self.sample_clip is not None:
            object.__setattr__(self, "sample_clip", str(pasted_path(self.sample_clip).absolute()))

    def _cleaning(self, earlier: Cleaning) -> Cleaning:
        given = {field.name: getattr(self, field.name) for field in fields(Cleaning)}
        return replace(earlier, **{name: v for name, v in given.items() if v is not None})

    @property
    def _chosen_engine(self) -> str | None:
        """None if it is left to the plan."""
        if self.asks_for_full:
            return "full"
        return None if self.engine == "auto" else self.engine

    def _check_full_options(self) -> None:
        for name in ("base", "base_discriminator"):  # A job stores its options as JSON.
            if isinstance(path := getattr(self, name), os.PathLike):
                object.__setattr__(self, name, os.fspath(path))
        if self.preset is not None:
            check_choice("preset", self.preset, PRESETS)
        if self.engine == "compact" and self.asks_for_full:
            raise VoicewrightError(
                "Compact has no presets or bases, and always uses pitch. "
                "Choose the Full engine, or leave those settings out."
            )
        own_base = self.base not in ("auto", "none")
        if self.base_discriminator and not own_base:
            raise VoicewrightError("A discriminator is only half a base. Give its generator too.")
        if own_base and self.preset == NARROW:
            raise VoicewrightError("No base fits the narrow preset. Choose one or the other.")
