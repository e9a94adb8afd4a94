"""The top octave, the room, and the controls for breath and intonation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import signal

import voicewright
from infer.effects.tuning import transposed
from infer.engines.room import Room
from infer.features.frames import Features
from infer.voice import PitchRange
from tests.helpers.support import converted, loaded, rms, sung, train_in_process
from train.engines.losses import Periodicity
from voicewright import ConvertOptions


def test_a_voice_of_16_khz_gets_a_top_octave(trained_once):
    result = converted(loaded(trained_once), sung(2, 220))
    hz, power = signal.welch(result.samples, result.sample_rate)
    below, above = (power[(hz > low) & (hz < low + 3000)].mean() for low in (4000, 9000))
    assert result.sample_rate == 32_000 and -30 < 10 * np.log10(above / below) < 0


def test_a_rate_that_was_asked_for_is_kept(workspace, recordings):
    train_in_process(workspace, recordings, "v", steps=1, sample_rate=16_000)
    assert voicewright.list_voices(workspace)[0].sample_rate == 16_000


@torch.no_grad()
def test_a_room_is_dry_until_it_is_opened_and_then_alike_at_every_rate():
    room, gains = Room(16_000), []
    assert room(noise := torch.randn(4000), 16_000).equal(noise)
    room.open()
    for rate in (16_000, 32_000):
        click = torch.zeros(rate)
        click[rate // 2] = 1
        response = room(click, rate)
        assert response[: rate // 2].abs().max() < 1e-6
        gains.append(torch.fft.rfft(response)[:7000].abs())
    assert gains[0].std() > 0.05 and (gains[0] - gains[1]).abs().max() < 0.02


def test_breathiness_trades_pulses_for_air_at_the_same_level(trained_once):
    coherences, levels = [], []
    for amount in (-1, 0, 1):
        result = converted(loaded(trained_once), sung(2, 220), pitch=0, breathiness=amount)
        audio = torch.from_numpy(result.samples[:])[None]
        bands = Periodicity(result.sample_rate)(audio, torch.full((1, 200), 220.0))
        coherences.append(bands[0, 15:35, 2:6].mean())
        levels.append(rms(result.samples))
    assert coherences[0] > coherences[1] > coherences[2] + 0.05
    assert max(levels) < 1.1 * min(levels)


@pytest.mark.parametrize(("amount", "semitones"), [(0, 6), (1, 9)])
def test_intonation_gives_speech_the_voices_range_and_leaves_a_singers_alone(amount, semitones):
    f0_hz = 120 * 2 ** (torch.sin(torch.arange(1000) / 5) / 4)
    ones = torch.ones(1000)
    source = Features(content=np.zeros((500, 2)), f0_hz=f0_hz, voicing=ones, loudness_db=0 * ones)
    voice = PitchRange(low_hz=200 * 2 ** (-9 / 24), median_hz=200, high_hz=200 * 2 ** (9 / 24))
    for usual, wanted in ((voice, semitones), (replace(voice, sung=True), 6)):
        moved = transposed(source, ConvertOptions(intonation=amount), usual).f0_hz
        assert 12 * (moved.max() / moved.min()).log2() == pytest.approx(wanted, abs=0.2)
