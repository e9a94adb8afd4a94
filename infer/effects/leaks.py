"""Silence the instruments that a separator has left in the vocals, so that they are not sung."""

import numpy as np
from scipy import ndimage

from infer.audio.loudness import hop_power
from infer.audio.rates import FRAME_RATE
from infer.audio.waveform import Audio, apply_envelope

# A sung note holds at least the first share of the song's power for a while. Its consonants and
# its soft end hold at least the second, and lie close to it. A leak holds less, or is brief.
_NOTE_DB, _EDGE_DB = -16.0, -25.0
_NOTE_FRAMES, _EDGE_FRAMES, _FADE_FRAMES = 8, 25, 3
# In a gap of the music, the faintest leak is all there is.
_AUDIBLE_DB = -45.0
# Less singing than this, in all, is a chance leak.
_LEAST_SECONDS = 0.4


def without_leaks(vocals: Audio, song: Audio) -> Audio | None:
    """Return the vocals where someone sings, and silence elsewhere, or None if nobody does."""
    hop = song.sample_rate // FRAME_RATE
    own, whole = (
        ndimage.uniform_filter1d(hop_power(each.samples, hop).sum(axis=1), _FADE_FRAMES).clip(1e-20)
        for each in (vocals, song)
    )
    share_db = 10 * np.log10(own / np.maximum(whole, whole.mean() * 10 ** (_AUDIBLE_DB / 10)))
    notes = ndimage.binary_opening(share_db > _NOTE_DB, np.ones(_NOTE_FRAMES))
    if notes.sum() < min(_LEAST_SECONDS * FRAME_RATE, len(notes) / 2):
        return None
    near = ndimage.maximum_filter1d(notes, 2 * _EDGE_FRAMES + 1)
    sung = ndimage.maximum_filter1d(near & (share_db > _EDGE_DB), _FADE_FRAMES)
    gate = ndimage.uniform_filter1d(sung.astype(np.float32), _FADE_FRAMES).round(3)
    at = (np.arange(len(gate)) + 0.5) * hop
    return Audio(apply_envelope(vocals.samples, at, gate), vocals.sample_rate)
