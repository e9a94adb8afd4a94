"""Find a separator's weights, by its name or in a folder, and load it."""

import functools
from dataclasses import dataclass
from pathlib import Path

import torch

from infer.pretrained.catalogue import HTDEMUCS, SPLEETER, catalogue
from infer.pretrained.store import WeightStore
from infer.separation.htdemucs import DEMUCS, HTDemucs
from infer.separation.protocol import Separator
from infer.separation.spleeter import Spleeter
from runtime.errors import VoicewrightError
from runtime.files.storage import version_of


@dataclass(frozen=True)
class SeparatorFiles:
    name: str
    paths: tuple[Path, ...]
    # These change when the files are replaced, and so do the keys of the caches.
    versions: tuple[tuple[int, ...], ...]


def find_separator(choice: str, store: WeightStore) -> SeparatorFiles:
    """Return the files of a separator. A named one is downloaded if it is not here yet."""
    if choice == HTDEMUCS:
        DEMUCS.require(store.monitor.notify)
    if choice in (SPLEETER, HTDEMUCS):
        name, folder = choice, store.fetch(choice)
        paths = [folder / file for file in catalogue()[name].files]
    else:
        name, paths = (
            SPLEETER,
            [_in_folder(Path(choice), file) for file in catalogue()[SPLEETER].files],
        )
    return SeparatorFiles(name, tuple(paths), tuple(map(version_of, paths)))


@functools.lru_cache(maxsize=1)
def load_separator(files: SeparatorFiles, device: torch.device) -> Separator:
    return HTDemucs(files.paths[0], device) if files.name == HTDEMUCS else Spleeter(*files.paths)


def _in_folder(folder: Path, file: str) -> Path:
    """Find one of Spleeter's files, which are also published in other precisions."""
    names = (file.replace(".fp16", precision) for precision in (".fp16", "", ".int8"))
    if path := next(filter(Path.is_file, map(folder.joinpath, names)), None):
        return path
    raise VoicewrightError(
        f"“{folder}” is not a separator. Choose {SPLEETER}, {HTDEMUCS}, or a folder that holds "
        f"{' and '.join(catalogue()[SPLEETER].files)}."
    )
