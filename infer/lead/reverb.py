"""Estimate a lead's reverb from how the room's share of the sound follows the lead's."""

from collections.abc import Iterable

import numpy as np

from infer.audio.grid import Samples
from infer.lead.network import BANDS, PER_OCTAVE, RATE

SEMITONES = BANDS * 12 // PER_OCTAVE
_TRIED_SECONDS = np.geomspace(0.6, 2, 14)
# A separator cuts tails short, and the network finds a little room in any voice. These undo that,
# as fitted to reverbs of 0.8 to 3 s behind Spleeter.
_DRY_SHARE, _WET_GAIN, _TIME_GAIN, _TIME_POWER = 0.045, 1.15, 1.05, 1.8


def reverb_of(powers: Iterable[Samples]) -> tuple[float, float]:
    """Return the reverb's amplitude beside the lead's, and its seconds, or zeros if it has none.

    Each block is [frames, 2 * semitones]: the lead's power, and then the room's.
    """
    kept = (1e-6 ** (1 / (RATE * _TRIED_SECONDS)))[:, None].astype(np.float32)
    ringing = np.zeros((len(kept), SEMITONES), np.float32)
    totals, (matches, sizes) = np.zeros(2), np.zeros((2, len(kept)))
    for block in powers:
        totals += block.reshape(len(block), 2, SEMITONES).sum(axis=(0, 2))
        for lead, room in zip(block[:, :SEMITONES], np.sqrt(block[:, SEMITONES:]), strict=True):
            matches += np.sqrt(ringing) @ room
            sizes += ringing.sum(axis=1)
            ringing = lead + kept * (ringing - lead)
    if (share := totals[1] / (totals[0] + 1e-20) - _DRY_SHARE) <= 0:
        return 0.0, 0.0
    seconds = (
        _TIME_GAIN * _TRIED_SECONDS[np.argmax(matches / np.sqrt(sizes + 1e-20))] ** _TIME_POWER
    )
    return round(min(1.0, _WET_GAIN * float(share) ** 0.5), 2), round(float(seconds), 1)
