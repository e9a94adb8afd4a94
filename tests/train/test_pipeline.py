import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import voicewright
from infer.audio.grid import VOICE_RATES
from infer.audio.waveform import Audio
from runtime.hardware.plan import Fault
from runtime.messages import Monitor, Stopped
from tests.helpers.support import (
    TINY_STEPS,
    read_audio,
    rms,
    stop_at,
    sung,
    train_in_process,
    write_audio,
)
from train.dataset.examples import Corpus, load_corpus
from train.engines.compact.trainer import CompactTrainer
from train.engines.registry import ENGINES
from train.loop.budget import Budget
from train.loop.compute import Compute
from train.loop.loop import train_loop
from train.loop.trainer import latest_checkpoint, restore, save_checkpoint
from train.project.record import Project, checkpoint_paths, lock_project
from voicewright import TrainOptions, VoicewrightError


def corpus_of(workspace):
    paths = sorted((workspace.project_folder("Ada") / "examples").iterdir())
    return load_corpus({str(path): path.name for path in paths}, 64, pytest.fail)


def fresh_trainer(workspace):
    settings = ENGINES["compact"].settings(ENGINES["compact"].size(None, None))
    return CompactTrainer(settings, corpus_of(workspace), 220, Compute())


def test_training_lowers_the_heldout_error(trained_once):
    trainer = fresh_trainer(trained_once)
    before = trainer.heldout_error()
    restore(trainer, latest_checkpoint(trained_once.project_folder("Ada"), pytest.fail).tensors)
    assert trainer.heldout_error() < 0.6 * before


def test_heldout_audio_is_not_trained_on(trained_once):
    corpus = corpus_of(trained_once)
    training, heldout = (
        {bytes(row) for row in part.audio[:].reshape(-1, 320)}
        for part in (corpus.training, corpus.heldout)
    )
    assert heldout
    assert not heldout & training


@pytest.mark.parametrize("preset", [None, "narrow"])
def test_a_stopped_run_leaves_a_voice_and_resumes_to_the_same_weights(
    workspace, recordings, preset, short_warm_up
):
    train_in_process(workspace, recordings, "whole", steps=6, preset=preset)
    stopped = train_in_process(workspace, recordings, "parts", stop_at(3), steps=6, preset=preset)
    assert stopped.step == 3
    assert voicewright.list_voices(workspace)[0].steps == 3
    assert train_in_process(workspace, [], "parts").step == 6
    paths = (checkpoint_paths(workspace.project_folder(name))[0] for name in ("whole", "parts"))
    whole, parts = map(load_file, paths)
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)


def test_budgets():
    stopped = Budget(seed=0, step=10, budget_seconds=300, spent_seconds=100)
    assert stopped.with_budget(5, None) == stopped.with_budget(None, None) == stopped
    longer = stopped.with_budget(10, None)
    assert (longer.first_step, longer.seconds_left) == (10, 600)
    assert stopped.with_budget(None, 30).after_step(2.0).seconds_left == 38
    assert stopped.with_budget(None, 5).finished
    assert stopped.after_step(200).finished
    assert stopped.after_step(200).with_budget(None, None, default_steps=100).last_step == 111
    assert stopped.after_step(200).with_budget(5, None).seconds_left == 300


def test_a_time_budget_ends_the_run(trained):
    run = train_in_process(trained, [], "Ada", minutes=0.01)
    assert run.finished
    assert run.step > run.first_step == TINY_STEPS


@pytest.mark.parametrize("rate", VOICE_RATES)
def test_every_rate_trains_and_converts_from_one_short_clip(workspace, tmp_path, rate):
    clip = write_audio(tmp_path / "clip.wav", sung(0.5, 200, rate=44_100))
    train_in_process(workspace, clip, "v", steps=1, sample_rate=rate)
    result = read_audio(voicewright.convert(workspace, clip, "v", tmp_path / "out")[0])
    assert (result.sample_rate, result.seconds) == (rate, 0.5)
    assert rms(result.samples) > 0.01


def test_adding_a_recording_prepares_only_that_one(trained, recordings, tmp_path):
    folder = trained.project_folder("Ada")

    def cached():
        paths = [*folder.glob("slices/*"), *folder.glob("examples/*")]
        return {(path, path.stat().st_mtime_ns) for path in paths}

    before, old_voice = cached(), load_file(trained.voice_path("Ada"))
    more = shutil.copytree(recordings, tmp_path / "more")
    write_audio(more / "a first one.wav", sung(2, 300, seed=9))
    train_in_process(trained, more, "Ada", steps=TINY_STEPS + 1)
    assert before < cached()
    assert len(cached() - before) == 3  # its slices, who is heard in it, and its features
    voice = load_file(trained.voice_path("Ada"))
    assert len(voice["retrieval.vectors"]) > len(old_voice["retrieval.vectors"])
    assert torch.equal(voice["network.content_mean"], old_voice["network.content_mean"])


