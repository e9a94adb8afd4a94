"""Start a sound server of our own with two virtual cables, for live runs without a sound card.

It needs Debian's pulseaudio, libportaudio2 and libasound2-plugins.
"""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_SINK = "module-null-sink sink_name={} rate=48000 channels=1 format=float32le norewinds=1"


@dataclass(frozen=True)
class Cables:
    server: "subprocess.Popen[bytes]"
    # With these, a program hears what is played into "microphone", and plays into "speaker".
    variables: dict[str, str]


@contextmanager
def cables() -> Iterator[Cables]:
    with tempfile.TemporaryDirectory() as home:
        socket = Path(home, "socket")
        (alsa := Path(home, "alsa.conf")).write_text("pcm.default { type pulse }\n")
        variables = {"ALSA_CONFIG_PATH": str(alsa), "PULSE_SERVER": f"unix:{socket}"}
        variables |= {"PULSE_SOURCE": "microphone.monitor", "PULSE_SINK": "speaker"}
        modules = [*map(_SINK.format, ("microphone", "speaker"))]
        # Chromium takes no monitor for a microphone.
        modules.append("module-remap-source master=microphone.monitor")
        modules.append(f"module-native-protocol-unix socket={socket} auth-anonymous=1")
        command = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--disable-shm"]
        command += [f"--load={each}" for each in modules]
        own = {"HOME": home, "XDG_RUNTIME_DIR": home}
        with subprocess.Popen(command, env=own, stderr=subprocess.DEVNULL) as server:
            try:
                while not socket.exists() and server.poll() is None:
                    time.sleep(0.05)
                yield Cables(server, variables)
            finally:
                server.kill()
