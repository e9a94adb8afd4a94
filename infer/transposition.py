"""How far to move a source's pitch."""

import math

import numpy as np
from torch import Tensor

from infer.pitch import VOICED
from infer.voice_header import PitchRange


def pitch_range(f0_hz: Tensor, voicing: Tensor) -> PitchRange | None:
    """None if nothing is voiced."""
    voiced_hz = f0_hz[voicing >= VOICED].numpy()
    if len(voiced_hz) == 0:
        return None
    low, median, high = map(float, np.percentile(voiced_hz, [5, 50, 95]))
    return PitchRange(low_hz=low, median_hz=median, high_hz=high)


def semitones_for(pitch: str | float, source: PitchRange | None, voice: PitchRange) -> float:
    if not isinstance(pitch, str):
        return pitch
    if source is None:
        return 0.0
    octaves = math.log2(voice.median_hz / source.median_hz)
    return 12.0 * (round(octaves) if pitch == "octave" else octaves)
