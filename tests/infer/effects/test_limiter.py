import numpy as np
import pytest

from infer.audio.waveform import Audio
from infer.effects.dynamics import lufs, match_loudness
from tests.helpers.support import on_disk, sung


def tone(seconds, dbfs, rate):
    wave = 10 ** (dbfs / 20) * np.sin(2 * np.pi * 997 * np.arange(seconds * rate) / rate)
    return np.c_[wave, wave].astype("f")


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_the_standard_s_own_signals(rate):
    """A stereo tone at -23 dBFS reads -23 LUFS, and far quieter passages are gated out."""
    assert lufs(tone(2, -23, rate), rate) == pytest.approx(-23, abs=0.2)
    gated = np.concatenate([tone(5, -36, rate), tone(30, -23, rate), tone(5, -72, rate)])
    assert lufs(gated, rate) == pytest.approx(-23, abs=0.2)


def test_a_peaky_sound_reaches_a_high_loudness_without_clipping():
    peaky, model = sung(3, 110), Audio(tone(3, -8, 16_000)[:, 0], 16_000)
    with on_disk():
        result = match_loudness(peaky, model).samples[:]
    assert np.abs(result).max() < 0.98
    assert lufs(result, 16_000) == pytest.approx(lufs(model.samples, 16_000), abs=0.5)
