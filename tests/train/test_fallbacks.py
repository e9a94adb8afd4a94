"""Real tiny runs on simulated cards, with the faults that people report."""

import errno
import json
import os
import sys

import pytest
import torch

import voicewright
from infer.convert.clips import ClipBatch
from runtime.files import tensor_file
from runtime.files.lazy_array import blocks
from tests.helpers import formula, simulation
from tests.helpers.faults import AMPERE, TURING, heal, report_for
from tests.helpers.support import (
    TINY_STEPS,
    read_audio,
    sung,
    tasks_in_process,
    train_in_process,
    write_audio,
)
from train.dataset.examples import Example, read_examples, write_examples
from train.pipeline import FitTask
from train.planning.plan import TrialTask
from train.project.record import checkpoint_paths
from voicewright import TrainOptions, VoicewrightError
from voicewright._api.jobs import Job
from voicewright._api.worker import Worker


@pytest.mark.parametrize("found_by", [TrialTask, FitTask])
def test_crash_1_cublas_refuses_half_precision(trained, simulate, found_by):
    simulate(capability=TURING, fault="cublas", only_in=found_by)
    told = heal(trained)
    assert "CUBLAS_STATUS_NOT_SUPPORTED" in told and "switches to fp32" in told
    assert told.endswith("Training Compact on CUDA in fp32, with batches of 2.")
    assert ("in fp16" in told) == (found_by is FitTask)


@pytest.mark.parametrize("preset", [None, "narrow"])
def test_crash_2_gradients_enter_convolutions_contiguous_on_a_mac(
    workspace, recordings, simulate, short_warm_up, monkeypatch, preset
):
    # A Mac runs CAM++ on its processor, which the simulation cannot tell from its card.
    monkeypatch.setattr("train.engines.compact.engine.Compact.speaker_model", lambda *_: None)
    simulate(kind="mps", fault="transposed gradient")
    told = heal(workspace, recordings, "v", preset=preset, steps=2)
    assert "on MPS" in told and "so Voicewright" not in told
    assert "kept contiguous" in report_for(workspace, preset=preset, batch_size=2).text


def test_crash_2_strikes_any_device_that_is_not_guarded(workspace, recordings, simulate):
    simulate(kind="xpu", fault="transposed gradient")
    told = heal(workspace, recordings, "v", preset="narrow", precision="fp32", steps=1)
    assert "view size is not compatible" in told and "on CPU" in told


def test_crash_2_silently_wrong_gradients_are_caught_by_the_trial(trained, simulate):
    simulate(kind="mps", fault="wrong gradient")
    told = heal(trained)
    assert "a gradient is off by" in told and "on CPU" in told and "on MPS" not in told


def test_crash_3_nan_in_fp16_rolls_back_and_leaves_fp16(trained, simulate):
    simulate(capability=TURING, fault="nan in half", only_in=FitTask, after_steps=2)
    told = heal(trained, steps=18, batch_size=1)
    assert "was skipped" in told and "not finite (at step" in told and "switches to fp32" in told


@pytest.mark.parametrize("poison", [1e30, torch.nan])
def test_crash_3_a_bad_clip_is_set_aside_and_named(trained, poison):
    project = json.loads((trained.project_folder("Ada") / "project.json").read_text())
    poisoned = project["recordings"][1]
    [path] = trained.project_folder("Ada").glob(f"examples/{poisoned['digest']}*")
    [example] = read_examples(path)
    example = Example.of({name: rows[:] for name, rows in example.arrays().items()})
    example.audio[::50] = poison
    write_examples(path, Example.join([example] * 2), [example.features.frames] * 2)
    told = heal(trained, steps=8, batch_size=6)
    assert f"“{poisoned['name']}”" in told and told.count("set aside") == 1


@pytest.mark.parametrize("preset", [None, "narrow"])
def test_crash_4_mixed_rates_train_in_bf16_with_every_stft_in_fp32(
    workspace, tmp_path, hub, monkeypatch, short_warm_up, preset
):
    for rate in (48_000, 16_000, 22_050):
        write_audio(tmp_path / "mixed" / f"{rate}.wav", sung(1, 220, rate))
    seen = {name: set() for name in ("stft", "rfft", "irfft", "conv2d")}

    def watch(module, name, dtype_of):
        def watched(given, *arguments, **options):
            result = real(given, *arguments, **options)
            seen[name].add(dtype_of(given, result))
            return result

        real = getattr(module, name)
        monkeypatch.setattr(module, name, watched)

    watch(torch, "stft", lambda given, result: given.dtype)
    watch(torch.fft, "rfft", lambda given, result: given.dtype)
    watch(torch.fft, "irfft", lambda given, result: given.real.dtype)
    watch(torch.nn.functional, "conv2d", lambda given, result: result.dtype)
    simulation.install({"kind": "cpu"}, monkeypatch.setattr)
    options = {"precision": "bf16", "sample_rate": 16_000, "batch_size": 1, "steps": 2}
    told = heal(workspace, tmp_path / "mixed", "v", preset=preset, **options)
    assert told.count("on CPU in bf16") == 1 and "so Voicewright" not in told
    assert "not finite" not in told
    assert seen["stft"] | seen["rfft"] | seen["irfft"] == {torch.float32}
    assert torch.bfloat16 in seen["conv2d"]


