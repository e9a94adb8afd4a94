"""Each control of slicing and cleaning does what it says."""

import numpy as np
import pytest

from infer.audio.waveform import Audio
from runtime.messages import Monitor
from tests.helpers.support import rms, sung, train_in_process
from train.dataset.slices import read_slices
from train.dataset.slicing import level_recording
from train.options import Cleaning
from train.project.record import Project
from voicewright import TrainOptions, VoicewrightError

NOTES = sung(4, 200).samples


def cleaned(samples, **settings):
    slices = level_recording(Audio(samples.astype("f"), 16_000), "a", Cleaning(**settings)).slices()
    return np.concatenate([piece.samples for piece in slices])


def test_the_high_pass_removes_hum_and_keeps_the_voice():
    def hum_share(**settings):
        hum = 0.05 * np.sin(2 * np.pi * 50 * np.arange(len(NOTES)) / 16_000)
        spectrum = np.abs(np.fft.rfft(cleaned(NOTES + hum, **settings), 64_000))
        return spectrum[200] / spectrum[760:840].max()

    assert hum_share(high_pass_hz=100) < hum_share() / 10


def test_noise_reduction_quietens_pauses_and_keeps_the_voice():
    noisy = NOTES + 0.003 * np.random.default_rng(0).standard_normal(len(NOTES))
    before, after = (cleaned(noisy, denoise_db=db, silence_db=-70) for db in (0, 15))
    pause, note = slice(31_500, 32_500), slice(38_000, 42_000)
    assert 10 < 20 * np.log10(rms(before[pause]) / rms(after[pause])) < 16
    assert rms(after[note] - before[note]) < 0.05 * rms(before[note])


def test_the_silence_level_decides_whether_quiet_sound_is_kept():
    samples = np.concatenate([NOTES, 0.03 * NOTES])
    assert len(cleaned(samples)) == len(samples)
    assert len(cleaned(samples, silence_db=-20)) < 0.6 * len(samples)


def test_settings_are_remembered_and_a_recording_is_replaced_not_doubled(trained, recordings):
    folder, notices = trained.project_folder("Ada"), []
    with pytest.raises(VoicewrightError, match="Give them again"):
        train_in_process(trained, [], "Ada", steps=1, slice_seconds=2)
    first, second = sorted(recordings.iterdir())[:2]
    monitor = Monitor(notify=notices.append)
    train_in_process(trained, first, "Ada", monitor, steps=1, slice_seconds=2, add=True)
    assert any("stay sliced and cleaned as they were" in notice for notice in notices)
    train_in_process(trained, second, "Ada", steps=1, add=True)
    was_cut = [len(read_slices(folder, item)) > 1 for item in Project.load(folder).recordings]
    assert was_cut == [True, True, False, False]


@pytest.mark.parametrize("name", ["slice_seconds", "silence_db", "high_pass_hz", "denoise_db"])
def test_a_setting_out_of_range_says_what_to_give(name):
    with pytest.raises(VoicewrightError, match="Give a number from"):
        TrainOptions(**{name: 999})
