"""Define the sample rates and the frame grid, and cut a long run of frames into chunks."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Samples: TypeAlias = NDArray[np.float32]

FRAME_RATE = 100
CONTENT_RATE = 50
ANALYSIS_RATE = 16_000
SEPARATION_RATE = 44_100
VOICE_RATES = (16_000, 24_000, 32_000, 40_000, 48_000)

# Below the lowest voice.
RUMBLE_HZ = 40.0
# A frame counts as voiced from this voicing up.
VOICED = 0.5

FRAMES_PER_CONTENT = FRAME_RATE // CONTENT_RATE
ANALYSIS_HOP = ANALYSIS_RATE // FRAME_RATE
SOURCE_RATES = (1000, 768_000)


def frames_covering(samples: int, sample_rate: int) -> int:
    """Return the fewest frames, in whole content frames, that hold that many samples."""
    return -(-samples * CONTENT_RATE // sample_rate) * FRAMES_PER_CONTENT


def rate_at_least(own: int, offered: Sequence[int] = VOICE_RATES) -> int:
    """Return the lowest of the ascending rates that loses nothing, or else the highest."""
    return next((rate for rate in offered if rate >= own), offered[-1])


def is_playable(sample_rate: int) -> bool:
    """Tell whether an imported voice may have this sample rate."""
    return 8_000 <= sample_rate <= 192_000 and sample_rate % CONTENT_RATE == 0


@dataclass(frozen=True)
class Chunk:
    """A chunk is computed over `context_start:context_stop`, of which `start:stop` is kept."""

    context_start: int
    start: int
    stop: int
    context_stop: int

    def times(self, factor: int) -> "Chunk":
        """Return the same chunk on a grid that is `factor` times finer."""
        return Chunk(*(edge * factor for edge in astuple(self)))

    @property
    def context(self) -> slice:
        return slice(self.context_start, self.context_stop)

    @property
    def kept(self) -> slice:
        """Return the part to keep, counted from the start of the context."""
        return slice(self.start - self.context_start, self.stop - self.context_start)


def plan_chunks(length: int, most: int, context: int, multiple: int = 1) -> list[Chunk]:
    """Split `length` into chunks of near-equal size, so that none is very short.

    Their number is a multiple of `multiple`, if the length allows.
    """
    count = max(1, -(-length // most))
    count = max(count, min(length, count + -count % multiple))
    edges = [length * index // count for index in range(count + 1)]
    return [
        Chunk(max(0, start - context), start, stop, min(length, stop + context))
        for start, stop in pairwise(edges)
    ]
