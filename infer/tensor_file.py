"""Tensors with a versioned JSON header, in one safetensors file. Nothing is pickled."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from safetensors import SafetensorError, safe_open

from infer.storage import Format, atomic_path

if TYPE_CHECKING:
    from torch import Tensor

_HEADER_KEY = "voicewright"
_WINDOWS_DISK_FULL = 112
T = TypeVar("T")


def write(path: Path, kind: Format, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    from safetensors.torch import save_file  # Late, so that reading a header needs no torch.

    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as temporary:
        temporary.touch()
        usual_mode = temporary.stat().st_mode  # The library would make the file private.
        try:
            save_file(packed, temporary, {_HEADER_KEY: kind.stamp(header)})
            temporary.chmod(usual_mode)
        except SafetensorError as error:
            # It reports a full disk, and the like, only as text.
            found = re.search(r"os error (\d+)", str(error))
            number = int(found[1]) if found else errno.EIO
            number = errno.ENOSPC if number == _WINDOWS_DISK_FULL and os.name == "nt" else number
            raise OSError(number, os.strerror(number), str(path)) from error


def read_header(path: Path, kind: Format) -> dict[str, Any]:
    try:
        with safe_open(path, "np") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY, "")
    except SafetensorError as error:
        raise kind.damaged(path) from error
    return kind.parse(text, path)


def read(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, Tensor]]:
    header = read_header(path, kind)
    with safe_open(path, "pt") as file:
        # Copies, because Windows cannot replace a file that is still mapped.
        return header, {name: file.get_tensor(name).clone() for name in list(file.keys())}


def nest(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def unnest(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    start = f"{prefix}."
    return {name.removeprefix(start): v for name, v in values.items() if name.startswith(start)}
