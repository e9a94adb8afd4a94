"""Measure live conversion. VOICE is in the data folder. Run nothing else meanwhile.

    python -m benchmarks.live quality VOICE SOURCES HELD_OUT [--pitch 0] [--block-ms 60]
    python -m benchmarks.live soak VOICE SOURCES [--minutes 30] [--page]

`quality` has the sources judged as files and as streamed. `soak` plays them through virtual cables
again and again, and at the end once more after twenty seconds beside programs that take every core.
That is with the command, or else with the page in Chromium.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import soundfile
from playwright.sync_api import sync_playwright
from scipy.signal import correlate

import voicewright
from benchmarks.cable import cables
from benchmarks.printing import show
from benchmarks.quality import judged
from infer.audio.grid import Samples
from infer.audio.read import decode
from tests.helpers.support import serving_page
from voicewright._page.voice_state import remember_selected

RATE, HOP, BUSY_SECONDS = 16_000, 16, 20
_LIVE = [sys.executable, "-m", "voicewright", "live", "--json", "--voice"]


def quality(given: argparse.Namespace, scratch: Path) -> None:
    sources, files, live = sorted(given.sources.glob("*.flac")), scratch / "files", scratch / "live"
    command = [*_LIVE, given.voice, "--pitch", given.pitch, "--out", str(live)]
    command += ["--block-ms", given.block_ms] if given.block_ms else []
    command += ["--simulate", *map(str, sources)]
    report = json.loads(subprocess.check_output(command))
    for path in report.pop("files"):  # The judge compares pitch frame by frame.
        samples, rate = soundfile.read(path)
        soundfile.write(path, samples[report["delay_ms"] * rate // 1000 :], rate)
    show(**report, **judged(given.sources, live, given.held_out))
    options = voicewright.ConvertOptions(pitch=given.pitch)
    voicewright.convert(voicewright.Workspace(), sources, given.voice, files, options)
    show(**judged(given.sources, files, given.held_out))


def lag_ms(said: Samples, heard: Samples) -> float:
    """Return how much later the level of the second rises and falls."""
    length = min(len(said), len(heard)) // HOP * HOP
    first, second = (np.abs(each[:length]).reshape(-1, HOP).mean(axis=1) for each in (said, heard))
    scores = correlate(second - second.mean(), first - first.mean())[len(first) - 1 :]
    return float(scores[: 2 * RATE // HOP].argmax() * HOP * 1000 / RATE)


def play_and_hear(take: Path, variables: dict[str, str]) -> float:
    """Play a take into the microphone, and return the whole delay at which it is heard."""
    record = ["parec", "--format=float32le", f"--rate={RATE}", "--channels=1", "--latency-msec=20"]
    paths = [take.with_name(name) for name in ("microphone", "speaker")]
    recorders = [
        subprocess.Popen([*record, "-d", f"{path.name}.monitor", "--raw", path], env=variables)
        for path in paths
    ]
    subprocess.run(["paplay", "-d", "microphone", take], env=variables, check=True)
    for recorder in recorders:
        recorder.terminate()
    for recorder in recorders:
        recorder.wait()
    said, heard = (np.fromfile(path, "<f4") for path in paths)
    # They have ended together, but may have started apart.
    return lag_ms(said[-len(heard) :], heard[-len(said) :])


@contextmanager
def with_command(voice: str, variables: dict[str, str], log: Path) -> Iterator[Callable[[], str]]:
    """Go live, and give a function that returns the latest figures."""
    with log.open("w") as file:
        live = subprocess.Popen([*_LIVE, voice], env=variables, stdout=file, stderr=file)
    try:
        while "Live for" not in log.read_text() and live.poll() is None:
            time.sleep(1)
        process = psutil.Process(live.pid)
        yield (
            lambda: f"{log.read_text().splitlines()[-1]} · {process.memory_info().rss / 1e9:.1f} GB"
        )
    finally:
        live.send_signal(signal.SIGINT)
        live.wait()


@contextmanager
def with_page(voice: str, variables: dict[str, str], log: Path) -> Iterator[Callable[[], str]]:
    remember_selected(workspace := voicewright.Workspace(), voice)
    with serving_page(workspace) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--use-fake-ui-for-media-stream"],
            ignore_default_args=["--mute-audio"],
            env={**variables},
        )
        (page := browser.new_page()).goto(url)
        page.click("#live-button", timeout=120_000)
        page.wait_for_selector("#live-figures:not(:empty)", timeout=120_000)
        yield lambda: page.inner_text("#live-figures")


def soak(given: argparse.Namespace, scratch: Path) -> None:
    speech = [decode(path, print).on_grid(RATE)[:] for path in sorted(given.sources.glob("*.flac"))]
    soundfile.write(take := scratch / "take.wav", np.concatenate(speech), RATE)
    start = with_page if given.page else with_command
    with (
        cables() as wired,
        start(given.voice, variables := os.environ | wired.variables, scratch / "log") as figures,
    ):

        def report(what: str) -> None:
            delay_ms = play_and_hear(take, variables)
            print(f"{figures()} · heard after {delay_ms:.0f} ms{what}", flush=True)

        end = time.monotonic() + 60 * given.minutes
        while time.monotonic() < end:
            report("")
        spin = [sys.executable, "-c", "while True: pass"]
        busy = [subprocess.Popen(spin) for _ in range(2 * (os.cpu_count() or 1))]
        subprocess.run(
            ["timeout", str(BUSY_SECONDS), "paplay", "-d", "microphone", take], env=variables
        )
        for each in busy:
            each.kill()
        print(figures(), "· beside busy programs")
        report(" · afterwards")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("quality", "soak"))
    parser.add_argument("voice")
    parser.add_argument("sources", type=Path)
    parser.add_argument("held_out", type=Path, nargs="?")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pitch", default="auto")
    parser.add_argument("--block-ms")
    parser.add_argument("--page", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (soak if given.measure == "soak" else quality)(given, Path(scratch))


if __name__ == "__main__":
    main()
