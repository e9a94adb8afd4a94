"""A voice's past: its versions, its checkpoints and its recordings."""

import zipfile
from contextlib import suppress

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import voicewright as vw
from runtime.messages import Monitor, Stopped
from tests.helpers.support import (
    TINY_STEPS,
    invoke,
    read_audio,
    sung,
    train_in_process,
    write_audio,
)
from train.engines.compact.trainer import CompactTrainer
from train.engines.full.trainer import FullTrainer
from train.project import history as snapshots
from train.project import versions
from train.project.history import History
from voicewright import VoicewrightError
from voicewright._api.history import original_sample


def state(workspace):
    names = sorted(each.name for each in vw.list_recordings(workspace, "Ada"))
    return workspace.voice_path("Ada").read_bytes(), names


def holding(workspace, recording):
    return list(workspace.root.rglob(f"{recording.id}*"))


@pytest.fixture
def her(tmp_path):
    return write_audio(tmp_path / "her.flac", sung(3, 330, seed=9))


def test_a_name_used_twice_is_announced_and_can_be_undone(trained, her):
    him, events = state(trained), []
    monitor = Monitor(notify=events.append, report=lambda progress: events.append(progress.stage))
    train_in_process(trained, her, "Ada", monitor, steps=TINY_STEPS + 2, keep="last")
    [notice] = [each for each in events if "drops 4 of the voice's 4 recordings" in each]
    assert "restore" in notice and events.index(notice) < events.index("Extracting features")
    replaced = state(trained)
    assert replaced[1] == ["her.flac"] and len(vw.list_versions(trained, "Ada")) == 1
    assert "4 recordings" in invoke(trained, "restore", "Ada").stderr
    assert state(trained) == him
    vw.restore_voice(trained, "Ada")
    assert state(trained) == replaced


@pytest.mark.parametrize("trains", [True, False])
def test_recordings_that_had_no_voice_yet_can_be_brought_back(workspace, recordings, her, trains):
    def names():
        return [each.name for each in vw.list_recordings(workspace, "Ada")]

    vw.add_recordings(workspace, "Ada", recordings)
    first, notices = names(), []
    monitor = Monitor(notify=notices.append, should_stop=lambda: not trains and bool(notices[1:]))
    with suppress(Stopped):
        train_in_process(workspace, her, "Ada", monitor, steps=1)
    assert names() == ["her.flac"] and "“voicewright restore” brings them back" in notices[1]
    for wanted in (first, ["her.flac"], first):
        assert invoke(workspace, "restore", "Ada").exit_code == 0 and names() == wanted
    assert train_in_process(workspace, [], "Ada", steps=2).finished


def test_the_only_copy_of_a_recording_outlives_its_removal_and_old_versions(
    trained, her, monkeypatch
):
    monkeypatch.setattr(versions, "MIN_VERSIONS", 1)
    monkeypatch.setattr(versions, "MAX_VERSIONS", 1)
    [take] = vw.add_recordings(trained, "Ada", her)
    her.unlink()
    vw.remove_recording(trained, "Ada", take.id)
    vw.restore_voice(trained, "Ada")
    for steps, left_out in enumerate(([], "her.flac", [], []), TINY_STEPS + 1):
        train_in_process(trained, [], "Ada", steps=steps, keep="last", leave_out=left_out)
    assert holding(trained, take)
    vw.remove_recording(trained, "Ada", take.id, now=True)
    assert not holding(trained, take)


def test_no_other_voice_takes_the_name_of_recordings(trained, her):
    vw.add_recordings(trained, "Bea", her)
    with pytest.raises(VoicewrightError, match="“Bea”, which is unfinished"):
        vw.import_voice(trained, trained.voice_path("Ada"), "Bea")


def test_training_goes_on_from_what_was_restored(trained, her, monkeypatch):
    his = load_file(trained.voice_path("Ada"))["network.head.weight"].clone()
    train_in_process(trained, her, "Ada", steps=TINY_STEPS + 2, keep="last")
    vw.restore_voice(trained, "Ada")
    her.unlink()
    monkeypatch.setattr(CompactTrainer, "step", lambda *given: True)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 3, keep="last")
    assert torch.equal(load_file(trained.voice_path("Ada"))["network.head.weight"], his)


