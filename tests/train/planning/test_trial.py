"""The trial, its limits and its cache, on simulated cards."""

import tomllib
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import voicewright
from runtime import bundled
from runtime.hardware import devices
from runtime.hardware.machine import Card
from runtime.hardware.plan import Fault, Plan
from runtime.hardware.planner import Measurement
from runtime.processes import parent
from tests.helpers import simulation
from tests.helpers.faults import AMPERE, TURING, heal, report_for
from tests.helpers.support import narrow_as_rvc, tasks_in_process, train_in_process
from train.engines.registry import ENGINES, workload_of
from train.loop.compute import Compute
from train.planning import trial as steps
from train.planning.plan import Assessment, Trial, TrialTask
from voicewright import TrainOptions, VoicewrightError


def test_the_trial_stops_at_the_batch_that_fits_and_is_cached(workspace, simulate, monkeypatch):
    simulate(fault="no memory", most_batch=6, only_in=TrialTask)
    report = report_for(workspace, precision="fp32")
    assert (report.plan.device, report.plan.batch_size) == ("cuda", 6)
    assert "Memory ran out" in report.plan.reasons["batch_size"]
    options = TrainOptions(sample_rate=16_000, precision="fp32")
    monkeypatch.setattr(parent, "run_task", lambda *a, **k: pytest.fail("it ran again"))
    assert voicewright.check_hardware(workspace, options).plan == report.plan
    monkeypatch.setattr("importlib.metadata.version", lambda name: "9.9")
    with pytest.raises(pytest.fail.Exception, match="it ran again"):
        voicewright.check_hardware(workspace, options)


@pytest.mark.parametrize("busy_in", ["the probe", "the trial", "a large batch"])
def test_a_card_that_was_busy_once_is_used_in_full_later(workspace, simulate, monkeypatch, busy_in):
    simulate(fault="no memory", most_batch=6 if busy_in == "a large batch" else 0)
    monkeypatch.setattr(
        tomllib,
        "loads",
        lambda text, parse=tomllib.loads: parse(text.replace("size = 48", "size = 12")),
    )
    # Each step takes one tick, as on a card with room to spare, however busy this computer is.
    monkeypatch.setattr(steps, "time", SimpleNamespace(perf_counter=count().__next__))
    found, busy = devices.find_devices, {"free_gb": 8}
    if busy_in == "the probe":
        busy = {"problem": "CUDA-capable device(s) is/are busy or unavailable"}
    card = Card(vendor="nvidia", name="Simulated", driver="580.1", free_gb=8)
    with monkeypatch.context() as patch:
        patch.setattr("runtime.hardware.system.nvidia_cards", lambda: [card])
        patch.setattr(
            devices, "find_devices", lambda k: [replace(found(k)[0], **busy), found(k)[1]]
        )
        plan = report_for(workspace, precision="fp32").plan
    assert (plan.device, plan.batch_size) == (("cuda", 6) if "batch" in busy_in else ("cpu", 8))

    monkeypatch.setattr(
        "runtime.hardware.system.nvidia_cards", lambda: [replace(card, free_gb=100)]
    )
    monkeypatch.delitem(simulation.FAULTS, "no memory")
    report = report_for(workspace, precision="fp32")
    assert (report.plan.device, report.problems) == ("cuda", ()) and report.plan.batch_size > 6


def test_the_estimate_knows_when_the_slower_steps_of_compact_begin():
    size = ENGINES["compact"].size(None, None)
    late = 1 / workload_of(size).late_factor
    measured = Measurement(batch_size=8, step_seconds=late, early_step_seconds=0.1, peak_gb=0)
    trial = Trial(changes={}, measured=measured, seconds=1)
    estimate = Assessment(plan=Plan(), size=size, trial=trial).estimate
    assert estimate(voicewright.TrainOptions(steps=100)) == pytest.approx((100, 2.5 + 75))
    assert estimate(voicewright.TrainOptions(steps=8000)) == pytest.approx((8000, 150 + 6500))
    assert estimate(voicewright.TrainOptions(minutes=1)) == (150 + 45, 60)


def test_an_update_of_voicewright_tries_the_hardware_again(workspace, monkeypatch, tmp_path):
    assert voicewright.check_hardware(workspace, trial=False).estimate_seconds
    (tmp_path / "train").mkdir()
    (tmp_path / "train" / "trial.py").write_text("# Mended.")
    with monkeypatch.context() as patch:
        patch.setattr(bundled, "ROOT", tmp_path)
        updated = bundled.our_version.__wrapped__()
    monkeypatch.setattr("runtime.processes.probe.our_version", lambda: updated)
    with tasks_in_process():
        assert voicewright.check_hardware(workspace, trial=False).estimate_seconds is None


@pytest.mark.parametrize("preset", [None, "narrow", pytest.param("v2", marks=pytest.mark.nightly)])
def test_rounding_in_bf16_stays_far_from_the_trials_limits(preset):
    shape = ENGINES["full" if preset else "compact"].size(
        preset, 32_000 if preset == "v2" else 16_000
    )
    reference = steps.dry_run_on(shape, Compute())
    audio, gradient = steps.errors_of(steps.dry_run_on(shape, Compute(precision="bf16")), reference)
    assert 0 < audio < steps._AUDIO_TOLERANCE[None] / 2
    assert 0 < gradient < steps._GRADIENT_TOLERANCE[None] / 2


@pytest.mark.parametrize("part", ["prior", "decoder", "posterior", "discriminators"])
def test_a_wrong_gradient_in_any_part_of_full_fails_the_trial(part):
    shape = ENGINES["full"].size("narrow", 16_000)
    with narrow_as_rvc() if part == "posterior" else nullcontext():
        trainer = steps.synthetic_trainer(shape, Compute(), 1)
        reference = steps.dry_run_on(shape, Compute())
    network = getattr(trainer.gan, part, None) or getattr(trainer.gan.generator, part)
    for weight in network.parameters():
        weight.register_hook(torch.neg)
    with pytest.raises(Fault, match="a gradient is off by 200%"):
        steps.compare(trainer.dry_run(slice(0, 48)), reference, "bf16")


def test_a_fast_card_gets_full_or_is_told_how_to_do_without(workspace, simulate, hub, recordings):
    simulate(capability=AMPERE, gflops=9000)
    with tasks_in_process():
        assert voicewright.check_hardware(workspace, trial=False).plan.engine == "full"
    assert not hub.requests
    hub.disconnect()
    with pytest.raises(VoicewrightError, match=r"base .* could not be .*with --engine compact"):
        train_in_process(workspace, recordings, "v", preset="v2", batch_size=1)


def test_fp16_that_goes_wrong_without_an_error_is_caught_by_the_trial(trained, simulate):
    simulate(capability=TURING, fault="silent in half")
    told = heal(trained, batch_size=1, steps=1)
    assert "differ from the processor's own" in told and "on CUDA in fp32" in told


def test_full_that_fails_its_trial_everywhere_leaves_compact(workspace, simulate, monkeypatch):
    simulate(capability=AMPERE, gflops=9000)
    monkeypatch.setattr(torch.nn, "Embedding", mock.Mock(side_effect=MemoryError))  # Only in Full.
    with tasks_in_process():
        plan = voicewright.check_hardware(
            workspace, TrainOptions(batch_size=1, precision="fp32")
        ).plan
    assert (plan.engine, plan.device) == ("compact", "cuda")
    assert "Memory ran out" in plan.reasons["engine"]
