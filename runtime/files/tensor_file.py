"""Store tensors with a versioned JSON header in one safetensors file. Nothing is pickled.

The header has a checksum, since after a power cut a file can have its full length and zeros inside.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from runtime.files.lazy_array import LazyArray, blocks, stored
from runtime.files.storage import Format, atomic_path

if TYPE_CHECKING:
    from torch import Tensor


HEADER_KEY, _CHECKSUM = "voicewright", "crc32"
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I8": "|i1"}
T = TypeVar("T")


def write(path: Path, kind: Format, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    write_arrays(
        path, kind, header, {name: t.detach().cpu().numpy() for name, t in tensors.items()}
    )


def read_header(path: Path, kind: Format) -> dict[str, Any]:
    return _header_and_checksum(path, kind)[0]


def stated_checksum(path: Path, kind: Format) -> int | None:
    return _header_and_checksum(path, kind)[1]


def read(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, Tensor]]:
    header, checksum = _header_and_checksum(path, kind)
    with safe_open(path, "pt") as file:
        # Copies, because Windows cannot replace a file that is still mapped.
        tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
    if checksum not in (None, _checksum({name: _bytes_of(t) for name, t in tensors.items()})):
        raise kind.damaged(path)
    return header, tensors


def write_arrays(
    path: Path, kind: Format, header: dict[str, Any], arrays: Mapping[str, LazyArray]
) -> None:
    """Write the file block by block. The library would need all of it in memory."""
    header = header | {_CHECKSUM: _checksum(arrays)}
    table: dict[str, Any] = {"__metadata__": {HEADER_KEY: kind.stamp(header)}}
    codes, start = {dtype: code for code, dtype in _TYPES.items()}, 0
    dtypes = {name: np.asarray(_flat(each)[:0]).dtype for name, each in arrays.items()}
    # The widest first, so that every array is aligned.
    names = sorted(arrays, key=lambda name: -dtypes[name].itemsize)
    for name in names:
        shape, dtype = arrays[name].shape, dtypes[name]
        stop = start + math.prod(shape) * dtype.itemsize
        table[name] = {"dtype": codes[dtype.str], "shape": shape, "data_offsets": [start, stop]}
        start = stop
    text = json.dumps(table).encode()
    text += b" " * (-len(text) % 8)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.writelines(block.tobytes() for block in blocks(_flat(arrays[name])))


def open_arrays(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, LazyArray]]:
    """Return the header, and rows that are read from the file only when they are sliced."""
    (header, checksum), opened = _header_and_checksum(path, kind), lambda: path.open("rb")
    with opened() as file:
        table = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    del table["__metadata__"]
    arrays = {
        name: stored(
            opened, start + each["data_offsets"][0], tuple(each["shape"]), _TYPES[each["dtype"]]
        )
        for name, each in table.items()
    }
    if checksum not in (None, _checksum(arrays)):
        raise kind.damaged(path)
    return header, arrays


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


def _flat(array: LazyArray) -> LazyArray:
    """Give a single number an axis, so that it can be sliced too."""
    return array if array.shape else np.reshape(cast(Any, array), 1)


def _checksum(arrays: Mapping[str, LazyArray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        for block in blocks(_flat(arrays[name])):
            checksum = zlib.crc32(block.tobytes(), checksum)
    return checksum


def _bytes_of(tensor: Tensor) -> NDArray[np.uint8]:
    import torch  # Late, so that reading a header needs no torch.

    return tensor.reshape(-1).view(torch.uint8).numpy() if tensor.numel() else np.zeros(0, np.uint8)
