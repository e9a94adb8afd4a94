"""Define and check the sizes of a Compact network. This module needs no torch."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from infer.engines.enhancement import Enhancement

# Configs come from files that people share. These limits lie far above any real one.
Width = Annotated[int, Field(ge=2, le=8192)]
Depth = Annotated[int, Field(ge=0, le=32)]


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
