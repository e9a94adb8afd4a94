"""Say the sources' transcripts in a voice of the data folder, and have the results judged.

    python -m benchmarks.typed_text VOICE SOURCES HELD_OUT
    python -m benchmarks.typed_text VOICE SOURCES --memory

The second form says all the transcripts once, and then ten times, as one text.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.printing import show
from benchmarks.quality import judged


def quality(given: argparse.Namespace, texts: dict[str, str], scratch: Path) -> None:
    def say(text: str, name: str) -> Path | None:
        out = scratch / f"{name}.wav"
        return voicewright.say(
            voicewright.Workspace(), text, given.voice, out, notify=lambda _: None
        )

    say("This loads the reader and the voice.", "first/first")
    began = time.perf_counter()
    written = [say(text, stem) for stem, text in texts.items()]
    share = (time.perf_counter() - began) / sum(soundfile.info(path).duration for path in written)
    scores = judged(given.sources, scratch, given.held_out)
    show(
        share_of_length=share, **{name: scores[name] for name in ("wer", "likeness", "naturalness")}
    )


def memory(given: argparse.Namespace, texts: dict[str, str], scratch: Path) -> None:
    for repeats in (1, 10):
        (text := scratch / "text.txt").write_text(". ".join([*texts.values()] * repeats), "utf-8")
        command = [sys.executable, "-m", "voicewright", "say", "--voice", given.voice]
        command += ["--text-file", str(text), "--out", str(out := scratch / "said.wav")]
        with PeakMemory() as peak:
            subprocess.run(command, check=True, capture_output=True)
        show(minutes=soundfile.info(out).duration / 60, peak_gb=peak.gb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice")
    parser.add_argument("sources", type=Path)
    parser.add_argument("held_out", type=Path, nargs="?")
    parser.add_argument("--memory", action="store_true")
    given = parser.parse_args()
    with (given.sources / "transcripts.tsv").open(encoding="utf-8") as table:
        texts = {
            Path(row["file"]).stem: row["text"] for row in csv.DictReader(table, delimiter="\t")
        }
    with tempfile.TemporaryDirectory() as scratch:
        (memory if given.memory else quality)(given, texts, Path(scratch))


if __name__ == "__main__":
    main()
