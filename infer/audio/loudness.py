"""Measure the loudness of frames, and find the gain that brings any recording to one level."""

import numpy as np

from infer.audio.grid import ANALYSIS_HOP, Samples
from runtime.files.lazy_array import BLOCK_VALUES, LazyArray, blocks, pad_or_trim, peak_of

REFERENCE_DBFS = -20.0
FLOOR_DB = -70.0
# Frames below this are pauses, and are left out of a speaker's statistics.
ACTIVE_DB = -35.0
_WINDOW = np.hanning(2 * ANALYSIS_HOP + 1)[:-1].astype(np.float32) / ANALYSIS_HOP
_BLOCK = 4096 * ANALYSIS_HOP
# A click is over within this many frames, so it cannot pass for the loudest speech.
_CLICK_FRAMES = 10
_ACTIVE_RANGE_DB = 50.0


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
