"""Convert files into a folder. One bad file does not stop the rest."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from infer.audio import write_wav
from infer.conversion import Converter, open_converter
from infer.decoding import decode
from infer.errors import UnusableAudio, VoicewrightError
from infer.options import ConvertOptions
from infer.pretrained.store import WeightStore


def convert_files(
    files: Sequence[Path],
    out: Path,
    options: ConvertOptions,
    *,
    voice_path: Path,
    store: WeightStore,
) -> Iterator[Path]:
    """Yield each result once it is written."""
    notify = store.monitor.notify
    out.mkdir(parents=True, exist_ok=True)
    converter: Converter | None = None
    taken = {_identity(file) for file in files}
    for file in files:
        try:
            source = decode(file, notify)
        except UnusableAudio as error:
            notify(f"Skipped: {error}")
            continue
        converter = converter or open_converter(voice_path, options, store)
        target = _free_path(out, file.stem, taken)
        if target.stem != file.stem:
            notify(f"“{file.name}” is saved as “{target.name}”, so that no file is overwritten.")
        write_wav(target, converter.convert(source))
        taken.add(_identity(target))
        yield target
    if converter is None:
        raise VoicewrightError(
            "There is no audio to convert. Give a recording such as a WAV, FLAC, MP3 or M4A file."
        )


def _free_path(out: Path, stem: str, taken: set[str]) -> Path:
    """`stem.wav`, numbered if that would replace an input or another result of this batch."""
    paths = (out / (f"{stem}.wav" if n == 1 else f"{stem} ({n}).wav") for n in count(1))
    return next(path for path in paths if _identity(path) not in taken)


def _identity(path: Path) -> str:
    # Windows and macOS ignore case.
    return str(path.resolve()).casefold()
