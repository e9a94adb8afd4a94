"""Real child processes that crash, hang or are killed."""

import subprocess
import sys

import pytest

import voicewright
from runtime.messages import Monitor
from runtime.processes import parent
from runtime.processes.parent import child_environment
from runtime.processes.probe import ProbeTask
from tests.helpers.faults import heal
from tests.helpers.support import TINY_STEPS, train_supervised
from train.pipeline import FitTask
from voicewright import TrainOptions, VoicewrightError

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def test_torch_is_kept_from_needing_a_compiler():
    code = "from torch._native.common_utils import check_native_jit_disabled as f; print(f())"
    pytest.importorskip("torch._native.common_utils", reason="this torch needs none")
    answer = subprocess.check_output([sys.executable, "-c", code], env=child_environment())
    assert answer.strip() == b"True"


@pytest.mark.nightly
def test_a_spoilt_process_is_replaced_by_a_fresh_one(trained, simulate, tmp_path):
    simulate(fault="assert", marker=str(tmp_path / "marker"), only_in=FitTask, after_steps=1)
    told = heal(trained, run=train_supervised, precision="fp32", batch_size=1)
    assert "device-side assert triggered), so Voicewright starts again" in told
    assert "on CPU" not in told


@posix_only
def test_a_worker_that_keeps_crashing_is_reported_as_that(trained, simulate):
    simulate(kind="cpu", fault="segfault", most_batch=0, only_in=FitTask)
    with pytest.raises(VoicewrightError, match=r"crashed \(Segmentation fault.*no safer setting"):
        train_supervised(trained, [], "Ada", steps=TINY_STEPS + 5, device="cpu")
    assert voicewright.list_voices(trained)[0].steps == TINY_STEPS


@posix_only
@pytest.mark.nightly
def test_a_kill_while_memory_is_scarce_lowers_the_batch(trained, simulate, monkeypatch):
    simulate(kind="cpu", fault="killed", most_batch=1, only_in=FitTask)
    monkeypatch.setattr(parent, "usable_memory", lambda: (10**9, 10**6))
    told = heal(trained, run=train_supervised, device="cpu")
    assert "the system ended the process), so Voicewright lowers the batch size to 1" in told


def test_a_broken_torch_is_called_that(workspace, monkeypatch):
    crashing = [sys.executable, "-c", "raise SystemExit(3)"]
    monkeypatch.setattr(parent, "python_command", lambda *arguments: crashing)
    with pytest.raises(VoicewrightError, match=r"exit code 0x3\) while loading PyTorch"):
        voicewright.check_hardware(workspace, retest=True)


@posix_only
def test_a_driver_that_crashes_the_probe_leaves_the_processor(workspace, simulate):
    simulate(fault="driver crash")
    report = voicewright.check_hardware(workspace, trial=False)
    assert report.plan.device == "cpu"
    assert "Segmentation fault" in report.problems[0]


@pytest.mark.nightly
def test_a_trial_that_hangs_is_just_a_result(workspace, simulate, monkeypatch):
    simulate(kind="mps", fault="hang")
    monkeypatch.setattr("train.planning.plan.GPU_TRIAL_SECONDS", 8)
    report = voicewright.check_hardware(workspace, TrainOptions(sample_rate=16_000, batch_size=1))
    assert report.plan.device == "cpu"
    assert "stopped answering" in report.plan.reasons["device"]


def test_a_package_that_does_not_import_is_named_and_not_taken_for_a_crash(monkeypatch):
    monkeypatch.setattr(ProbeTask, "__module__", "runtime.processes.missing")
    with pytest.raises(VoicewrightError, match=r"No module named 'runtime\.processes\.missing'"):
        parent.run_task(ProbeTask(cpu_only=True), Monitor())
