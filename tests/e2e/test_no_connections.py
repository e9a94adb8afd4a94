"""Once the weights are here, nothing goes online. It runs without a network, so nothing could."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers.songs import song, stock_separator
from tests.helpers.support import environment, lacking, write_audio

ISOLATED = ["unshare", "--map-root-user", "--net"]
TRACED = "connect,sendto,sendmsg,sendmmsg,execve,mkdir,mkdirat,openat"
EVERYTHING = """
import sys
import numpy as np
import voicewright as vw

recordings, song, out = sys.argv[1:]
home = vw.Workspace()
vw.train(home, recordings, "Ada", vw.TrainOptions(steps=2))
vw.convert(home, song, "Ada", out)
vw.cover(home, song, "Ada", out)
stream = vw.Converter(home, "Ada").stream(block_ms=80)
stream.process(np.sin(np.arange(stream.block_samples) / 40))
vw.say(home, "Good morning.", "Ada", f"{out}/said.wav")
"""
# A grandchild tries an address of its own, which shows that such an attempt is seen.
CONTROL = """
import subprocess, sys
code = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
subprocess.run([sys.executable, "-c", code])
"""


@pytest.fixture
def trace(workspace, tmp_path):
    if sys.platform != "linux":
        pytest.skip("It needs Linux's namespaces.")
    if not shutil.which("strace") or subprocess.run([*ISOLATED, "true"]).returncode:
        lacking("strace or a network namespace is not available")

    def run(code, *arguments):
        ours = re.compile(r".*(TELEMETRY|OFFLINE|DO_NOT_TRACK)")
        variables = {k: v for k, v in environment(workspace).items() if not ours.match(k)}
        tracing = [
            "strace",
            "-f",
            "--seccomp-bpf",
            "-s200",
            "-e",
            TRACED,
            "-o",
            log := tmp_path / "log",
        ]
        command = [*ISOLATED, *tracing, sys.executable, "-P", "-c", code, *arguments]
        subprocess.run(command, env=variables, check=True, timeout=600)
        return log.read_text(errors="replace").splitlines()

    return run


def test_no_process_opens_a_connection(trace, workspace, recordings, reader, tmp_path):
    assert any("sa_family=AF_INET" in call for call in trace(CONTROL))
    stock_separator(workspace.root / "models")
    hit = write_audio(tmp_path / "hit.wav", song(1))
    calls = trace(EVERYTHING, recordings, hit, tmp_path / "out")
    started = " ".join(call for call in calls if "execve(" in call)
    assert all(name in started for name in ('"piper"', "_api.worker", "processes.child"))
    # ONNX Runtime makes its lasting identifier in that folder as soon as its telemetry starts.
    assert [call for call in calls if re.search("sa_family=AF_INET|/DeveloperTools", call)] == []
