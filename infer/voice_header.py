"""What a voice file says about itself. Reading it needs no torch, so listing voices is quick."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infer import tensor_file
from infer.options import PITCH_METHODS
from infer.storage import Format

VOICE = Format("voice", 1, "Copy the file again, or train the voice again")


@dataclass(frozen=True, kw_only=True)
class EncoderSpec:
    name: str
    # Transformer layers, counted from 1, whose outputs stand side by side in the features.
    layers: tuple[int, ...]

    def __post_init__(self) -> None:
        # The name comes from voice files that people share, and becomes part of a path.
        if not re.fullmatch(r"[a-z0-9_-]+", self.name):
            raise ValueError("not an encoder name")
        object.__setattr__(self, "layers", tuple(map(int, self.layers)))
        if min(self.layers) < 1:
            raise ValueError("not a layer")


@dataclass(frozen=True, kw_only=True)
class PitchRange:
    """The 5th, 50th and 95th percentiles of a voice's pitch."""

    low_hz: float
    median_hz: float
    high_hz: float

    def __post_init__(self) -> None:
        if not 0 < self.low_hz <= self.median_hz <= self.high_hz < float("inf"):
            raise ValueError("not a pitch range")


@dataclass(frozen=True, kw_only=True)
class VoiceHeader:
    engine: str
    sample_rate: int
    config: dict[str, Any]
    encoder: EncoderSpec
    pitch_method: str
    pitch_range: PitchRange
    steps: int

    @staticmethod
    def read(path: Path) -> VoiceHeader:
        fields = tensor_file.read_header(path, VOICE)
        try:
            fields["encoder"] = EncoderSpec(**fields["encoder"])
            fields["pitch_range"] = PitchRange(**fields["pitch_range"])
            header = VoiceHeader(**fields)
        except (KeyError, TypeError, ValueError) as error:
            raise VOICE.damaged(path) from error
        if header.pitch_method not in PITCH_METHODS:
            raise VOICE.damaged(path)
        return header
