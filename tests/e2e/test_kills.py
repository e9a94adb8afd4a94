"""SIGKILL at random moments. VOICEWRIGHT_KILLS=20 makes it the long form."""

import os
import random
import sys
import time
from contextlib import suppress

import psutil
import pytest
import torch
from safetensors.torch import load_file

import voicewright
from tests.helpers.support import train_in_process, wait_until
from train.loop.trainer import latest_checkpoint
from train.project.record import checkpoint_paths
from voicewright import TrainOptions
from voicewright._api.jobs import Job

KILLS = int(os.environ.get("VOICEWRIGHT_KILLS", 2))


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.nightly
def test_a_killed_run_resumes_every_time_and_ends_as_if_undisturbed(
    workspace, recordings, simulate
):
    # With a checkpoint after every step, most kills land in the middle of writing one.
    simulate(kind="cpu", checkpoint_every_step=True)
    chance, folder, saved_step = random.Random(0), workspace.project_folder("v"), 0
    options = {"steps": 20 * KILLS, "batch_size": 1, "device": "cpu"}
    for kill in range(KILLS):
        job_id = voicewright.start_training(workspace, recordings, "v", TrainOptions(**options))
        job = Job.find(workspace, job_id)
        if kill % 4 == 0:  # While starting up or preparing.
            time.sleep(min(2 + KILLS, chance.uniform(1, 10)))
        else:
            before = checkpoint_paths(folder)
            wait_until(lambda before=before: checkpoint_paths(folder) != before)
            time.sleep(chance.uniform(0, 0.3))
        worker = psutil.Process(job.process().pid)
        family = [worker, *worker.children(recursive=True)]
        for process in [family, family[:1], family[-1:]][kill % 3]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert not psutil.wait_procs(family, timeout=60)[1]
        assert job.status().state == "failed" and "killed" in job.status().message
        if checkpoint := latest_checkpoint(folder, pytest.fail):
            assert checkpoint.budget.step >= saved_step
            saved_step = checkpoint.budget.step
    assert saved_step > 0
    for name in ("v", "undisturbed"):
        train_in_process(workspace, recordings, name, **options)
    voices = (load_file(workspace.voice_path(name)) for name in ("v", "undisturbed"))
    torch.testing.assert_close(*voices, rtol=0, atol=0)
    assert not list(folder.rglob(".*"))
