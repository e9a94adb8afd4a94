"""Define and check the sizes of a Compact network. This module needs no torch."""

from dataclasses import astuple, dataclass, field
from typing import Annotated

from pydantic import Field

# Configs come from files that people share. These limits lie far above any real one.
Width = Annotated[int, Field(ge=2, le=8192)]
Depth = Annotated[int, Field(ge=0, le=32)]


@dataclass(frozen=True, kw_only=True)
class Enhancement:
    """These settings correct the predicted filters. The defaults suit voices saved without them.

    `configs/compact.toml` explains each, and has the values for new voices.
    """

    context_weight: float = 0.0
    formant_emphasis: float = 0.25
    onset_emphasis: float = 0.0
    voiced_noise_cut: float = 0.3
    keeps_voicing: bool = False
    whitening: float = 1.0
    linear_map: float = 0.0
    good_match: float = 0.0
    pause_cut: float = 0.0

    def __post_init__(self) -> None:
        is_usable = self.voiced_noise_cut < 1 and self.whitening > 0
        if not (is_usable and all(0 <= value <= 1 for value in astuple(self))):
            raise ValueError("a finish's numbers are from 0 to 1, with some noise and whitening")


@dataclass(frozen=True, kw_only=True)
class CompactConfig:
    content_width: Width
    channels: Width
    content_blocks: Depth
    frame_blocks: Depth
    filter_points: Width
    # These two affect only conversion. The defaults keep the sound of voices saved without them.
    spread_matching: float = 0.0
    finish: Enhancement = field(default_factory=Enhancement)

    @property
    def least_weights(self) -> int:
        """Return a number of weights that this network certainly has, without building it."""
        per_channel = 4 * self.channels * (self.content_blocks + self.frame_blocks)
        return self.channels * (per_channel + self.content_width + 2 * self.filter_points)
