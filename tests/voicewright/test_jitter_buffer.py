import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from voicewright._cli.sound_card import JitterBuffer

RATE, BLOCK, PERIOD = 1000, 60, 20


@given(st.lists(st.integers(0, 600), min_size=1, max_size=12))
def test_after_any_stalls_the_delay_is_what_it_was(stalls):
    """Each sample holds its own time. A block takes 2 periods, or as many as the next stall."""
    buffer, played, busy_until, in_hand = JitterBuffer(BLOCK, 60, RATE), [], 0, None
    for period in range(sum(stalls) + 100):
        played.extend(buffer.exchange(1 + np.arange(PERIOD, dtype="f") + period * PERIOD))
        if period >= busy_until:
            if in_hand:
                buffer.give(*in_hand)
            if in_hand := buffer.take(0):
                busy_until = period + (stalls.pop() if stalls else 2)
    played, due = np.array(played), 1 + np.arange(len(played)) - buffer.lag
    assert ((played == due) | (played == 0)).all() and played[-500:].all()
    assert buffer.dropped == (played[buffer.lag :] == 0).sum()
