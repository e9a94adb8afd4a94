"""Stages, curves, samples, and the choice of the checkpoint that becomes the voice."""

import struct

import numpy as np
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

import voicewright
from infer.engines.compact.voice import CompactVoice
from runtime.messages import Monitor
from tests.helpers.support import (
    TINY_STEPS,
    measured_pitch_hz,
    read_audio,
    stop_at,
    sung,
    tasks_in_process,
    train_in_process,
    write_audio,
)
from train.engines.compact.trainer import CompactTrainer
from train.loop.samples import sound_defect
from train.pipeline import train_voice
from train.project.history import History, Point, finished_stages
from voicewright import TrainOptions, VoicewrightError, training_history


@pytest.fixture
def scoring(monkeypatch):
    """Make each step a checkpoint with the next of these held-out errors."""

    def plant(*errors, start=9):
        remaining = iter((start, 9, *errors))  # The voice's own, and one before any step.
        monkeypatch.setattr(CompactTrainer, "checkpoint_seconds", 0)
        monkeypatch.setattr(CompactTrainer, "heldout_error", lambda self: next(remaining))

    return plant


def learnt_from(workspace):
    return next(r.name for r in voicewright.list_recordings(workspace, "Ada") if not r.held_out)


def head_of(workspace):
    return CompactVoice.load(workspace.voice_path("Ada")).network.head.weight


@pytest.mark.parametrize(("keep", "kept_step"), [("best", 42), ("last", 43)])
def test_the_kept_checkpoint_is_the_voice_even_during_training(trained, scoring, keep, kept_step):
    scoring(0.02, 0.01, 0.03)
    seen = {}
    watch = Monitor(report=lambda progress: seen.setdefault(progress.step, head_of(trained)))
    train_in_process(trained, [], "Ada", watch, steps=TINY_STEPS + 3, keep=keep)
    assert [each.step for each in training_history(trained, "Ada") if each.kept] == [kept_step]
    assert not torch.equal(seen[41], seen[42])
    assert torch.equal(head_of(trained), seen[42]) == (keep == "best")
    assert voicewright.list_voices(trained)[0].steps == 43


@pytest.mark.parametrize(("error", "kept_step"), [(0.346, TINY_STEPS), (0.3, TINY_STEPS + 1)])
def test_with_other_recordings_the_starting_weights_are_the_ones_to_beat(
    trained, scoring, error, kept_step
):
    scoring(error, start=0.335)
    before = head_of(trained)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1, leave_out=learnt_from(trained))
    history = training_history(trained, "Ada")
    assert [each.step for each in history if each.kept] == [kept_step]
    assert torch.equal(head_of(trained), before) == (kept_step == TINY_STEPS)
    assert all(each.sample and each.can_restore for each in history)


def test_training_that_really_harms_the_voice_does_not_replace_its_weights(trained, monkeypatch):
    monkeypatch.setattr("train.loop.budget.Budget.lr_factor", lambda *given: 20)
    before = head_of(trained)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2, leave_out=learnt_from(trained))
    assert torch.equal(head_of(trained), before)


def test_the_best_weights_come_back_after_the_last(trained, monkeypatch):
    monkeypatch.setattr("train.loop.budget.Budget.lr_factor", lambda *given: 20)
    best = head_of(trained)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2)
    for keep in ("last", "best"):
        options = TrainOptions(keep=keep, device="cpu")
        with tasks_in_process():
            train_voice([], options, trained.project_paths("Ada"), Monitor(), "index")
        assert torch.equal(head_of(trained), best) == (keep == "best")


@pytest.mark.parametrize("keep", ["best", "last"])
def test_a_collapse_leaves_the_best_weights_and_says_so(trained, monkeypatch, keep):
    def collapse(trainer, budget):
        trainer.network.head.bias.data.fill_(-30)
        return True

    monkeypatch.setattr("train.loop.validation._BARELY_TRAINED_STEPS", TINY_STEPS)
    before, notices = head_of(trained), []
    with monkeypatch.context() as patch:
        patch.setattr(CompactTrainer, "step", collapse)
        monitor = Monitor(notify=notices.append)
        train_in_process(trained, [], "Ada", monitor, steps=TINY_STEPS + 1, keep=keep)
    assert "only silence, so they are not used. The voice keeps step 40" in notices[-1]
    assert torch.equal(head_of(trained), before)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2, keep="last")
    assert training_history(trained, "Ada")[-1].kept


def test_it_stops_when_it_no_longer_improves(trained, scoring):
    scoring(0.03, 0.02, *[0.021] * 6)
    notices = []
    run = train_in_process(
        trained, [], "Ada", Monitor(notify=notices.append), steps=500, stop_early=True
    )
    assert run.finished and run.step == 48
    assert "no longer improved" in " ".join(notices) and "keeps step 42" in " ".join(notices)


