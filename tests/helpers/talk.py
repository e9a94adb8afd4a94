"""Conversations of the demo's two synthetic readers, with the truth about who speaks when."""

import functools
from types import SimpleNamespace

import numpy as np

from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.effects.tuning import pitch_range
from infer.features.analysis import contour_of, sounding_part
from runtime.bundled import ASSETS

RATE, PAUSE = 16_000, 0.6
_FILES = {
    "woman": [f"synthetic-voice/synthetic-{number}.ogg" for number in (1, 2, 3)],
    "man": ["synthetic-clip.ogg", "card/reading-1.ogg"],
}
TURNS = (("woman", 7), ("man", 5), ("woman", 6), ("man", 5), ("woman", 7), ("man", 4))


@functools.cache
def _speech(who):
    files = (decode(ASSETS / "demo" / name, print) for name in _FILES[who])
    levelled = (Audio(each.for_analysis()[0], RATE) for each in files)
    return np.concatenate([each.part(*sounding_part(each, 0.05)).samples for each in levelled])


def said(who, seconds, start=0):
    return Audio(_speech(who)[round(start * RATE) :][: round(seconds * RATE)].copy(), RATE)


def music(seconds):
    """Plucked chords over a bass and a drum."""
    times, draws = np.arange(round(seconds * RATE)) / RATE, np.random.default_rng(0)
    root_hz = 110 * 2 ** (np.array([0, 5, 7, 3])[(times // 1).astype(int) % 4] / 12)
    sound = 0.6 * draws.standard_normal(len(times)) * np.exp(-40 * (times % 0.25))
    for ratio in (0.5, 2, 2.52, 3, 4):
        cycles = np.cumsum(root_hz * ratio / RATE)
        tone = sum(np.sin(2 * np.pi * n * cycles) / n**1.5 for n in range(1, 8))
        sound += tone * np.exp(-3 * (times % 0.5))
    return (0.04 * sound).astype(np.float32)


def conversation(turns=TURNS, intro=0, apart=False):
    """With `apart`, each has a channel, on which the other is heard faintly."""
    pieces, truth, used = [np.c_[music(intro), music(intro)]], [], {"woman": 0, "man": 0}
    for who, seconds in turns:
        start = sum(map(len, pieces)) / RATE + PAUSE
        gains = ((1, 0.05) if who == "woman" else (0.05, 1)) if apart else (1, 1)
        pieces += [
            np.zeros((round(PAUSE * RATE), 2)),
            said(who, seconds, used[who]).samples[:, None] * gains,
        ]
        truth.append((who, start, start + seconds))
        used[who] += seconds
    sound = np.concatenate([*pieces, np.zeros((round(PAUSE * RATE), 2))])
    sound += 3e-4 * np.random.default_rng(1).standard_normal(sound.shape)
    audio = Audio((sound if apart else sound[:, 0]).astype(np.float32), RATE)
    return SimpleNamespace(audio=audio, turns=truth, seconds=used)


def parts_of(audio, talk, who):
    rate = audio.sample_rate
    own = (audio.samples[round(a * rate) : round(b * rate)] for w, a, b in talk.turns if w == who)
    return Audio(np.concatenate([*own]), rate)


def usual_hz(speech):
    return pitch_range(contour_of(speech).tracks).median_hz
