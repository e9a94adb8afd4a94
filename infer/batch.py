"""Convert files into a folder. One bad file does not stop the rest."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from hardware.faults import WRONG_RESULTS, Fault
from hardware.plan import Plan
from infer.audio import write_wav
from infer.conversion import Converter, open_converter
from infer.decoding import decode
from infer.errors import UnusableAudio
from infer.options import ConvertOptions
from infer.pretrained.store import WeightStore
from infer.progress import Monitor, Progress
from infer.stage import serve


def stage(arguments: dict[str, Any], monitor: Monitor) -> dict[str, Any]:
    """Each result is delivered once it is written. `done` holds those of an earlier attempt."""
    options, plan = ConvertOptions(**arguments["options"]), Plan(**arguments["plan"])
    store, out = WeightStore(Path(arguments["models"]), monitor), Path(arguments["out"])
    files: Sequence[Path] = [Path(file) for file in arguments["files"]]
    out.mkdir(parents=True, exist_ok=True)
    converter: Converter | None = None
    taken = {_identity(Path(file)) for file in (*files, *arguments["done"].values())}
    for index, file in enumerate(files):
        if str(file) in arguments["done"]:
            continue
        try:
            source = decode(file, monitor.notify)
        except UnusableAudio as error:
            monitor.notify(f"Skipped: {error}")
            continue
        converter = converter or open_converter(Path(arguments["voice"]), options, store, plan)
        monitor.report_or_stop(Progress(stage="Converting", fraction=index / len(files)))
        result = converter.convert(source)
        if not np.isfinite(result.samples).all():
            raise Fault(WRONG_RESULTS, "the audio is not finite")
        target = _free_path(out, file.stem, taken)
        if target.stem != file.stem:
            monitor.notify(f"“{file.name}” is saved as “{target.name}”, so nothing is overwritten.")
        write_wav(target, result)
        taken.add(_identity(target))
        monitor.deliver({str(file): str(target)})
    return {}


def _free_path(out: Path, stem: str, taken: set[str]) -> Path:
    """`stem.wav`, numbered if that would replace an input or another result of this batch."""
    paths = (out / (f"{stem}.wav" if n == 1 else f"{stem} ({n}).wav") for n in count(1))
    return next(path for path in paths if _identity(path) not in taken)


def _identity(path: Path) -> str:
    # Windows and macOS ignore case.
    return str(path.resolve()).casefold()


if __name__ == "__main__":
    serve(stage)
