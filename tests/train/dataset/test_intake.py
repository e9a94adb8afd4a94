import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from infer.audio.loudness import levelling_gain, loudness_db
from infer.audio.waveform import Audio
from infer.features.pitch import classic_tracker, load_pyworld, track_pitch
from runtime.messages import VoicewrightError
from tests.helpers.support import lacking, sung
from train.dataset.flaws import bandwidth_hz, rate_for
from train.dataset.slicing import find_slices
from train.options import Cleaning


def levels(*stretches):
    return np.concatenate([np.full(2 * frames, db, np.float32) for frames, db in stretches])


def test_a_long_pause_is_dropped_but_a_quiet_breath_in_it_is_kept():
    loudness = levels((100, 0), (200, -65), (20, -48), (200, -65), (100, 0))
    kept = set(np.concatenate(find_slices(loudness, Cleaning())))
    assert kept >= {*range(100), *range(300, 320), *range(520, 620)}
    assert not kept & {*range(130, 270), *range(350, 490)}


def test_long_speech_is_cut_in_its_gap():
    first, second = find_slices(levels((300, 0), (10, -50), (300, 0)), Cleaning())
    assert 300 <= second[0] < 310
    assert first[-1] + 1 == second[0]


@given(st.lists(st.tuples(st.integers(1, 900), st.integers(-70, 5)), min_size=1, max_size=12))
def test_slices_hold_every_loud_frame_once_and_are_never_too_long(stretches):
    loudness = levels(*stretches)
    slices = find_slices(loudness, Cleaning())
    kept = [frame for piece in slices for frame in piece]
    assert kept == sorted(set(kept))
    assert set(np.flatnonzero(loudness[::2] > -35)) <= set(kept)
    assert all(0 < len(piece) <= 500 for piece in slices)


def test_levelling_ignores_gain_and_surrounding_silence():
    samples = sung(2, 200).samples
    padded = np.pad(samples * 0.01, (0, 16_000 * 100))
    assert levelling_gain(padded) * 0.01 == pytest.approx(levelling_gain(samples), rel=0.01)


@pytest.mark.parametrize(
    ("recorded", "stored", "chosen"),
    [
        (8_000, 8_000, 16_000),
        (16_000, 48_000, 16_000),
        (22_050, 22_050, 24_000),
        (22_050, 44_100, 24_000),
        (32_000, 48_000, 32_000),
        (40_000, 96_000, 40_000),
        (44_100, 44_100, 48_000),
    ],
)
def test_the_rate_follows_real_bandwidth(recorded, stored, chosen):
    samples = soxr.resample(sung(1, 200, rate=recorded).samples, recorded, stored)
    sixteen_bit = np.round(samples * 32768) / 32768
    assert rate_for([bandwidth_hz(Audio(sixteen_bit, stored))], [1.0]) == chosen


@pytest.mark.parametrize(("breath_db", "chosen"), [(-30, 48_000), (-45, 48_000), (-70, 16_000)])
def test_the_fall_above_a_singers_last_formant_is_not_the_end_of_her_band(breath_db, chosen):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(0, 0.1, 48_000))
    spectrum[4200:] *= 10 ** (breath_db / 20)
    audio = Audio(np.fft.irfft(spectrum).astype(np.float32), 48_000)
    assert rate_for([bandwidth_hz(audio)], [1.0]) == chosen


def test_a_short_odd_recording_does_not_set_the_rate():
    assert rate_for([8000, 24_000, 8000], [5.0, 600.0, 5.0]) == 48_000


@pytest.mark.parametrize("method", ["swiftf0", "harvest", "dio"])
@pytest.mark.parametrize("f0_hz", [90, 440])
def test_pitch_follows_vibrato_and_silence_is_unvoiced(method, f0_hz):
    if method != "swiftf0":
        try:
            load_pyworld()
        except VoicewrightError:
            lacking("pyworld is not installed; it needs a C++ compiler")
    samples = np.pad(sung(1, f0_hz).samples, (0, 8000))
    found_hz, voicing = track_pitch(samples, loudness_db(samples), classic_tracker(method))
    true_hz = f0_hz * 2 ** (0.02 * np.sin(2 * np.pi * 5 * np.arange(150) / 100))
    assert np.abs(1200 * np.log2(found_hz / true_hz))[25:75].max() < 10
    assert voicing[25:75].min() > 0.9
    assert voicing[110:].max() < 0.1
    assert (found_hz > 0).all()
