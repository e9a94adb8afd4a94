"""How soon the page is up, how fast it answers during training, and what it costs when idle.

python -m benchmarks.page RECORDINGS
"""

import argparse
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from gradio_client import Client, handle_file
from playwright.sync_api import sync_playwright

from benchmarks.printing import show
from runtime.files.user_files import find_files
from runtime.processes.parent import child_environment, python_command

STARTS, STATUS_CALLS, IDLE_SECONDS = 3, 100, 60
EMPTY_APP = """
import sys, gradio
with gradio.Blocks(analytics_enabled=False) as app:
    pass
app.launch(server_port=int(sys.argv[1]), ssr_mode=False)
"""


@contextmanager
def started(command: list[str], home: str) -> Iterator[tuple[str, float]]:
    """Its address, and the seconds until that answered. The command ends where the port goes."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, environment = f"http://127.0.0.1:{port}", child_environment() | {"VOICEWRIGHT_HOME": home}
    began = time.monotonic()
    with (
        subprocess.Popen([*command, str(port)], env=environment, stdout=subprocess.DEVNULL) as app,
        httpx.Client(trust_env=False) as web,
    ):
        try:
            while app.poll() is None:
                try:
                    web.get(url).raise_for_status()
                    break
                except httpx.TransportError:
                    time.sleep(0.05)
            else:
                sys.exit(f"{command} ended before it served a page.")
            yield url, time.monotonic() - began
        finally:
            app.terminate()


def status_seconds(url: str, recordings: Path) -> list[float]:
    # The page is plain HTTP, yet the client would load every certificate twice for each call.
    client = Client(url, verbose=False, analytics_enabled=False, ssl_verify=False)
    times = list[float]()
    files = [handle_file(file) for file in find_files([recordings])]
    job = client.predict(files, "benchmark", {"engine": "compact"}, api_name="/train")
    while len(times) < STATUS_CALLS:
        began = time.monotonic()
        status = client.predict(job, api_name="/status")
        if status["state"] != "running":
            sys.exit(status["message"])
        if status["progress"]["stage"] == "Training":
            times.append(time.monotonic() - began)
        time.sleep(0.2)
    client.predict(job, api_name="/stop")
    while client.predict(job, api_name="/status")["state"] == "running":
        time.sleep(0.5)
    return times


def idle_shares(url: str) -> tuple[float, float]:
    """The shares of one core that the server and all of Chromium's processes take for one tab."""

    def seconds(is_browser: bool) -> float:
        children = psutil.Process().children(recursive=True)
        name = "chrom" if is_browser else "python"
        return sum(sum(each.cpu_times()[:2]) for each in children if name in each.name())

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        page.wait_for_timeout(1000 * IDLE_SECONDS)  # The hardware's trial and the check end first.
        before = seconds(False), seconds(True)
        page.wait_for_timeout(1000 * IDLE_SECONDS)
        return (seconds(False) - before[0]) / IDLE_SECONDS, (
            seconds(True) - before[1]
        ) / IDLE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    recordings = parser.parse_args().recordings
    ours, empty = (
        python_command("voicewright", "--no-browser", "--port"),
        [sys.executable, "-c", EMPTY_APP],
    )
    with tempfile.TemporaryDirectory() as home:
        for _ in range(STARTS):
            with started(empty, home) as (_, least):
                pass
            with started(ours, home) as (_, seconds):
                show(empty_seconds=least, page_seconds=seconds, ratio=seconds / least)
        with started(ours, home) as (url, _):
            times = status_seconds(url, recordings)
            server, browser = idle_shares(url)
    show(idle_server_percent=100 * server, idle_browser_percent=100 * browser)
    show(status_median_seconds=statistics.median(times), status_slowest_seconds=max(times))


if __name__ == "__main__":
    main()
