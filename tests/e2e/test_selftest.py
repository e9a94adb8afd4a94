import json
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import voicewright
from infer.audio.waveform import Audio
from runtime.files.storage import lock
from tests.helpers.support import run_command, sung, tasks_in_process
from train.pipeline import FitTask
from voicewright import TrainOptions, VoicewrightError, Workspace
from voicewright._api.first_run import judge_fidelity

_NAME_A_SCRATCH_FOLDER = "from runtime.files.storage import partial_name; print(partial_name())"
QUICK = {"batch_size": 2, "precision": "fp32"}


@pytest.fixture
def checks(workspace, hub, recordings, monkeypatch):
    """With less audio than the demo's, and in this process."""
    monkeypatch.setattr("voicewright._api.first_run.DEMO_RECORDINGS", recordings)

    def run(**options):
        with tasks_in_process():
            report = voicewright.self_test(workspace, TrainOptions(**QUICK | options))
        assert report.passed == ("The self-test passed" in report.text)
        return report.passed, {check.name: check for check in report.checks}

    return run


def stored(workspace):
    files = (path for path in workspace.root.rglob("*") if path.is_file())
    return {p: p.read_bytes() for p in files if p.suffix != ".lock" and p.name != "hardware.json"}


@pytest.mark.nightly
def test_it_passes_says_what_it_skipped_and_changes_nothing(trained, hub):
    before = stored(trained)
    dead = subprocess.check_output([sys.executable, "-c", _NAME_A_SCRATCH_FOLDER], text=True)
    (left_over := trained.root / dead.strip() / "compact" / "voice.safetensors").parent.mkdir(
        parents=True
    )
    left_over.write_text("as a killed self-test leaves it")
    done = run_command(trained, "selftest", "--json", "--batch-size", "2")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"]) == (0, True), report["text"]
    assert [check["state"] for check in report["checks"]] == ["passed", "passed", "skipped"]
    assert "Full: skipped. Its weights are not on this computer" in report["text"]
    assert "PyTorch" in report["text"] and str(trained.root) not in report["text"]
    assert stored(trained) == before


@pytest.mark.nightly
def test_a_failure_is_reported_without_paths_and_exits_non_zero(workspace, hub):
    (workspace.root / "models" / "wav2vec2" / "config.json").write_text("{}")
    done = run_command(workspace, "selftest")
    assert done.returncode == 1 and done.stdout.startswith("The self-test failed.")
    assert "“<path>” is damaged, or is not a HuBERT" in done.stdout


def test_an_engine_that_was_asked_for_is_not_skipped(checks, monkeypatch):
    monkeypatch.setattr("voicewright._api.selftest.check_hardware", _without_trial)
    passed, found = checks(engine="full")
    assert (passed, found["compact"].state, found["full"].state) == (False, "skipped", "failed")


def _without_trial(workspace, options, on_progress):
    return voicewright.check_hardware(workspace, options, trial=False)


def test_a_card_that_leaves_the_work_to_the_processor_fails(checks, simulate):
    simulate(fault="no engine", cured_by="nothing", only_in=FitTask)
    passed, found = checks()
    assert not passed and "The planned device failed" in found["compact"].detail


def test_training_that_learns_nothing_fails(checks, monkeypatch):
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda optimiser: None)
    passed, found = checks()
    assert not passed and "did not lower the held-out error" in found["compact"].detail


def test_two_at_once_are_refused(tmp_path):
    with lock(tmp_path / ".selftest.lock", 0, ""), pytest.raises(VoicewrightError, match="already"):
        voicewright.self_test(Workspace(tmp_path))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (sung(2, 200, 40_000, seed=1), None),
        (sung(1.9, 200), "length is off by -0.100 s"),
        (sung(2, 200).scaled(0), "level is off"),
        (sung(2, 400), "follows only 0%"),
        (
            Audio(np.random.default_rng(0).normal(0, 0.1, 32_000).astype("f"), 16_000),
            "follows only",
        ),
    ],
)
def test_a_result_is_held_to_its_source(result, words):
    with pytest.raises(VoicewrightError, match=words) if words else nullcontext():
        assert "of its melody" in judge_fidelity(sung(2, 200), result)
