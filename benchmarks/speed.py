"""Time and memory of preparing, training and converting, as a user's commands would spend them.

    python -m benchmarks.speed RECORDINGS SOURCES [--minutes 1] [--keep FOLDER]

Times are shares of the audio's own length. Run nothing else meanwhile.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.printing import show
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.kernels.matmul import product
from runtime.files.user_files import find_files
from runtime.hardware.devices import peak_memory_gb, synchronise
from runtime.messages import UnusableAudio

NAME = "benchmark"
CONVERSION_RUNS = 3


def usable_audio(folder: Path) -> Iterator[Audio]:
    for file in find_files([folder]):
        with suppress(UnusableAudio):
            yield decode(file, print)


def seconds_of(folder: Path) -> float:
    return sum(audio.seconds for audio in usable_audio(folder))


def gflops(device: torch.device | None = None) -> float:
    """What this machine reaches on the encoder's main matrix product, to compare machines by."""
    rows = 500 if device is None or device.type == "cpu" else 50_000
    frames, weights = (torch.randn(n, device=device) for n in ((rows, 768), (3072, 768)))
    multiply = product if frames.is_cpu else torch.nn.functional.linear
    times = []
    for _ in range(30):
        began = time.perf_counter()
        synchronise(multiply(frames, weights).device)
        times.append(time.perf_counter() - began)
    return 2 * frames.numel() * len(weights) / statistics.median(times) / 1e9


def measure_training(
    workspace: voicewright.Workspace, recordings: Path, minutes: float
) -> dict[str, float]:
    began = time.monotonic()
    first_seen: dict[str, float] = {}

    def watch(status: voicewright.JobStatus) -> None:
        first_seen.setdefault(status.progress.stage, time.monotonic() - began)

    options = voicewright.TrainOptions(minutes=minutes, engine="compact")
    with PeakMemory() as peak:
        voice = voicewright.train(workspace, recordings, NAME, options, on_status=watch)
    length = seconds_of(recordings)
    return {
        "recordings_seconds": length,
        "sample_rate": voice.sample_rate,
        # From the call to the first training step: start-up and loading count too.
        "preparing_share": first_seen["Training"] / length,
        "steps": voice.steps,
        "training_peak_gb": peak.gb,
    }


def measure_conversion(
    workspace: voicewright.Workspace, sources: Path, out: Path
) -> dict[str, float]:
    length, shares = seconds_of(sources), []
    for _ in range(1 + CONVERSION_RUNS):
        began = time.monotonic()
        voicewright.convert(workspace, sources, NAME, out, notify=lambda sentence: None)
        shares.append((time.monotonic() - began) / length)
    loaded = shares[1:]  # The first run loads the encoder.
    return {
        "sources_seconds": length,
        "converting_share": statistics.median(loaded),
        "converting_share_spread": max(loaded) - min(loaded),
        "converting_peak_gb": peak_memory_gb(torch.device("cpu")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the voice and the results")
    arguments = parser.parse_args()
    if arguments.keep and arguments.keep.exists():
        parser.error("--keep must be a new folder, or cached features would flatter the times")
    with tempfile.TemporaryDirectory() as scratch:
        workspace = voicewright.Workspace(arguments.keep or scratch)
        figures = {
            "machine_gflops": gflops(),
            **measure_training(workspace, arguments.recordings, arguments.minutes),
            **measure_conversion(workspace, arguments.sources, workspace.root / "converted"),
        }
    show(**figures)


if __name__ == "__main__":
    main()
