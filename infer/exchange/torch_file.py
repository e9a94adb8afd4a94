"""Read a file written by torch.save without running anything that it names."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from infer.errors import VoicewrightError

# Twice a discriminator with its optimiser, the largest file that these projects write.
_MOST_BYTES = 3 * 1024**3


class _Inert:
    """Takes the place of a class that a file names but that we have no use for."""

    def __init__(self, *arguments: object) -> None:
        pass


def read_torch_file(path: Path, ignored_classes: Sequence[str] = ()) -> dict[Any, Any]:
    """Tensors and plain values only. Each of `ignored_classes` comes back as an empty shell."""
    stand_ins: list[Any] = [(type("Inert", (_Inert,), {}), name) for name in ignored_classes]
    with path.open("rb") as file:
        try:
            if zipfile.is_zipfile(file):
                _refuse_absurd_size(zipfile.ZipFile(file), path)
            file.seek(0)
            with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # They are about pickle protocols.
                stored = torch.load(file, map_location="cpu", weights_only=True)
        except (VoicewrightError, MemoryError):
            raise
        except Exception as error:  # A cut-off file can fail in a dozen ways.
            raise _unreadable(path, error) from error
    if not isinstance(stored, dict):
        raise _unreadable(path, None)
    return stored


def _refuse_absurd_size(archive: zipfile.ZipFile, path: Path) -> None:
    if (size := sum(member.file_size for member in archive.infolist())) > _MOST_BYTES:
        raise VoicewrightError(
            f"“{path.name}” would unpack to {size / 1e9:.0f} GB, far more than any model; "
            "get the file again from its source."
        )


def _unreadable(path: Path, error: Exception | None) -> VoicewrightError:
    named = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL ([\w.]+)", str(error))
    if named:
        return VoicewrightError(
            f"“{path.name}” was not opened, because it names Python code ({named[1][:60]}) that "
            "could harm this computer; ask its author for a plain model file."
        )
    return VoicewrightError(
        f"“{path.name}” is cut short, damaged or not a model file; download or copy it again."
    )