def test_a_run_that_is_stopped_before_training_can_be_undone_too(trained, her):
    him, stages = state(trained), []
    monitor = Monitor(
        report=lambda progress: stages.append(progress.stage),
        should_stop=lambda: "Extracting features" in stages,
    )
    with pytest.raises(Stopped):
        train_in_process(trained, her, "Ada", monitor)
    vw.restore_voice(trained, "Ada")
    assert state(trained) == him


@pytest.mark.parametrize("preset", [None, "narrow"])
def test_every_checkpoint_that_can_be_heard_can_be_chosen(workspace, her, monkeypatch, preset):
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOTS", 3)
    monkeypatch.setattr(CompactTrainer, "checkpoint_seconds", 0)
    always = property(lambda self: 0, lambda self, value: None)
    monkeypatch.setattr(FullTrainer, "checkpoint_seconds", always, raising=False)
    path, seen = workspace.voice_path("Ada"), {}
    watch = Monitor(report=lambda at: at.step and seen.setdefault(at.step, path.read_bytes()))
    train_in_process(workspace, her, "Ada", watch, steps=5, keep="last", preset=preset)
    history = vw.training_history(workspace, "Ada")
    heard = [each.step for each in history if each.sample]
    assert len(heard) == 3 and heard == [each.step for each in history if each.can_restore]
    assert not vw.list_versions(workspace, "Ada")
    for step in heard:
        assert invoke(workspace, "restore", "Ada", "--step", step).exit_code == 0
        assert path.read_bytes() == seen[step]
        assert [each.step for each in vw.training_history(workspace, "Ada") if each.kept] == [step]
    vw.restore_voice(workspace, "Ada")
    assert path.read_bytes() == seen[heard[-2]]
    with pytest.raises(
        VoicewrightError, match=f"no weights for step 99. Choose one of: {heard[0]}"
    ):
        vw.restore_voice(workspace, "Ada", step=99)


def test_checkpoints_and_versions_are_bounded_in_bytes(trained, her, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOT_BYTES", 1)
    monkeypatch.setattr(versions, "MAX_VERSION_BYTES", 1)
    him = state(trained)
    for steps in range(TINY_STEPS + 1, TINY_STEPS + 6):
        train_in_process(trained, her, "Ada", steps=steps, keep="last")
    assert sum(each.can_restore for each in vw.training_history(trained, "Ada")) <= 2
    # The first may be another person, so it outlives the limit.
    assert [each.number for each in vw.list_versions(trained, "Ada")] == [5, 4, 3, 1]
    vw.restore_voice(trained, "Ada", version=1)
    assert state(trained) == him


def test_restoring_says_what_there_is(trained):
    for options, words in (({}, "no earlier version"), ({"step": "4"}, "Give a whole number")):
        with pytest.raises(VoicewrightError, match=words):
            vw.restore_voice(trained, "Ada", **options)
    with pytest.raises(VoicewrightError, match="no voice named “Bea”"):
        vw.restore_voice(trained, "Bea")


def test_namesakes_are_told_apart(workspace, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "week.zip", "w") as packed:
        for seed, day in enumerate(("monday", "tuesday", "friday")):
            packed.write(
                write_audio(tmp_path / "a.wav", sung(1, 200, seed=seed)), f"{day}/take.wav"
            )
    monday, _, friday = vw.add_recordings(workspace, "Ada", archive)
    assert [each.name for each in vw.list_unfinished(workspace)] == ["Ada"]
    with pytest.raises(VoicewrightError, match=f"fits several.*{monday.id}"):
        vw.remove_recording(workspace, "Ada", "take.wav")
    assert invoke(workspace, "recordings", "Ada", "--remove", friday.id).exit_code == 0
    assert not holding(workspace, friday)
    notices = []
    names = ["tuesday/take.wav", "tpyo.wav"]
    train_in_process(workspace, [], "Ada", Monitor(notify=notices.append), steps=1, leave_out=names)
    assert [each.id for each in vw.list_recordings(workspace, "Ada")] == [monday.id]
    assert "No recording matches “tpyo.wav”" in " ".join(notices)


def test_removed_audio_goes_with_the_last_version_that_needs_it(trained, monkeypatch):
    monkeypatch.setattr(versions, "MIN_VERSIONS", 1)
    monkeypatch.setattr(versions, "MAX_VERSIONS", 1)
    gone = vw.remove_recording(trained, "Ada", "TAKE 1.wav")
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1)
    kept = sorted((path.parent.name, path.suffix) for path in holding(trained, gone))
    assert kept == [("slices", ".heard"), ("slices", ".safetensors")]
    assert [each.id for each in vw.list_recordings(trained, "Ada", removed=True)] == [gone.id]
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2)
    assert not holding(trained, gone)