def test_a_long_budget_of_time_winds_down_by_itself(trained, scoring):
    scoring(0.03, 0.02, *[0.021] * 500)
    notices, reports = [], []
    monitor = Monitor(notify=notices.append, report=reports.append)
    run = train_in_process(trained, [], "Ada", monitor, minutes=600)
    assert run.finished and 47 < run.step < 100
    assert "no longer improved" in " ".join(notices)
    assert next(each for each in reports if each.step == 47).seconds_left < 600


@pytest.mark.parametrize("options", [{"steps": 500}, {"minutes": 600, "stop_early": False}])
def test_steps_or_a_refusal_keep_it_training(trained, scoring, options):
    scoring(0.03, 0.02, *[0.021] * 500)
    run = train_in_process(trained, [], "Ada", stop_at(53), **options)
    assert run.step == 53 and run.fraction < 0.1


def test_a_few_flat_checkpoints_late_in_a_run_are_no_plateau():
    def history(flat):
        errors = [1 - 0.01 * step for step in range(30)] + [0.71] * flat
        points = (
            Point(step=n, training_error=None, heldout_error=e) for n, e in enumerate(errors, 1)
        )
        return History(points=tuple(points))

    assert [history(flat).has_levelled_off(0) for flat in (6, 16)] == [False, True]


def test_samples_and_tensorboard_logs(trained, tmp_path):
    clip = write_audio(tmp_path / "mine.flac", sung(2, 130, 44_100))
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2, sample_clip=clip, tensorboard=True)
    last = training_history(trained, "Ada")[-1]
    assert last.training_error == pytest.approx(last.heldout_error, rel=0.5)
    assert (read_audio(last.sample).seconds, read_audio(last.own_sample).seconds) == (3, 2)
    assert measured_pitch_hz(read_audio(last.own_sample)) == pytest.approx(220, rel=0.02)
    [log] = (trained.project_folder("Ada") / "tensorboard").iterdir()
    records, logged = log.read_bytes(), {}
    while records:
        [size] = struct.unpack_from("<Q", records)
        event, records = Event.FromString(records[12 : 12 + size]), records[16 + size :]
        logged |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    assert logged["heldout_error", last.step] == pytest.approx(last.heldout_error)


def test_nothing_that_is_only_for_watching_ends_the_run(trained, tmp_path):
    folder, notices = trained.project_folder("Ada"), []
    (folder / "tensorboard").write_text("a file in the folder's way")
    (folder / "history" / "history.json").write_text("{")
    (clip := tmp_path / "mine.wav").write_text("not audio")
    options = {"steps": TINY_STEPS + 1, "sample_clip": clip, "tensorboard": True}
    assert train_in_process(trained, [], "Ada", Monitor(notify=notices.append), **options).finished
    for words in ("no samples of your clip", "curves were damaged", "log could not be written"):
        assert words in " ".join(notices)


def test_each_stage_runs_alone(trained, tmp_path):
    places, options = trained.project_paths("Ada"), TrainOptions(add=True, device="cpu")
    clip, before = (
        write_audio(tmp_path / "new.wav", sung(3, 220, seed=9)),
        CompactVoice.load(places.voice),
    )

    def after(stage, *files):
        with tasks_in_process():
            train_voice(files, options, places, Monitor(), stage)
        return list(finished_stages(places.project, places.voice.exists()))

    assert after("slices", clip) == ["slices", "training"]
    assert after("features") == ["slices", "features", "training"]
    assert after("index") == ["slices", "features", "training", "index"]
    voice = CompactVoice.load(places.voice)
    assert len(voice.retrieval_vectors) > len(before.retrieval_vectors)
    assert torch.equal(voice.network.head.weight, before.network.head.weight)
    with pytest.raises(VoicewrightError, match="Train it first"):
        train_voice([clip], options, trained.project_paths("Bea"), Monitor(), "index")


def test_silence_and_a_steady_tone_are_told_from_a_voice():
    real = torch.from_numpy(sung(2.56, 200).samples).reshape(4, -1)
    tone = torch.sin(0.1 * torch.arange(real.shape[1])).expand_as(real)
    assert sound_defect(0 * real + 0.3, real) == "only silence"
    assert sound_defect(0.1 * tone, real) == "only a steady tone"
    assert "broken" in sound_defect(real * np.nan, real)
    assert sound_defect(0.5 * real, real) is None
    assert sound_defect(tone, tone) is None


def test_a_silent_voice_is_not_called_done(trained, monkeypatch):
    monkeypatch.setattr("train.loop.validation._BARELY_TRAINED_STEPS", TINY_STEPS)
    real_inverse = torch.fft.irfft
    monkeypatch.setattr(torch.fft, "irfft", lambda *a, **k: 1e-4 * real_inverse(*a, **k))
    with pytest.raises(VoicewrightError, match=r"only silence.*The voice stays as at step 40"):
        train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1)
    assert voicewright.list_voices(trained)[0].steps == TINY_STEPS
