import numpy as np
import pytest

from infer.audio.waveform import Audio
from infer.effects.mix import with_room_tone
from tests.helpers.support import rms

RATE, HISS = 16_000, 1e-3


@pytest.mark.parametrize(
    ("ducks", "level", "share"), [(False, 0.2, 1), (True, 0.2, 0), (True, 0.01, 1)]
)
def test_the_room_gives_way_only_to_a_sound_that_drowns_it(ducks, level, share):
    note = np.sin(np.arange(4 * RATE) * 0.1) * (np.arange(4 * RATE) < RATE)
    whole = 0.2 * note + HISS * np.random.default_rng(0).standard_normal(len(note))
    part = (level * note[: 2 * RATE]).astype("f")
    room = with_room_tone(Audio(part, RATE), Audio(whole.astype("f"), RATE), 0, ducks)
    added = room.samples[:] - part
    assert rms(added[: RATE - 800]) / HISS == pytest.approx(share, abs=0.2)
    assert rms(added[RATE + 800 :]) / HISS == pytest.approx(1, abs=0.2)
