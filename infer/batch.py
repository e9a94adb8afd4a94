"""Convert files into a folder. One bad file does not stop the rest."""

from itertools import count
from pathlib import Path
from typing import Any

from hardware.plan import Plan
from infer.conversion import Converter, open_converter
from infer.decoding import decode
from infer.duration import stated_seconds
from infer.encoding import CONVERTED_TAG, write_audio
from infer.errors import UnusableAudio
from infer.mixing import read_backing
from infer.options import ConvertOptions
from infer.pretrained.store import WeightStore
from infer.production import produce
from infer.progress import Monitor
from infer.rows import spooling_in
from infer.stage import serve

# The shares of a file's time at which reading has ended, and writing begins.
_READ, _CONVERTED = 0.02, 0.98


def stage(arguments: dict[str, Any], monitor: Monitor) -> dict[str, Any]:
    """Each result is delivered once it is written. `done` holds those of an earlier attempt."""
    options, plan = ConvertOptions(**arguments["options"]), Plan(**arguments["plan"])
    store, out = WeightStore(Path(arguments["models"]), monitor), Path(arguments["out"])
    files = [Path(file) for file in arguments["files"] if file not in arguments["done"]]
    taken = {_identity(Path(file)) for file in (*arguments["files"], *arguments["done"].values())}
    converter: Converter | None = None
    # Looking into a file takes time, and a lone one has all of the meter anyway.
    shares = [max(1.0, stated_seconds(file)) if len(files) > 1 else 1.0 for file in files]
    meters = monitor.meter("Converting").split(shares)
    with spooling_in(out):
        backing = None
        if options.backing:
            backing = read_backing(Path(options.backing), options.backing_db, monitor.notify)
            taken.add(_identity(Path(options.backing)))
        for file, meter in zip(files, meters, strict=True):
            try:
                source = decode(file, monitor.notify, meter.part(0, _READ))
            except UnusableAudio as error:
                monitor.notify(f"Skipped: {error}")
                continue
            converter = converter or open_converter(Path(arguments["voice"]), options, store, plan)
            result = produce(source, converter, options, backing, meter.part(_READ, _CONVERTED))
            stem = f"{file.stem} (preview)" if options.preview else file.stem
            if (target := _free_path(out, stem, options.format, taken)).stem != stem:
                monitor.notify(
                    f"“{file.name}” is saved as “{target.name}”, so nothing is overwritten."
                )
            write_audio(target, result, CONVERTED_TAG, meter.part(_CONVERTED, 1))
            taken.add(_identity(target))
            monitor.deliver({str(file): str(target)})
    return {}


def _free_path(out: Path, stem: str, extension: str, taken: set[str]) -> Path:
    """Numbered if it would replace an input or another result of this batch."""
    names = (f"{stem}.{extension}" if n == 1 else f"{stem} ({n}).{extension}" for n in count(1))
    return next(out / name for name in names if _identity(out / name) not in taken)


def _identity(path: Path) -> str:
    # Windows and macOS ignore case.
    return str(path.resolve()).casefold()


if __name__ == "__main__":
    serve(stage)
