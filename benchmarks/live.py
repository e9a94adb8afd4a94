"""Measure live conversion. VOICE is in the data folder. Run nothing else meanwhile.

    python -m benchmarks.live quality VOICE SOURCES HELD_OUT
    python -m benchmarks.live soak VOICE SOURCES [--minutes 30]

`quality` has the sources judged as files and as streamed. `soak` plays them through virtual cables
again and again, and at the end once more after twenty seconds beside programs that take every core.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile
from scipy.signal import correlate

import voicewright
from benchmarks.cable import cables
from benchmarks.printing import show
from benchmarks.quality import judged
from infer.audio.grid import Samples
from infer.audio.read import decode

RATE, HOP, BUSY_SECONDS = 16_000, 16, 20
_LIVE = [sys.executable, "-m", "voicewright", "live", "--json", "--voice"]


def quality(given: argparse.Namespace, scratch: Path) -> None:
    sources, files, live = sorted(given.sources.glob("*.flac")), scratch / "files", scratch / "live"
    command = [*_LIVE, given.voice, "--out", str(live), "--simulate", *map(str, sources)]
    report = json.loads(subprocess.check_output(command))
    for path in report.pop("files"):  # The judge compares pitch frame by frame.
        samples, rate = soundfile.read(path)
        soundfile.write(path, samples[report["delay_ms"] * rate // 1000 :], rate)
    show(**report, **judged(given.sources, live, given.held_out))
    voicewright.convert(voicewright.Workspace(), sources, given.voice, files)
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


def soak(given: argparse.Namespace, scratch: Path) -> None:
    speech = [decode(path, print).on_grid(RATE)[:] for path in sorted(given.sources.glob("*.flac"))]
    soundfile.write(take := scratch / "take.wav", np.concatenate(speech), RATE)
    with cables() as wired, (scratch / "log").open("w") as log:
        variables = os.environ | wired.variables
        live = subprocess.Popen([*_LIVE, given.voice], env=variables, stdout=log, stderr=log)

        def report(what: str) -> None:
            delay_ms = play_and_hear(take, variables)
            print((scratch / "log").read_text().splitlines()[-1], what, end=" ")
            show(
                heard_after_ms=delay_ms, memory_gb=psutil.Process(live.pid).memory_info().rss / 1e9
            )

        try:
            while "Live for" not in (scratch / "log").read_text() and live.poll() is None:
                time.sleep(1)
            end = time.monotonic() + 60 * given.minutes
            while time.monotonic() < end:
                report("·")
            spin = [sys.executable, "-c", "while True: pass"]
            busy = [subprocess.Popen(spin) for _ in range(2 * (os.cpu_count() or 1))]
            subprocess.run(
                ["timeout", str(BUSY_SECONDS), "paplay", "-d", "microphone", take], env=variables
            )
            for each in busy:
                each.kill()
            print((scratch / "log").read_text().splitlines()[-1], "· beside busy programs")
            report("· afterwards")
        finally:
            live.send_signal(signal.SIGINT)
            live.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("quality", "soak"))
    parser.add_argument("voice")
    parser.add_argument("sources", type=Path)
    parser.add_argument("held_out", type=Path, nargs="?")
    parser.add_argument("--minutes", type=float, default=30)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (soak if given.measure == "soak" else quality)(given, Path(scratch))


if __name__ == "__main__":
    main()
