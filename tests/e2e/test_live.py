"""The command `live` on virtual cables."""

import json
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks.cable import cables
from infer.audio.waveform import Audio
from tests.helpers.support import (
    COMMAND,
    environment,
    lacking,
    measured_pitch_hz,
    run_command,
    sung,
    write_audio,
)


@pytest.fixture
def wired():
    if not shutil.which("pulseaudio"):
        lacking("PulseAudio is not on the PATH")
    with cables() as started:
        yield started


def wait_for(words, run):
    said = []
    assert any(said.append(line) or words in line for line in run.stderr), "".join(said)


@contextmanager
def live(workspace, wired):
    command = [*COMMAND, "live", "--voice", "Ada", "--pitch", "12", "--block-ms", "200", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, env=environment(workspace, **wired.variables), **pipes) as run:
        (deadline := threading.Timer(180, run.kill)).start()  # Or a missing line would hang.
        try:
            wait_for("Live for", run)
            yield run
        finally:
            deadline.cancel()
            run.kill()


@pytest.mark.nightly  # On a busy machine, PortAudio itself can give up after the stall.
def test_it_is_heard_recovers_from_a_stall_and_ends_on_ctrl_c(trained, wired, tmp_path):
    variables, take = environment(trained, **wired.variables), tmp_path / "take.wav"
    write_audio(take, sung(3, 130))
    record = [
        "parec",
        "-d",
        "speaker.monitor",
        "--format=float32le",
        "--rate=16000",
        "--channels=1",
    ]
    with live(trained, wired) as run:
        run.send_signal(signal.SIGSTOP)
        subprocess.run(["paplay", "-d", "microphone", take], env=variables, check=True)
        run.send_signal(signal.SIGCONT)
        wait_for("were dropped", run)
        with (
            subprocess.Popen(record, env=variables, stdout=subprocess.PIPE) as recorder,
            subprocess.Popen(["paplay", "-d", "microphone", take], env=variables),
        ):
            heard = np.frombuffer(recorder.stdout.read(4 * 3 * 16_000), "<f4")
            recorder.kill()
        run.send_signal(signal.SIGINT)
        status = json.loads(run.communicate(timeout=60)[0])
    assert measured_pitch_hz(Audio(heard, 16_000)) == pytest.approx(260, rel=0.03)
    assert run.returncode == 0 and 0 < status["dropouts"] < 1


def test_an_unplugged_device_ends_it_with_a_sentence(trained, wired):
    with live(trained, wired) as run:
        wired.server.kill()
        assert "has stopped. Plug it in" in run.communicate(timeout=60)[1]
    assert run.returncode == 1


def test_devices_are_listed_and_a_wrong_one_is_named(trained, wired):
    listed = run_command(trained, "live", "--list-devices", **wired.variables).stdout
    assert "--input" in listed and "default (the default)" in listed
    wrong = run_command(trained, "live", "--voice", "Ada", "--output", "cable", **wired.variables)
    assert "“cable” is no output of this computer. Give a number" in wrong.stderr
