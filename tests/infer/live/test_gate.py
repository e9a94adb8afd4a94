"""Typing and noise stay out of Live, and out of its automatic pitch. Soft sounds of speech pass."""

import numpy as np
import pytest
from scipy import signal

from infer.audio.read import decode
from tests.helpers.support import SHARED, rms
from tests.infer.live.test_stream import RATE, held, pitch_of, stream_of, through


def noise(seconds, dbfs, seed=0):
    return np.random.default_rng(seed).normal(0, 10 ** (dbfs / 20), round(seconds * RATE))


def typing(seconds, gap_seconds=0.15, decay_ms=12, tail=0.0, ring_hz=100):
    """Each click has a thump that a pitch tracker can take for a note, and may echo in a room."""
    rng, sound, times = np.random.default_rng(1), noise(seconds, -62), np.arange(4000) / RATE
    start = RATE // 5
    while start < len(sound) - len(times):
        click = rng.normal(0, 0.1, len(times)) + 0.15 * np.sin(2 * np.pi * ring_hz * times)
        echo = tail * rng.normal(0, 0.1, len(times)) * np.exp(-times / 0.06)
        sound[start:][: len(times)] += click * np.exp(-1000 * times / decay_ms) + echo
        start += round(RATE * gap_seconds * rng.uniform(0.7, 1.4))
    return sound


def down_db(made, given):
    return 20 * np.log10(rms(given) / (rms(made) + 1e-9))


@pytest.mark.parametrize("block_ms", [40, 200])
@pytest.mark.parametrize(
    "keys", [{}, {"gap_seconds": 0.09}, {"decay_ms": 20, "ring_hz": 300}, {"tail": 0.1}]
)
def test_typing_alone_stays_out(trained, keys, block_ms):
    clicks = typing(2, **keys)
    assert down_db(through(stream_of(trained, block_ms=block_ms), clicks), clicks) > 30


def test_the_reported_typing_stays_out(trained):
    if not (path := SHARED / "reported" / "keys.flac").exists():
        pytest.skip("the shared files are not here")
    clicks = decode(path, print).on_grid(RATE)[: 5 * RATE // 2]
    assert down_db(through(stream_of(trained), clicks), clicks) > 30


def test_typing_leaves_the_automatic_pitch_alone(trained):
    made = through(stream_of(trained), np.concatenate([typing(3), held(0.8, 170)]))
    assert pitch_of(made[-RATE // 2 :]) == pytest.approx(220, rel=0.03)


def test_a_loud_fan_is_shut_out_but_a_long_soft_note_is_not(trained):
    fan = signal.lfilter([0.3], [1, -0.7], noise(3, -36))
    assert down_db(through(stream_of(trained), fan)[-RATE:], fan) > 30
    note = 0.3 * held(7)
    assert abs(down_db(through(stream_of(trained), note)[-RATE:], note)) < 3


@pytest.mark.parametrize("before", [noise(1, -62), typing(1)], ids=["quiet", "typing"])
def test_a_phrases_first_s_is_kept(trained, before):
    hiss = signal.sosfilt(signal.butter(4, 4000, "high", fs=RATE, output="sos"), noise(0.16, -32))
    hiss *= np.linspace(0, 6, len(hiss)).clip(max=1)
    stream = stream_of(trained, block_ms=40)
    made = through(stream, np.concatenate([before, hiss, held(0.6)]))
    own = made[len(before) + stream.look_ahead_ms * RATE // 1000 :][: len(hiss)]
    first, rest = own[RATE // 50 : RATE // 20], own[RATE // 20 : -RATE // 50]
    assert down_db(first, rest) < 6 and down_db(rest, hiss) < 15