@pytest.mark.parametrize("is_heard", [True, False])
def test_audio_can_be_deleted_at_once_with_only_its_own_samples(trained, is_heard):
    heard = History.load(trained.project_folder("Ada")).sampled[TINY_STEPS]
    listed = vw.list_recordings(trained, "Ada")
    gone = next(each for each in listed if heard[0].startswith(each.id) == is_heard)
    [slices] = trained.project_folder("Ada").glob(f"slices/{gone.id}*.safetensors")
    sample = read_audio(original_sample(trained, "Ada")).samples
    alike = np.corrcoef(sample[:16_000], load_file(slices)["0"][:16_000])[0, 1]
    assert (alike > 0.99) == is_heard
    vw.remove_recording(trained, "Ada", gone.id)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1)
    assert "is deleted" in invoke(trained, "recordings", "Ada", "--remove", gone.id, "--now").stderr
    first, second = vw.training_history(trained, "Ada")[-2:]
    assert not holding(trained, gone) and second.sample and (first.sample is None) == is_heard
    vw.restore_voice(trained, "Ada")
    assert len(vw.list_recordings(trained, "Ada")) == 3
    assert train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2).finished


def test_a_change_of_cleaning_leaves_one_copy(trained, recordings):
    for steps, hz in enumerate((60, 80), TINY_STEPS + 1):
        train_in_process(trained, recordings, "Ada", steps=steps, high_pass_hz=hz)
    vw.restore_voice(trained, "Ada", version=1)
    folder = trained.project_folder("Ada")
    kinds = ("slices/*.safetensors", "slices/*.heard", "examples/*")
    assert [len(list(folder.glob(kind))) for kind in kinds] == [4, 4, 4]
    assert train_in_process(trained, [], "Ada", steps=TINY_STEPS + 3).finished


def test_trying_checkpoints_costs_neither_recordings_nor_the_past(trained, her):
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1, keep="last", leave_out="take 0.wav")
    for turn in range(14):
        vw.restore_voice(trained, "Ada", step=TINY_STEPS + turn % 2)
    vw.add_recordings(trained, "Ada", her)
    vw.remove_recording(trained, "Ada", "take 1.wav")
    for _ in range(2):
        vw.restore_voice(trained, "Ada")
        assert state(trained)[1] == ["her.flac", "take 2.wav", "take 3.wav"]
    vw.restore_voice(trained, "Ada", version=1)
    assert state(trained)[1] == ["her.flac", *(f"take {number}.wav" for number in range(4))]


def test_a_mistyped_recordings_command_changes_nothing(trained, her):
    before = state(trained)
    for more in (["--add", "missing.wav"], ["--remove", "tpyo.wav"]):
        assert invoke(trained, "recordings", "Ada", "--remove", "take 0.wav", *more).exit_code
    assert "named “Ada”" in str(invoke(trained, "recordings", "ada", "--add", her).exception)
    assert state(trained) == before and not vw.list_unfinished(trained)
    assert "is a new voice" in invoke(trained, "recordings", "Bea", "--add", her).stderr
