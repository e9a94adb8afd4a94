"""What a user can choose about a training run."""

import math
from dataclasses import dataclass

from infer.errors import VoicewrightError
from infer.options import DEVICES, PITCH_METHODS, check_choice
from infer.rates import VOICE_RATES

DEFAULT_MINUTES = 5.0


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """How to train.

    minutes: how long the training loop runs; preparing the recordings comes on top.
    steps: the total number of steps to reach, instead of `minutes`. With neither, an
        unfinished run is finished, or else a new one of five minutes starts.
    engine: "auto" or "compact".
    sample_rate: 16000, 24000, 32000, 40000 or 48000. None follows the recordings' bandwidth.
    encoder: "auto", "contentvec", "wav2vec2", or a folder with a transformers model.
    pitch_method: "swiftf0", "harvest" or "dio". None is SwiftF0 for a new voice.
    add: add the recordings to those the voice already has, instead of replacing them.
    device: "auto", "cuda", "mps" or "cpu".
    seed: fixes the starting weights and the order of training of a new voice.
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

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise VoicewrightError("Give either minutes or steps, not both.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise VoicewrightError(f"Cannot train for {self.minutes} minutes. Give more than 0.")
        if self.steps is not None and self.steps < 1:
            raise VoicewrightError(f"Cannot train for {self.steps} steps. Give 1 or more.")
        if self.engine == "full":
            raise VoicewrightError("This version has no Full engine. Choose auto or compact.")
        check_choice("engine", self.engine, ("auto", "compact"))
        if self.sample_rate is not None:
            check_choice("sample rate", self.sample_rate, VOICE_RATES)
        if self.pitch_method is not None:
            check_choice("pitch method", self.pitch_method, PITCH_METHODS)
        check_choice("device", self.device, DEVICES)
