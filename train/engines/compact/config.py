"""Define and check the settings of Compact's training. This module needs no torch."""

from dataclasses import dataclass

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from runtime.bundled import ASSETS
from train.engines.protocol import Share

BASE_FOLDER = ASSETS / "base"
NETWORK_FILE, SPEAKER_FILE = "compact.safetensors", "speaker.safetensors"
OTHERS_FILE, TOP_OCTAVE_FILE = "others.safetensors", "top-octave.safetensors"
WITHOUT_CAMPPLUS = "This voice trains without CAM++, so it will sound less like the person."


@dataclass(frozen=True, kw_only=True)
class CompactTraining:
    batch_size: PositiveInt
    crop_frames: PositiveInt
    learning_rate: PositiveFloat
    warmup_steps: PositiveInt
    content_dropout: Share
    # The base's first layer has learnt to ignore who is speaking, which one voice cannot teach.
    keeps_embedding: bool = False
    # The defaults are for voices that were started without these settings.
    mel_only_steps: NonNegativeInt = 1500
    mel_only_share: Share = 0.4
    top_octave: bool = True


@dataclass(frozen=True, kw_only=True)
class FromBase:
    learning_rate: PositiveFloat
