"""Define and check the settings of Compact's training. This module needs no torch."""

from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt

from train.engines.protocol import Share


@dataclass(frozen=True, kw_only=True)
class CompactTraining:
    batch_size: PositiveInt
    crop_frames: PositiveInt
    learning_rate: PositiveFloat
    warmup_steps: PositiveInt
    content_dropout: Share
    # The base's first layer has learnt to ignore who is speaking, which one voice cannot teach.
    keeps_embedding: bool = False


@dataclass(frozen=True, kw_only=True)
class FromBase:
    learning_rate: PositiveFloat
