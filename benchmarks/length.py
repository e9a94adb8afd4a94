"""Whether time and memory stay in bounds as the audio grows.

    python -m benchmarks.length convert SOURCES --voice FILE [--minutes 6 60]
    python -m benchmarks.length train RECORDINGS [--minutes 100]

The audio is those recordings over and over, each time at another speed and level, so that no
cache can help. Every run is a command in a new process and a new data folder.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.printing import show
from benchmarks.speed import NAME, gflops, usable_audio
from infer.audio.grid import Samples
from infer.audio.waveform import Audio
from runtime.processes.parent import child_environment, python_command

RATE = 44_100


def perturbed(folder: Path) -> Iterator[Samples]:
    draws = np.random.default_rng(0)
    for audio in cycle(list(usable_audio(folder))):
        faster = Audio(audio.samples, round(audio.sample_rate * draws.uniform(0.94, 1.06)))
        yield faster.resampled(RATE).scaled(draws.uniform(0.5, 0.9)).samples[:]


def write_long(path: Path, pieces: Iterator[Samples], minutes: float) -> Path:
    path.parent.mkdir(exist_ok=True)
    left = round(60 * minutes * RATE)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        while left:
            file.write(piece := next(pieces)[:left])
            left -= len(piece)
    return path


def measured(home: Path, *arguments: object) -> dict[str, float]:
    environment = child_environment() | {"VOICEWRIGHT_HOME": str(home)}
    machine, began = gflops(), time.monotonic()
    with PeakMemory() as peak:
        subprocess.run(python_command("voicewright", *arguments), env=environment, check=True)
    return {"machine_gflops": machine, "seconds": time.monotonic() - began, "peak_gb": peak.gb}


def measure_conversion(sources: Path, voice: Path, lengths: list[float], scratch: Path) -> None:
    voicewright.import_voice(voicewright.Workspace(scratch), voice, NAME)
    pieces, runs = perturbed(sources), list[dict[str, float]]()
    for minutes in lengths:
        clip = write_long(scratch / "clip.wav", pieces, minutes)
        out = scratch / f"out-{len(runs)}"
        runs.append(measured(scratch, "convert", clip, "--voice", NAME, "--out", out))
        drift = soundfile.info(out / clip.name).duration - 60 * minutes
        show(minutes=minutes, drift_seconds=drift, **runs[-1])
    show(**{f"{name}_ratio": runs[-1][name] / runs[0][name] for name in runs[0]})


def measure_training(recordings: Path, minutes: float, scratch: Path) -> None:
    """At the highest rate, with half of the audio in one file: the worst case for memory."""
    pieces, folder = perturbed(recordings), scratch / "recordings"
    for index, share in enumerate([0.5, 0.1, 0.1, 0.1, 0.1, 0.1]):
        write_long(folder / f"{index}.wav", pieces, share * minutes)
    options = ("--engine", "compact", "--sample-rate", 48_000, "--minutes", 1)
    show(minutes=minutes, **measured(scratch, "train", folder, "--name", NAME, *options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["convert", "train"])
    parser.add_argument("audio", type=Path)
    parser.add_argument("--voice", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+")
    given = parser.parse_args()
    if given.task == "convert" and not given.voice:
        parser.error("convert needs --voice")
    with tempfile.TemporaryDirectory() as scratch:
        if given.task == "convert":
            measure_conversion(given.audio, given.voice, given.minutes or [6, 60], Path(scratch))
        else:
            measure_training(given.audio, (given.minutes or [100])[0], Path(scratch))


if __name__ == "__main__":
    main()
