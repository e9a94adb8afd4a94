"""A draft can be used at once, settles nothing, and gives way to training."""

import pytest

import voicewright
from tests.helpers.support import (
    converted,
    invoke,
    loaded,
    measured_pitch_hz,
    sung,
    tasks_in_process,
    train_in_process,
)
from voicewright import VoicewrightError


@pytest.fixture
def drafted(workspace, enough, monkeypatch):
    monkeypatch.setattr("train.draft._LEARNING_SECONDS", 1)
    with tasks_in_process():
        assert invoke(workspace, "draft", enough, "--name", "Ada").exit_code == 0
    return workspace


def test_a_draft_is_marked_and_converts(drafted):
    [voice] = voicewright.list_voices(drafted)
    assert voice.is_draft and "draft" in invoke(drafted, "voices").stdout
    made = converted(loaded(drafted), sung(1, 130))
    assert measured_pitch_hz(made) == pytest.approx(220, rel=0.03)
    assert not any(each.in_voice for each in voicewright.list_recordings(drafted, "Ada"))


def test_training_takes_its_place_with_any_settings(drafted, recordings):
    voicewright.add_recordings(drafted, "Ada", recordings)
    train_in_process(drafted, [], "Ada", steps=2, sample_rate=24_000, encoder="contentvec")
    [voice] = voicewright.list_voices(drafted)
    assert (voice.is_draft, voice.steps, voice.sample_rate) == (False, 2, 24_000)
    assert not voicewright.list_versions(drafted, "Ada")
    before = voice.path.read_bytes()
    with pytest.raises(VoicewrightError, match="has been trained"):
        voicewright.draft(drafted, [], "Ada")
    assert voice.path.read_bytes() == before


def test_a_draft_goes_with_a_recording_that_it_has_learnt_from(drafted, recordings):
    added = voicewright.add_recordings(drafted, "Ada", recordings)
    voicewright.remove_recording(drafted, "Ada", added[0].id)
    assert voicewright.list_voices(drafted)
    voicewright.remove_recording(drafted, "Ada", "long 0.wav")
    assert not voicewright.list_voices(drafted)


def test_someone_elses_draft_is_never_replaced(drafted, enough, tmp_path):
    [path] = voicewright.export_voice(drafted, "Ada", tmp_path)
    assert voicewright.import_voice(drafted, path, "Bea").is_draft
    with pytest.raises(VoicewrightError, match="Choose a new name"):
        voicewright.draft(drafted, enough, "Bea")
    with pytest.raises(VoicewrightError, match="not trained here"):
        train_in_process(drafted, enough, "Bea", steps=1)


def test_too_little_sound_gets_a_sentence_and_is_kept(workspace, recordings):
    with pytest.raises(VoicewrightError, match="a draft needs 15"):
        voicewright.draft(workspace, recordings, "Ada")
    assert len(voicewright.list_recordings(workspace, "Ada")) == 4
