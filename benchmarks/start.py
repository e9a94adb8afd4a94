"""Time what a user waits for: a short conversion, typed words, a draft and a trained voice.

    python -m benchmarks.start commands VOICE CLIP
    python -m benchmarks.start voices RECORDINGS SOURCES HELD_OUT [--seconds 30]

`commands` races fresh processes against `import torch`. VOICE is in the data folder. `voices` makes
a draft and a voice with the defaults, each from nothing, and has both judged.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.printing import show, spread
from benchmarks.quality import first_seconds, judged
from runtime.files.user_files import find_files

LAPS = 5


def timed(*arguments: str | Path) -> tuple[float, float]:
    """Return the seconds and the peak memory of a Python process."""
    with PeakMemory() as peak:
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - began, peak.gb


def commands(given: argparse.Namespace, scratch: Path) -> None:
    def lap(out: Path) -> dict[str, tuple[float, float]]:
        voice = ("--voice", given.voice, "--out")
        return {
            "torch": timed("-c", "import torch"),
            "convert": timed("-m", "voicewright", "convert", given.clip, *voice, out),
            "say": timed(
                "-m", "voicewright", "say", "Just these four words", *voice, out / "s.wav"
            ),
        }

    _, *laps = (lap(scratch / str(number)) for number in range(1 + LAPS))  # The first fills caches.
    for name in laps[0]:
        seconds, peak_gb = [lap[name][0] for lap in laps], max(lap[name][1] for lap in laps)
        ratios = [lap[name][0] / lap["torch"][0] for lap in laps]
        print(f"{name}: {spread(seconds)} s, {spread(ratios)} times torch, {peak_gb:.2f} GB")


def voices(given: argparse.Namespace, scratch: Path) -> None:
    files, workspace, name = find_files([given.recordings]), voicewright.Workspace(), scratch.name
    files = first_seconds(files, given.seconds) if given.seconds else files
    for command in ("draft", "train"):
        seconds, peak_gb = timed("-m", "voicewright", command, *files, "--name", name)
        voicewright.convert(workspace, given.sources, name, out := scratch / command)
        voicewright.delete_voice(workspace, name)
        print(command, end=" ")
        show(seconds=seconds, peak_gb=peak_gb, **judged(given.sources, out, given.held_out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    measures = parser.add_subparsers(required=True)
    (own := measures.add_parser("commands")).set_defaults(measure=commands)
    own.add_argument("voice")
    own.add_argument("clip", type=Path)
    (own := measures.add_parser("voices")).set_defaults(measure=voices)
    for name in ("recordings", "sources", "held_out"):
        own.add_argument(name, type=Path)
    own.add_argument("--seconds", type=float, help="use only this much of the recordings")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        given.measure(given, Path(scratch))


if __name__ == "__main__":
    main()
