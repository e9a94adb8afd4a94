"""Decide which frames of a recording to keep, and where to cut them into slices."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from infer.loudness import ACTIVE_DB
from infer.rates import CONTENT_RATE, FRAMES_PER_CONTENT, Samples

# All lengths here count content frames, so that every cut lies on the content grid.
SHORTEST = 3 * CONTENT_RATE
LONGEST = 10 * CONTENT_RATE
_MARGIN = CONTENT_RATE // 4
_CUT_SMOOTHING = CONTENT_RATE // 10
# A breath is far below speech but above the room, so silence is measured up from the room.
_ABOVE_ROOM_DB = 6.0
_ALWAYS_SILENT_DB = -60.0


def find_slices(loudness_db: Samples) -> list[NDArray[np.intp]]:
    """Each slice as the indices of its content frames. Long pauses are shortened, not kept."""
    level_db = loudness_db.reshape(-1, FRAMES_PER_CONTENT).max(axis=1)
    room_db = np.percentile(level_db, 5)
    sounding = level_db > np.clip(room_db + _ABOVE_ROOM_DB, _ALWAYS_SILENT_DB, ACTIVE_DB)
    kept = np.flatnonzero(ndimage.maximum_filter1d(sounding, 2 * _MARGIN + 1))
    if len(kept) == 0:
        return []
    cuts = _quietest_cuts(ndimage.uniform_filter1d(level_db[kept], _CUT_SMOOTHING))
    return [kept[start:stop] for start, stop in pairwise(cuts)]


def _quietest_cuts(level_db: Samples) -> list[int]:
    cuts = [0]
    while len(level_db) - cuts[-1] > LONGEST:
        earliest = cuts[-1] + SHORTEST
        latest = min(cuts[-1] + LONGEST, len(level_db) - SHORTEST)
        cuts.append(earliest + int(level_db[earliest:latest].argmin()))
    return [*cuts, len(level_db)]
