import numpy as np
import pytest
from scipy import signal

from infer.audio.waveform import Audio


@pytest.mark.parametrize(("rate", "below_hz"), [(8000, 200), (16_000, 40), (44_100, 10)])
@pytest.mark.parametrize("seconds", [0.01, 7])
def test_the_rumble_filter_is_butterworths(rate, below_hz, seconds):
    samples = np.random.default_rng(0).normal(0.3, 0.1, round(seconds * rate)).astype("f")
    sections = signal.butter(4, below_hz, "highpass", fs=rate, output="sos")
    wanted, _ = signal.sosfilt(sections, samples, zi=signal.sosfilt_zi(sections) * samples[0])
    assert np.abs(Audio(samples, rate).without_rumble(below_hz).samples[:] - wanted).max() < 1e-6
