"""Store tensors with a versioned JSON header in one safetensors file. Nothing is pickled.

The header has a checksum, since after a power cut a file can have its full length and zeros inside.
"""

from __future__ import annotations

import errno
import json
import math
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from runtime.files.rows import Rows, blocks, stored
from runtime.files.storage import Format, atomic_path

if TYPE_CHECKING:
    from torch import Tensor


HEADER_KEY, _CHECKSUM = "voicewright", "crc32"
_WINDOWS_DISK_FULL = 112
_ROW_TYPES = {"F32": "<f4", "F16": "<f2"}
T = TypeVar("T")


def write(path: Path, kind: Format, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    from safetensors.torch import save_file  # Late, so that reading a header needs no torch.

    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = header | {_CHECKSUM: _checksum(_bytes_of(packed))}
    with atomic_path(path) as temporary:
        temporary.touch()
        usual_mode = temporary.stat().st_mode  # The library would make the file private.
        try:
            save_file(packed, temporary, {HEADER_KEY: kind.stamp(header)})
            temporary.chmod(usual_mode)
        except SafetensorError as error:
            # It reports a full disk, and the like, only as text.
            found = re.search(r"os error (\d+)", str(error))
            number = int(found[1]) if found else errno.EIO
            number = errno.ENOSPC if number == _WINDOWS_DISK_FULL and os.name == "nt" else number
            raise OSError(number, os.strerror(number), str(path)) from error


def read_header(path: Path, kind: Format) -> dict[str, Any]:
    return _header_and_checksum(path, kind)[0]


def read(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, Tensor]]:
    header, checksum = _header_and_checksum(path, kind)
    with safe_open(path, "pt") as file:
        # Copies, because Windows cannot replace a file that is still mapped.
        tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
    if checksum not in (None, _checksum(_bytes_of(tensors))):
        raise kind.damaged(path)
    return header, tensors


def write_rows(path: Path, kind: Format, header: dict[str, Any], rows: Mapping[str, Rows]) -> None:
    """Write the same format as `write`, block by block. The library needs it all in memory."""
    header = header | {_CHECKSUM: _checksum(_blocks_of(rows))}
    table: dict[str, Any] = {"__metadata__": {HEADER_KEY: kind.stamp(header)}}
    codes, start = {dtype: code for code, dtype in _ROW_TYPES.items()}, 0
    dtypes = {name: np.asarray(each[:0]).dtype for name, each in rows.items()}
    # The widest first, so that every array is aligned.
    names = sorted(rows, key=lambda name: -dtypes[name].itemsize)
    for name in names:
        shape, dtype = rows[name].shape, dtypes[name]
        stop = start + math.prod(shape) * dtype.itemsize
        table[name] = {"dtype": codes[dtype.str], "shape": shape, "data_offsets": [start, stop]}
        start = stop
    text = json.dumps(table).encode()
    text += b" " * (-len(text) % 8)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.writelines(block.tobytes() for block in blocks(rows[name]))


def open_rows(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, Rows]]:
    """Return the header, and rows that are read from the file only when they are sliced."""
    (header, checksum), opened = _header_and_checksum(path, kind), lambda: path.open("rb")
    with opened() as file:
        table = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    del table["__metadata__"]
    rows = {
        name: stored(
            opened, start + each["data_offsets"][0], tuple(each["shape"]), _ROW_TYPES[each["dtype"]]
        )
        for name, each in table.items()
    }
    if checksum not in (None, _checksum(_blocks_of(rows))):
        raise kind.damaged(path)
    return header, rows


def nest(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def unnest(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    start = f"{prefix}."
    return {name.removeprefix(start): v for name, v in values.items() if name.startswith(start)}


def _header_and_checksum(path: Path, kind: Format) -> tuple[dict[str, Any], int | None]:
    """Files of earlier versions have no checksum."""
    try:
        with safe_open(path, "np") as file:
            text = (file.metadata() or {}).get(HEADER_KEY, "")
    except SafetensorError as error:
        raise kind.damaged(path) from error
    header = kind.parse(text, path)
    return header, header.pop(_CHECKSUM, None)


def _bytes_of(tensors: Mapping[str, Tensor]) -> Iterable[NDArray[Any]]:
    import torch  # Late, as in `write`.

    filled = (tensors[name] for name in sorted(tensors) if tensors[name].numel())
    return (each.reshape(-1).view(torch.uint8).numpy() for each in filled)


def _blocks_of(rows: Mapping[str, Rows]) -> Iterable[NDArray[Any]]:
    return (np.ascontiguousarray(block) for name in sorted(rows) for block in blocks(rows[name]))


def _checksum(pieces: Iterable[NDArray[Any]]) -> int:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece.data, checksum)
    return checksum
