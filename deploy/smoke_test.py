"""What the checks of the bundle and of the package share."""

import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import soundfile
from gradio_client import Client

from deploy.installing import say
from voicewright._api.training import DEMO_CLIP

_START_SECONDS = 600


def expect(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    say(f"OK: {claim}")


def check_converted(path: Path) -> None:
    samples, rate = soundfile.read(path)
    is_whole = abs(len(samples) / rate - soundfile.info(DEMO_CLIP).duration) < 0.001
    expect(is_whole and samples.std() > 0.01, "The converted clip is whole, and not silent.")


@contextmanager
def serving(command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _START_SECONDS
    # Under Wine, Python starts only if its streams are pipes or a terminal.
    app = subprocess.Popen(
        [*command, "--no-browser", "--port", port],
        cwd=folder,
        env=variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    page, relay = "", [app.stdout, sys.stderr.buffer, 1]
    threading.Thread(target=shutil.copyfileobj, args=relay, daemon=True).start()
    try:
        while not page and app.poll() is None and time.monotonic() < deadline:
            time.sleep(0.5)
            with suppress(httpx.TransportError):
                page = httpx.get(url, trust_env=False, timeout=60).text
        expect("Voicewright" in page, f"The page is served from “{folder.name}”.")
        with tempfile.TemporaryDirectory() as downloads:
            client = Client(url, verbose=False, analytics_enabled=False, download_files=downloads)
            yield client
            client.close()
    finally:
        _end_all_with(port)
        app.wait()


def _end_all_with(port: str) -> None:
    """Under Wine, the launcher's processes are not children of the one that was started."""
    ours, everything = f"--no-browser --port {port} ", psutil.process_iter(["cmdline"])
    found = [each for each in everything if ours in " ".join([*(each.info["cmdline"] or ()), ""])]
    for process in found:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(found, timeout=30)
