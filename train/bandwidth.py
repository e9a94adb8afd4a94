"""Measure how high a recording really reaches, whatever its sample rate says."""

from collections.abc import Sequence

import librosa
import numpy as np

from infer.audio import Audio
from infer.rates import VOICE_RATES

_BIN_HZ = 250
_LOWEST_HZ = 3000
_RANGE_DB = 90.0
# Resamplers and codecs leave a cliff that no voice or microphone has.
_CLIFF_DB = 20.0
_CLIFF_BINS = 4
_MOST_WINDOWS = 20_000
# A sliver at the top of the band is not worth the next rate up.
_COVERAGE = 0.95


def bandwidth_hz(audio: Audio) -> float:
    size = audio.sample_rate // _BIN_HZ * 4
    hop = max(size // 2, len(audio.samples) // _MOST_WINDOWS)
    spectrum = librosa.stft(
        audio.samples, n_fft=size, hop_length=hop, window="blackmanharris", center=False
    )
    power = np.square(np.abs(spectrum[:-1])).mean(axis=1)
    level_db = 10 * np.log10(power[: len(power) // 4 * 4].reshape(-1, 4).mean(axis=1) + 1e-30)
    highest_from = np.maximum.accumulate(level_db[::-1])[::-1]
    for index in range(_LOWEST_HZ // _BIN_HZ, len(level_db)):
        cliff_db = highest_from[index - _CLIFF_BINS] - highest_from[index]
        if cliff_db > _CLIFF_DB or highest_from[index] < highest_from[0] - _RANGE_DB:
            return float(index * _BIN_HZ)
    return audio.sample_rate / 2


def rate_for(bandwidths_hz: Sequence[float], seconds: Sequence[float]) -> int:
    """The lowest voice rate that holds all there is in at least half of the audio."""
    typical_hz = np.quantile(bandwidths_hz, 0.5, weights=seconds, method="inverted_cdf")
    wide_enough = (rate for rate in VOICE_RATES if rate / 2 >= _COVERAGE * typical_hz)
    return next(wide_enough, VOICE_RATES[-1])
