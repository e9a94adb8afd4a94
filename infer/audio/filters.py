"""Filter audio without `scipy.signal`, whose import takes longer than converting a short clip."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from infer.audio.grid import Samples
from runtime.files.lazy_array import LazyArray

# A stage has stopped ringing after so many periods of its corner frequency.
_RINGING_PERIODS = 8


class Stage(NamedTuple):
    """This is an analogue filter, as two polynomials in s, which is 1 at its corner."""

    corner_hz: float
    numerator: tuple[float, ...]
    denominator: tuple[float, ...]


def filtered(
    samples: LazyArray, sample_rate: int, stages: Sequence[Stage], block: int
) -> Iterator[Samples]:
    """Yield blocks of what the stages' bilinear transforms make of [time] or [time, channels]."""
    ringing = round(_RINGING_PERIODS * sample_rate / min(each.corner_hz for each in stages))
    size = fft.next_fast_len(min(block, len(samples)) + ringing, real=True)
    response = _response(tuple(stages), sample_rate, size)
    for start in range(0, len(samples), block):
        past = min(start, ringing)
        piece = samples[start - past : start + block]
        passed = fft.irfft(fft.rfft(piece.T, size) * response, size).T
        yield passed[past : len(piece)].astype(np.float32)


@functools.lru_cache(maxsize=8)
def _response(stages: tuple[Stage, ...], sample_rate: int, size: int) -> NDArray[np.complex64]:
    warped, response = 1j * np.tan(np.pi * fft.rfftfreq(size)), np.ones(size // 2 + 1, complex)
    for corner_hz, numerator, denominator in stages:
        s = warped / np.tan(np.pi * corner_hz / sample_rate)
        response *= np.polyval(numerator, s) / np.polyval(denominator, s)
    return response.astype(np.complex64)


def hann(size: int) -> Samples:
    """Return the periodic Hann window."""
    return np.hanning(size + 1)[:-1].astype(np.float32)