@pytest.mark.parametrize(
    ("cured_by", "fallback", "ending"),
    [
        ("batch", "lowers the batch size to 2", "CUDA in bf16, with batches of 2."),
        ("fp32", "switches to fp32", "CUDA in fp32, with batches of 4."),
        ("cudnn off", "turns cuDNN off", "CUDA in fp32, with batches of 4."),
        ("nothing", "moves to the processor", "CPU in fp32, with batches of 4."),
    ],
)
def test_crash_5_walks_the_fallbacks_as_far_as_it_must(
    trained, simulate, cured_by, fallback, ending
):
    simulate(capability=AMPERE, fault="no engine", cured_by=cured_by, only_in=FitTask)
    lines = heal(trained, batch_size=4, steps=2).splitlines()
    last_fallback = [line for line in lines if "so Voicewright" in line][-1]
    assert simulation.NO_ENGINE in last_fallback and fallback in last_fallback
    assert [line for line in lines if line.startswith("Training")][-1].endswith(ending)


def test_memory_that_runs_out_mid_run_loses_one_interval(trained, simulate):
    limits = {"most_batch": 1, "after_steps": 3, "checkpoint_every_step": True}
    simulate(fault="no memory", only_in=FitTask, **limits)
    told = heal(trained, batch_size=4, steps=6, precision="fp32")
    assert "Memory ran out (CUDA out of memory), so Voicewright lowers the batch size to 1" in told
    assert simulation.Now.steps == 6


@pytest.mark.parametrize("kind", ["cuda", "cpu"])
def test_an_error_that_recurs_on_the_processor_is_called_our_bug(
    trained, simulate, monkeypatch, kind
):
    simulate(kind=kind)
    monkeypatch.setattr(torch.fft, "irfft", lambda *_, **__: torch.ones(2) + torch.ones(3))
    with pytest.raises(VoicewrightError, match=r"bug in Voicewright.*size of tensor a.*selftest"):
        heal(trained, precision="fp32")


def test_features_that_are_silently_nan_are_made_again_elsewhere(
    workspace, recordings, simulate, monkeypatch
):
    # The simulated card is the processor, but a real one does not use 8-bit products.
    monkeypatch.setattr("infer.kernels.encoder.QuantisedEncoder.fits", lambda config: False)
    simulate(fault="nan features")
    told = heal(workspace, recordings, "v", precision="fp32", encoder="wav2vec2")
    assert "the content features are not finite" in told and "moves to the processor" in told


def test_conversion_shortens_its_chunks_and_redoes_no_file(
    workspace, wide_encoder, simulate, tmp_path, monkeypatch
):
    # The simulated card is the processor, but a real one takes chunks of any length.
    monkeypatch.setattr("infer.engines.full.synthesis._PROCESSOR_CHUNK_SECONDS", 60)
    voice = formula.saved(tmp_path / "v.pth", formula.tiny_voice_file())
    voicewright.import_voice(
        workspace, voice, "v", voicewright.ImportOptions(encoder=str(wide_encoder))
    )
    clips = [write_audio(tmp_path / f"{seconds}.wav", sung(seconds, 200)) for seconds in (1, 4)]
    simulate(fault="no memory", most_length=65_536, only_in=ClipBatch)
    notices, written = [], []
    with tasks_in_process():
        voicewright.convert(
            workspace, clips, "v", tmp_path / "out", notify=notices.append, on_file=written.append
        )
    assert [read_audio(path).seconds for path in written] == [1, 4]
    assert "shortens the chunks to 1 s" in notices[-1]


def test_a_full_disk_is_called_that_and_spares_the_last_checkpoint(trained, monkeypatch):
    def full(array):
        if any(before[0].parent.glob(".*")):  # A checkpoint is being written.
            raise OSError(errno.ENOSPC, "No space left on device")
        return blocks(array)

    before = checkpoint_paths(trained.project_folder("Ada"))
    with monkeypatch.context() as patch, pytest.raises(VoicewrightError, match="disk is full"):
        patch.setattr(tensor_file, "blocks", full)
        train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2)
    assert list(before[0].parent.iterdir()) == before
    heal(trained)
    monkeypatch.setattr("train.pipeline.free_disk_bytes", lambda folder: 1000)
    with pytest.raises(VoicewrightError, match="disk is too full"):
        train_in_process(trained, [], "Ada")


@pytest.mark.parametrize("failing", ["status", "voice"])
def test_a_job_survives_its_reports_failing_but_not_its_voice(trained, monkeypatch, failing):
    monkeypatch.setattr(
        "voicewright._api.jobs.python_command", lambda *a: [sys.executable, "-c", ""]
    )
    options = TrainOptions(steps=TINY_STEPS + 2, device="cpu")
    job = Job.find(trained, voicewright.start_training(trained, [], "Ada", options))
    real_replace = os.replace

    def failing_replace(source, target):
        running = '"running"' in source.read_text(errors="ignore")[:200]
        if target == trained.voice_path("Ada") if failing == "voice" else running:
            raise OSError(errno.EIO, "Input/output error", str(target))
        real_replace(source, target)

    monkeypatch.setattr(os, "replace", failing_replace)
    with tasks_in_process():
        Worker(job).run()
    assert job.status().state == ("done" if failing == "status" else "failed")
    assert ("Ada.safetensors" in job.status().message) == (failing == "voice")
