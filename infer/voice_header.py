"""What a voice file says about itself. Reading it needs no torch, so listing voices is quick."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from infer import tensor_file
from infer.errors import VoicewrightError
from infer.options import PITCH_METHODS
from infer.rates import is_playable
from infer.storage import Format

COMPACT, FULL = "compact", "full"
VOICE = Format("voice", 4, "Copy the file again, or train the voice again")


@dataclass(frozen=True, kw_only=True)
class EncoderSpec:
    name: str
    # Transformer layers, counted from 1, whose outputs stand side by side in the features.
    layers: tuple[int, ...]
    # Whether they then pass through the encoder's `final_proj`, as for RVC v1.
    projected: bool = False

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
    # An imported voice records neither of these.
    pitch_method: str | None
    pitch_range: PitchRange | None
    steps: int
    # Each speaker's row in the network.
    speakers: dict[str, int] = field(default_factory=lambda: {"0": 0})

    def speaker_row(self, speaker: str | int | None) -> int:
        """By name or by number. None is the first."""
        rows = {str(row): row for row in self.speakers.values()} | self.speakers
        if speaker is None:
            return min(rows.values())
        if str(speaker) not in rows:
            names = list(self.speakers)
            listed = ", ".join(names if len(names) <= 20 else [*names[:3], "…", names[-1]])
            raise VoicewrightError(
                f"This voice has no speaker “{speaker}”. Choose one of: {listed}."
            )
        return rows[str(speaker)]

    @staticmethod
    def read(path: Path) -> VoiceHeader:
        fields = tensor_file.read_header(path, VOICE)
        try:
            fields["encoder"] = EncoderSpec(**fields["encoder"])
            if fields["pitch_range"] is not None:
                fields["pitch_range"] = PitchRange(**fields["pitch_range"])
            header = VoiceHeader(**fields)
            if header._is_sound():
                return header
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise VOICE.damaged(path) from error
        raise VOICE.damaged(path)

    def _is_sound(self) -> bool:
        numbers = (self.sample_rate, self.steps, *self.speakers.values())
        return (
            all(type(number) is int for number in numbers)
            and is_playable(self.sample_rate)
            and self.pitch_method in (None, *PITCH_METHODS)
            and len(self.speakers) > 0
        )
