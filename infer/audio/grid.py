"""Define the sample rates and the frame grid, cut frames into chunks, and measure their level."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from runtime.files.lazy_array import BLOCK_VALUES, LazyArray, blocks, pad_or_trim, peak_of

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

REFERENCE_DBFS = -20.0
FLOOR_DB = -70.0
# Frames below this are pauses, and are left out of a speaker's statistics.
ACTIVE_DB = -35.0

_WINDOW = np.hanning(2 * ANALYSIS_HOP + 1)[:-1].astype(np.float32) / ANALYSIS_HOP
_BLOCK = 4096 * ANALYSIS_HOP
# A click is over within this many frames, so it cannot pass for the loudest speech.
_CLICK_FRAMES = 10
_ACTIVE_RANGE_DB = 50.0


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

    def times(self, factor: int) -> Chunk:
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


def loudness_db(samples: LazyArray) -> Samples:
    """Return each frame's loudness relative to the reference, for levelled analysis-rate audio."""
    return np.maximum(frame_dbfs(samples) - REFERENCE_DBFS, FLOOR_DB).astype(np.float32)


def levelling_gain(samples: LazyArray) -> float:
    """Return the gain that puts the loud parts of analysis-rate audio at the reference level."""
    if peak_of(samples) == 0:
        return 1.0
    dbfs = np.sort(frame_dbfs(samples))
    loudest = dbfs[-min(_CLICK_FRAMES, len(dbfs))]
    active = dbfs[dbfs > max(loudest - _ACTIVE_RANGE_DB, dbfs[-1] - 2 * _ACTIVE_RANGE_DB)]
    return float(10 ** ((REFERENCE_DBFS - np.percentile(active, 95)) / 20))


def frame_dbfs(samples: LazyArray) -> Samples:
    hops = (np.square(block).reshape(-1, ANALYSIS_HOP) for block in blocks(samples, _BLOCK))
    rising, power = np.concatenate([each @ _WINDOW.reshape(2, -1).T for each in hops]).T
    power[1:] += rising[:-1]
    return 10 * np.log10(np.maximum(power, 1e-20))


def hop_power(samples: LazyArray, hop: int) -> Samples:
    """Return the mean square of each hop, for each channel. The last hop is padded."""
    whole = pad_or_trim(samples, -(-len(samples) // hop) * hop)
    pieces = blocks(whole, (BLOCK_VALUES // hop + 1) * hop)
    squares = (np.square(each).reshape(-1, hop, *each.shape[1:]) for each in pieces)
    return np.concatenate([each.mean(axis=1) for each in squares])
