"""Tell a voice from the room and from typing, by the level of each frame as it arrives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infer.audio.grid import FRAME_RATE, Samples

_MEMORY_FRAMES, _STEADY_FRAMES, _BLANK_DBFS = 5 * FRAME_RATE, 5, -120
# It opens this far above the room, and over this many dB more.
_ABOVE_ROOM_DB, _OPENING_DB, _SMOOTHING_FRAMES = 4.0, 5.0, 15
# Its threshold lies in this range from the speaker's loud parts, or a held note would pass for the
# room. Once it has heard so long that the room has no pitch, the threshold may be higher.
_THRESHOLD_DB, _LOUDEST_NOISE_DB, _SURE_FRAMES = (-55.0, -27.0), -12.0, FRAME_RATE
# A vowel or an S stays within so many dB of the latest peak. A key's click falls away at once.
_SUSTAINED_DB, _PEAK_FRAMES = 9.0, 12
# A sustained sound opens the gate from so many frames before, until so many after.
_ONSET_FRAMES, _HOLD_FRAMES, _FADE_FRAMES = 12, 25, 3


class Gate:
    def __init__(self, frames: int) -> None:
        """It judges the latest `frames` anew with each block."""
        self.frames = frames
        self.dbfs, self.is_voiced = np.zeros(0, np.float32), np.zeros(0, np.bool_)

    def push(self, dbfs: Samples, loud_dbfs: float) -> tuple[bool, Samples]:
        """Take a block's levels. Return whether anything stands out, and how far it is open."""
        kept = max(_MEMORY_FRAMES, self.frames)
        self.dbfs = np.concatenate([self.dbfs, dbfs])[-kept:]
        self.is_voiced = np.concatenate([self.is_voiced, np.zeros(len(dbfs), np.bool_)])[-kept:]
        count = self.frames + _HOLD_FRAMES + _PEAK_FRAMES
        above_db = np.pad(self.dbfs - self._threshold(loud_dbfs), (count, 0), constant_values=-99)
        above_db = above_db[-count:]
        steady_db = _around(above_db, _STEADY_FRAMES - 1, 0).min(axis=1)
        peak_db = _around(above_db, _PEAK_FRAMES - 1, 0).max(axis=1)
        sustained = steady_db > np.maximum(0, peak_db - _SUSTAINED_DB)
        spoken = _around(sustained, _HOLD_FRAMES, _ONSET_FRAMES).max(axis=1)
        near_db = _around(above_db, _SMOOTHING_FRAMES // 2, _SMOOTHING_FRAMES // 2).max(axis=1)
        opening = (near_db / _OPENING_DB).clip(0, 1)[-self.frames :]
        faded = _around(spoken, _FADE_FRAMES - 1, 0).mean(axis=1)[-self.frames :]
        return bool(opening.any()), np.asarray(opening * faded, np.float32)

    def note_voiced(self, is_voiced: NDArray[np.bool_]) -> None:
        """Take what is now known of the latest frames."""
        count = min(len(is_voiced), len(self.is_voiced))
        self.is_voiced[-count:] = is_voiced[-count:]

    def _threshold(self, loud_dbfs: float) -> float:
        steady = _around(self.dbfs, _STEADY_FRAMES - 1, 0).max(axis=1)
        # A microphone may begin with zeros, which say nothing about the room.
        steady[: np.argmax(self.dbfs > _BLANK_DBFS) + _STEADY_FRAMES] = 0
        at, (least, most) = int(steady.argmin()), _THRESHOLD_DB
        near = slice(max(0, at - _PEAK_FRAMES), at + _PEAK_FRAMES)
        if len(steady) >= _SURE_FRAMES and not self.is_voiced[near].any():
            most = _LOUDEST_NOISE_DB
        return loud_dbfs + min(max(float(steady[at]) - loud_dbfs + _ABOVE_ROOM_DB, least), most)


def _around(values: NDArray[Any], before: int, after: int) -> NDArray[Any]:
    """Return each value with its neighbours, [values, before + 1 + after]."""
    places = np.arange(len(values))[:, None] + np.arange(-before, after + 1)
    return values.take(places, mode="clip")
