"""Race Voicewright against RVC's own networks. Run nothing else meanwhile.

    pip install --no-deps --target PEER rvc==0.3.5
    python -m benchmarks.race synthesis PEER
    python -m benchmarks.race training PEER
    python -m benchmarks.race compact PEER --voice FILE --sources FOLDER

Each side lives in a process of its own, for its memory, and they take turns.
"""

import argparse
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.length import perturbed, write_long
from benchmarks.printing import spread
from benchmarks.race.entrant import Course, ask, enter
from benchmarks.speed import gflops
from runtime.hardware.devices import torch_device
from runtime.hardware.plan import CUDNN, DEVICE_KINDS, NATIVE, Plan

RACES = {
    "synthesis": {"ours": "Synthesis", "theirs": "Synthesis"},
    "training": {"ours": "Training", "theirs": "Training"},
    "compact": {"ours": "Compact", "theirs": "Conversion"},
}


def race(entrants: dict[str, str], course: Course, laps: int) -> None:
    fresh = multiprocessing.get_context("spawn")
    sides = {s: ProcessPoolExecutor(1, fresh, enter, (s, n, course)) for s, n in entrants.items()}

    def each(method: str) -> dict[str, Any]:
        return {side: process.submit(ask, method).result() for side, process in sides.items()}

    gflop, times, ceilings = each("warm_up"), [], []
    for _ in range(laps):
        ceilings.append(gflops(torch_device(course.plan.device, 0)))
        times.append(each("lap"))
    print(f"Ceiling: {spread(ceilings)} GFLOPS on a matrix product")
    for side, peak_gb in each("peak_gb").items():
        print(f"{side}: {spread([lap[side]['all'] for lap in times])} s, peak {peak_gb:.2f} GB")
        seconds = {
            name: statistics.median(lap[side][name] for lap in times) for name in gflop[side]
        }
        for name, spent in seconds.items():
            work = gflop[side][name]
            share, pace = spent / seconds["all"], work / spent / statistics.median(ceilings)
            shares = f"{share:4.0%} of the time, {pace:4.0%} of the ceiling"
            print(f"  {name:<30} {work:7.1f} GFLOP, {shares}")
    ratios = [lap["theirs"]["all"] / lap["ours"]["all"] for lap in times]
    print(f"Voicewright is {spread(ratios)} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=RACES)
    parser.add_argument("peer", type=Path, help="the folder that RVC's package is installed in")
    parser.add_argument("--device", choices=DEVICE_KINDS, default="cpu")
    parser.add_argument("--seconds", type=int, default=10, help="of audio, from 3 up")
    parser.add_argument("--laps", type=int, default=3)
    parser.add_argument("--voice", type=Path)
    parser.add_argument("--sources", type=Path)
    given = parser.parse_args()
    if given.race == "compact" and not (given.voice and given.sources):
        parser.error("compact needs --voice and --sources")
    with tempfile.TemporaryDirectory() as scratch:
        clip = Path(scratch, "source", "clip.wav")
        if given.sources:
            write_long(clip, perturbed(given.sources), given.seconds / 60)
        course = Course(
            plan=Plan(device=given.device, backend=CUDNN if given.device == "cuda" else NATIVE),
            peer=given.peer,
            scratch=Path(scratch),
            seconds=given.seconds,
            clip=clip,
            voice=given.voice,
        )
        race(RACES[given.race], course, given.laps)


if __name__ == "__main__":
    main()