@pytest.mark.parametrize(("add", "count"), [(True, 5), (False, 1)])
def test_new_recordings_add_or_replace(trained, tmp_path, add, count):
    clip = write_audio(tmp_path / "new.wav", sung(2, 200, seed=9))
    train_in_process(trained, clip, "Ada", steps=TINY_STEPS, add=add)
    assert len(Project.load(trained.project_folder("Ada")).recordings) == count


def test_unusable_files_are_named_and_alone_they_are_an_error(workspace, tmp_path):
    folder = tmp_path / "junk"
    write_audio(folder / "silent.wav", Audio(np.zeros(16_000, "f"), 16_000))
    write_audio(folder / "blip.wav", sung(0.05, 200))
    (folder / "notes.txt").write_text("hello")
    notices = []
    with pytest.raises(VoicewrightError, match=r"None of the files.*Add recordings"):
        train_in_process(workspace, folder, "v", Monitor(notify=notices.append), steps=1)
    for notice, words in zip(notices, ["blip.wav” is only", "notes.txt", "is silent"], strict=True):
        assert words in notice
    write_audio(folder / "good.wav", sung(1, 200))
    assert train_in_process(workspace, folder, "v", steps=1).finished


def test_noise_is_not_a_voice(workspace, tmp_path):
    hiss = Audio(0.1 * np.random.default_rng(0).standard_normal(32_000).astype("f"), 16_000)
    with pytest.raises(VoicewrightError, match="No speech or singing"):
        train_in_process(workspace, write_audio(tmp_path / "hiss.wav", hiss), "v", steps=1)


def test_stopping_during_preparation_keeps_the_recordings(workspace, recordings):
    stages = []
    monitor = Monitor(
        report=lambda progress: stages.append(progress.stage),
        should_stop=lambda: "Extracting features" in stages,
    )
    with pytest.raises(Stopped):
        train_in_process(workspace, recordings, "v", monitor)
    assert voicewright.list_voices(workspace) == []
    assert train_in_process(workspace, [], "v", steps=1).finished


@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda data: data[:-99] + bytes(99)])
def test_a_damaged_checkpoint_is_never_a_silent_restart(trained, damage):
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2)
    newer, _ = checkpoint_paths(trained.project_folder("Ada"))
    newer.write_bytes(damage(newer.read_bytes()))
    notices = []
    run = train_in_process(trained, [], "Ada", Monitor(notify=notices.append), steps=TINY_STEPS + 1)
    assert run.first_step == TINY_STEPS
    assert any(newer.name in notice and "one before it" in notice for notice in notices)
    for path in checkpoint_paths(trained.project_folder("Ada")):
        path.write_bytes(b"")
    with pytest.raises(VoicewrightError, match="Every checkpoint"):
        train_in_process(trained, [], "Ada")


def test_old_checkpoints_are_pruned(trained):
    for steps in (41, 42, 43):
        train_in_process(trained, [], "Ada", steps=steps)
    kept = sorted((trained.project_folder("Ada") / "checkpoints").iterdir())
    assert [int(path.stem[-3:]) for path in kept] == [42, 43]


def test_gradients_that_are_not_finite_never_reach_the_weights(trained_once):
    trainer = fresh_trainer(trained_once)
    tensors = trainer.corpus.tensors()
    tensors["training.audio"].fill_(torch.nan)
    trainer.corpus = Corpus.of(tensors)
    with pytest.raises(Fault, match="not finite") as raised:
        train_loop(trainer, Budget(seed=0, last_step=50), lambda run: None, Monitor())
    assert raised.value.culprit is None
    assert all(weight.isfinite().all() for weight in trainer.network.parameters())


def test_a_poisoned_state_is_never_saved(trained_once, tmp_path):
    trainer = fresh_trainer(trained_once)
    trainer.network.head.bias.data[0] = torch.inf
    with pytest.raises(Fault, match="not saved"):
        save_checkpoint(tmp_path, Budget(seed=0), {}, trainer)
    assert not list(tmp_path.iterdir())


def test_a_started_voice_keeps_its_settings(trained):
    with pytest.raises(VoicewrightError, match="sample rate 16000 and cannot change to 48000"):
        train_in_process(trained, [], "Ada", sample_rate=48_000)


def test_a_voice_from_elsewhere_is_not_trained_over(trained, recordings):
    shutil.rmtree(trained.project_folder("Ada"))
    with pytest.raises(VoicewrightError, match="Choose another name"):
        train_in_process(trained, recordings, "Ada", steps=1)


def test_two_runs_cannot_share_a_project(tmp_path):
    with (
        lock_project(tmp_path),
        pytest.raises(VoicewrightError, match="already being trained"),
        lock_project(tmp_path, wait_seconds=0),
    ):
        pass


@pytest.mark.parametrize(
    "options",
    [{"minutes": 1, "steps": 1}, {"minutes": 0}, {"steps": 0}, {"engine": "x"}, {"sample_rate": 1}],
)
def test_bad_options_say_what_to_give(options):
    with pytest.raises(VoicewrightError, match=r"Give|Choose"):
        TrainOptions(**options)
