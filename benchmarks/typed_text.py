"""Say the sources' transcripts in a voice of the data folder, and have the results judged.

    python -m benchmarks.typed_text VOICE SOURCES HELD_OUT
    python -m benchmarks.typed_text VOICE SOURCES --memory
    python -m benchmarks.typed_text VOICE SOURCES --speed

--memory says all the transcripts once, and then ten times, as one text. --speed times a script,
subtitles with a long pause, and the speech endpoint, for which it needs the package openai.
"""

import argparse
import csv
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import soundfile

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.printing import show
from benchmarks.quality import judged
from infer.audio.streaming import STREAM_FORMATS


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


def commands(given: argparse.Namespace, texts: dict[str, str], scratch: Path) -> None:
    def timed(flag: str, name: str, content: str, out: str) -> float:
        (path := scratch / name).write_text(content, "utf-8")
        command = [sys.executable, "-m", "voicewright", "say", "--voice", given.voice, flag, path]
        began = time.perf_counter()
        subprocess.run(
            [*map(str, command), "--out", scratch / out], check=True, capture_output=True
        )
        return time.perf_counter() - began

    lines = [" ".join(each.lower().split()[:10]) for each in islice(cycle(texts.values()), 30)]
    rows = [f"line {number}\t{line}.\n" for number, line in enumerate(lines)]
    timed("--script", "first.tsv", rows[0], "first")  # This fills the disk's cache.
    one, thirty = (timed("--script", "a.tsv", "".join(rows[:n]), str(n)) for n in (1, 30))
    length = sum(soundfile.info(path).duration for path in (scratch / "30").iterdir())
    show(
        one_line=one,
        thirty_lines=thirty,
        their_length=length,
        of_limit=thirty / (2 * one + length / 4),
    )
    cues = "0:00.0 --> 0:04.0\n{0}\n\n{2}.0 --> {2}.9\nYes."
    near, far = (
        timed("--text-file", "a.srt", cues.format(*lines[:2], at), "a.wav")
        for at in ("0:30", "5:00")
    )
    show(lines_30_s_apart=near, lines_300_s_apart=far, ratio=far / near)


def endpoint(given: argparse.Namespace, texts: dict[str, str], scratch: Path) -> None:
    import openai

    def ask(text: str, format: Any = "pcm") -> tuple[float, bytes]:
        began, first, content = time.perf_counter(), 0.0, b""
        with client.audio.speech.with_streaming_response.create(
            model="auto", voice=given.voice, input=text, response_format=format
        ) as answer:
            for part in answer.iter_bytes():
                content += part
                # Less than this may be only a header.
                first = first or (time.perf_counter() - began) * (len(content) > 4000)
                if first and len(text) > 1000:
                    break
        return first, content

    command, lines = [sys.executable, "-m", "voicewright", "--no-browser"], [*texts.values()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            [url] = re.findall(r"http\S+", server.stdout.readline())
            client = openai.OpenAI(base_url=f"{url.rstrip('/')}/v1", api_key="none", max_retries=0)
            alone, firsts = [ask(each.lower())[1] for each in lines[:8]], {}
            for format in STREAM_FORMATS:
                firsts[format] = ask(". ".join(lines * 3).lower()[:4096], format)[0]
                ask("Yes.")  # This waits until the long one has been dropped.
            print("Seconds to the first sound of 4096 characters:", end=" ")
            show(**firsts)
            with ThreadPoolExecutor(8) as pool:
                together = [content for _, content in pool.map(ask, map(str.lower, lines[:8]))]
            show(of_eight_as_alone=sum(map(bytes.__eq__, alone, together)))
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice")
    parser.add_argument("sources", type=Path)
    parser.add_argument("held_out", type=Path, nargs="?")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--speed", action="store_true")
    given = parser.parse_args()
    with (given.sources / "transcripts.tsv").open(encoding="utf-8") as table:
        texts = {
            Path(row["file"]).stem: row["text"] for row in csv.DictReader(table, delimiter="\t")
        }
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [commands, endpoint] if given.speed else [memory if given.memory else quality]
        for measure in chosen:
            measure(given, texts, Path(scratch))


if __name__ == "__main__":
    main()
