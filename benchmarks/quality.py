"""Train a voice, convert with it and have the result judged, for each budget, encoder and seed.

    python -m benchmarks.quality RECORDINGS SOURCES HELD_OUT [--minutes 5 15 | --steps 4000]
        [--seconds 30] [--pitch octave] [--encoders wav2vec2 contentvec] [--seeds 0 1 2]

The recordings themselves are scored too: no conversion can be expected to sound more like them.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import soundfile

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.printing import show, spread
from infer.audio.container import stated_seconds
from infer.audio.read import decode
from runtime.files.user_files import find_files
from train.options import DEFAULT_MINUTES

JUDGE = Path(__file__).with_name("judge") / "run"
MAX_REAL_FILES = 16


def judged(sources: Path, converted: Path, target: Path) -> dict[str, float]:
    scores = _ask_judge("--sources", sources, "--converted", converted, "--target", target)
    del scores["identity"], scores["leak"]  # CAM++ gives these, and it trains Compact's voices.
    return scores


def _ask_judge(*arguments: str | Path) -> dict[str, Any]:
    printed = subprocess.run([JUDGE, *arguments], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])  # One of its models prints a line too.


def for_judge(files: list[Path], folder: Path) -> Path:
    """Copy recordings of any format as WAV, which the judge reads."""
    folder.mkdir()
    for index, file in enumerate(files):
        audio = decode(file, print)
        soundfile.write(folder / f"{index}.wav", audio.samples[:], audio.sample_rate, "FLOAT")
    return folder


def first_seconds(files: list[Path], seconds: float) -> list[Path]:
    """Return the first files that together come closest to that length."""
    totals = list(itertools.accumulate(map(stated_seconds, files)))
    return files[: 1 + min(range(len(files)), key=lambda last: abs(totals[last] - seconds))]


def reuse_features(project: Path) -> None:
    """Those of earlier runs. They are named by their content, so only the right ones are used."""
    for kind in ("slices", "examples"):
        for cache in list(project.parent.glob(f"*/{kind}")):
            shutil.copytree(cache, project / kind, dirs_exist_ok=True)


def scored(
    workspace: voicewright.Workspace,
    recordings: list[Path],
    options: voicewright.TrainOptions,
    given: argparse.Namespace,
) -> dict[str, float]:
    name = f"{Path(options.encoder).name} {options.steps or options.minutes:g} {options.seed}"
    if (project := workspace.project_folder(name)).exists():
        sys.exit(f"{project} exists, and would be trained further. Give --keep another folder.")
    reuse_features(project)
    with PeakMemory() as peak:
        voice = voicewright.train(workspace, recordings, name, options)
    out, moved = workspace.root / "converted" / name, voicewright.ConvertOptions(pitch=given.pitch)
    voicewright.convert(workspace, given.sources, name, out, moved)
    scores = judged(given.sources, out, given.held_out)
    own = workspace.root / "rebuilt" / name
    voicewright.convert(workspace, given.held_out, name, own, voicewright.ConvertOptions(pitch=0))
    scores["buzz"] = _ask_judge("buzz", "--real", given.held_out, "--converted", own)["worst"]
    print(f"{voice.encoder}:", end=" ")
    show(seed=options.seed, steps=voice.steps, peak_gb=peak.gb, **scores)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("recordings", "sources", "held_out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[DEFAULT_MINUTES])
    parser.add_argument("--steps", type=int, nargs="+", default=[])
    parser.add_argument("--seconds", type=float, help="use only this much of the recordings")
    parser.add_argument("--pitch", default="auto", help="octave for singing")
    parser.add_argument("--encoders", nargs="+", default=["auto"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--engine", default="compact")
    parser.add_argument("--base", default="auto")
    parser.add_argument("--keep", type=Path, help="a folder for the voices and the results")
    given = parser.parse_args()
    files = find_files([given.recordings])
    recordings = first_seconds(files, given.seconds) if given.seconds else files
    budgets = [(None, n) for n in given.steps] or [(minutes, None) for minutes in given.minutes]
    with tempfile.TemporaryDirectory() as scratch:
        workspace = voicewright.Workspace(given.keep or scratch)
        given.held_out = for_judge(find_files([given.held_out]), Path(scratch, "held out"))
        for (minutes, steps), encoder in itertools.product(budgets, given.encoders):
            common = {"engine": given.engine, "base": given.base, "encoder": encoder}
            options = (
                voicewright.TrainOptions(minutes=minutes, steps=steps, seed=seed, **common)
                for seed in given.seeds
            )
            runs = [scored(workspace, recordings, each, given) for each in options]
            for name in runs[0] if len(runs) > 1 else ():
                print(f"{name}: {spread([run[name] for run in runs], digits=3)}")
        real = for_judge(files[:: -(-len(files) // MAX_REAL_FILES)], Path(scratch, "real"))
        own = judged(real, real, given.held_out)
        show(**{f"real_{name}": own[name] for name in ("likeness", "naturalness")})


if __name__ == "__main__":
    main()
