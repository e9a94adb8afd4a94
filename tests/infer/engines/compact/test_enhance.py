"""The corrections between Compact's network and its audio."""

from dataclasses import replace

import pytest
import torch

from infer.audio.loudness import loudness_db
from infer.engines.compact.enhance import hold_pitch, lift_voiced, quieten_pauses
from infer.engines.enhancement import Enhancement
from infer.engines.vocoder import HARMONIC, NEPERS_PER_DB, NOISE, Vocoder, sharpen
from infer.features.frames import Features

SIZES = {"content_width": 4, "channels": 4, "content_blocks": 1, "frame_blocks": 1}


def test_a_gap_holds_the_pitch_of_its_nearer_side():
    f0_hz = torch.tensor([90.0, 100, 110, 120, 140, 160, 180, 200, 210])
    voicing = torch.tensor([0, 1, 1, 0.2, 0, 0, 0.4, 1, 0])
    assert hold_pitch(f0_hz, voicing).tolist() == [100, 100, 110, 110, 110, 200, 200, 200, 200]
    assert hold_pitch(f0_hz, 0 * voicing).equal(f0_hz)


@pytest.mark.parametrize(
    ("source_db", "made_db", "expected_db"),
    [(-20, -35, -20), (0, -30, -15), (-20, -5, -5), (-40, -50, -50)],
    ids=["lost", "loud", "already louder", "hum in a pause"],
)
def test_a_voiced_sound_stays_audible(source_db, made_db, expected_db):
    vocoder = Vocoder(16, 16_000)
    f0_hz, voiced, level = (torch.full((40,), float(v)) for v in (200, 1, source_db))
    source = Features(content=torch.zeros(20, 4), f0_hz=f0_hz, voicing=voiced, loudness_db=level)
    filters = torch.full((40, 2, 16), -20.0)
    filters[:, HARMONIC] = torch.tensor(10 ** ((made_db - 20) / 20)).log()

    raised = lift_voiced(filters, source, vocoder)
    audio = vocoder.crops(raised[None], f0_hz[None], voiced[None])[0]
    assert loudness_db(audio.numpy())[20] == pytest.approx(expected_db, abs=1)
    assert raised[:, NOISE].equal(filters[:, NOISE])
    assert lift_voiced(filters, replace(source, voicing=0 * voiced), vocoder).equal(filters)


def test_onsets_are_quickened_and_steady_sound_is_left_alone():
    filters = (torch.arange(30.0) - 12).clamp(0, 4)[:, None, None].expand(-1, 2, 16)
    sharper = sharpen(filters, torch.zeros(30), Enhancement(onset_emphasis=0.5))
    assert sharper.diff(dim=0).max() > 1.2 * filters.diff(dim=0).max()
    for steady in (slice(0, 9), slice(20, 30)):
        torch.testing.assert_close(sharper[steady], filters[steady])


def test_only_the_noise_of_soft_frames_is_lowered():
    loudness_db = torch.tensor([0.0, -30.0, -80.0]).repeat_interleave(10)
    cut_db = quieten_pauses(torch.zeros(30, 2, 8), loudness_db, 0.5) / NEPERS_PER_DB
    assert not cut_db[:, HARMONIC].any()
    assert cut_db[5::10, NOISE, 0].tolist() == pytest.approx([0, -5, -10])
