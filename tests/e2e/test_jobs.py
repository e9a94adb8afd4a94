import signal
import subprocess
import sys

import psutil
import pytest

import voicewright
from tests.helpers.support import COMMAND, TINY_STEPS, environment, wait_until
from voicewright import TrainOptions, VoicewrightError
from voicewright._api.jobs import Job


def wait_for_steps(workspace):
    job = wait_until(lambda: next(Job.all(workspace), None))
    wait_until(lambda: job.status().progress.step)
    return job


def test_a_killed_job_is_reported_and_the_voice_survives(trained):
    job_id = voicewright.start_training(trained, [], "Ada", TrainOptions(minutes=10))
    job = wait_for_steps(trained)
    assert 0 < voicewright.job_status(trained, job_id).progress.seconds_left < 600
    psutil.Process(job.process().pid).kill()
    wait_until(lambda: voicewright.job_status(trained, job_id).state == "failed")
    assert "Train again" in voicewright.job_status(trained, job_id).message
    assert voicewright.list_voices(trained)[0].steps == TINY_STEPS


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_ending_the_command_saves_the_voice_and_leaves_no_process(trained, how):
    with subprocess.Popen(
        [*COMMAND, "train", "--name", "Ada", "--minutes", "10"],
        env=environment(trained),
        # A shell's background job inherits "ignore Ctrl+C".
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        job = wait_for_steps(trained)
        command.send_signal(getattr(signal, how))
    wait_until(lambda: not job.process().is_alive())
    assert job.status().state == "stopped"
    assert voicewright.list_voices(trained)[0].steps == job.status().progress.step > TINY_STEPS


def test_job_ids_are_not_paths(workspace):
    with pytest.raises(VoicewrightError, match="There is no job"):
        voicewright.stop_job(workspace, "../models")
