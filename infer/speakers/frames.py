"""Lay out what the diarisation network makes of a recording: a row of numbers for each 80 ms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from infer.audio.grid import FRAME_RATE, Samples
from runtime.files.lazy_array import LazyArray, blocks

# Each of its frames covers so many of the frame grid's.
STRIDE = 8
FRAME_SECONDS = STRIDE / FRAME_RATE
# A row holds an embedding, the log odds of each kind of sound, and the loudness in dB.
WIDTH = 128
VOICE, OVERLAP, MUSIC, WHISPER, SINGING = KINDS = range(5)

_QUIETEST_DB = -45.0
# Below these log odds, a voice may be a lead instrument, a breath or a noise in the room.
_SURE_VOICE = 3.0
# In frames: shorter stretches are the network's slips.
_LEAST_OVERLAP, _LEAST_MUSIC = 3, 25
# While one of two voices is the louder for a word or so, the network hears only that one.
_OVERLAP_GAP = 13

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Sounds:
    """These say of each frame what is heard in it. `music` is music without a voice."""

    voice: Mask
    overlap: Mask
    # Surely one voice. Only these frames tell who the people are.
    clear: Mask
    music: Mask
    loudness_db: Samples

    @staticmethod
    def of(rows: LazyArray) -> "Sounds":
        *odds, loudness_db = np.concatenate(
            [each[:, WIDTH:].astype("f") for each in blocks(rows)]
        ).T
        audible = loudness_db > _QUIETEST_DB
        music_odds, voice_odds = (
            ndimage.median_filter(odds[n], _LEAST_MUSIC) for n in (MUSIC, VOICE)
        )
        music = _lasting((music_odds > 0) & (voice_odds < _SURE_VOICE), _LEAST_MUSIC) & audible
        voice = audible & (odds[VOICE] > 0) & ~music
        overlap = _lasting(voice & (odds[OVERLAP] > 0), _LEAST_OVERLAP)
        overlap |= voice & ndimage.binary_closing(overlap, np.ones(_OVERLAP_GAP))
        clear = voice & ~overlap & (odds[VOICE] > _SURE_VOICE)
        return Sounds(
            voice=voice, overlap=overlap, clear=clear, music=music, loudness_db=loudness_db.copy()
        )


def runs_of(mask: Mask) -> list[tuple[int, int]]:
    """Return the first frame of each unbroken stretch, and the one after its last."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def _lasting(mask: Mask, frames: int) -> Mask:
    return np.asarray(ndimage.binary_opening(mask, np.ones(frames)))
