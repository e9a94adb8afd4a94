"""Handle arrays that may be too long for memory, a slice of the first axis at a time.

Files are read and never mapped: mapped pages count as the program's memory, and on Windows they
keep the file from being replaced.
"""

import math
import tempfile
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from runtime.messages import naming_a_full_disk

MAX_HELD_BYTES = 16 << 20
BLOCK_VALUES = 1 << 20

_scratch: ContextVar[Path | None] = ContextVar("scratch", default=None)


class LazyArray(Protocol):
    """It is sliced without a step, and `[:]` reads all of it. Arrays and tensors qualify."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Any: ...


@dataclass(frozen=True)
class _Lazy:
    shape: tuple[int, ...]
    read: Callable[[int, int], NDArray[Any]]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> NDArray[Any]:
        start, stop, _ = span.indices(len(self))
        return self.read(start, max(start, stop))


@contextmanager
def spooling_in(folder: Path) -> Iterator[None]:
    """Keep long arrays on this folder's disk. The system's temporary folder may be in memory."""
    token = _scratch.set(folder)
    try:
        with naming_a_full_disk(folder):
            folder.mkdir(parents=True, exist_ok=True)
            yield
    finally:
        _scratch.reset(token)


class Spool:
    """This gathers parts in memory, or in a self-deleting temporary file once they are large."""

    def __init__(self) -> None:
        self._held: list[NDArray[Any]] = []
        self._file: IO[bytes] | None = None
        self._length = 0

    def append(self, part: NDArray[Any]) -> None:
        self._held.append(part)
        self._length += len(part)
        first = self._held[0]
        if self._file or self._length * _row_bytes(first.shape, first.dtype) > MAX_HELD_BYTES:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=_scratch.get())  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.writelines(np.ascontiguousarray(p, first.dtype).data for p in self._held)
            self._held = [first[:0].copy()]

    def array(self) -> LazyArray:
        if self._file is None:
            return np.concatenate(self._held)
        shape = (self._length, *self._held[0].shape[1:])
        return stored(lambda: nullcontext(self._file), 0, shape, self._held[0].dtype)


def concatenate(parts: Iterable[NDArray[Any]]) -> LazyArray:
    spool = Spool()
    for part in parts:
        spool.append(part)
    return spool.array()


def _row_bytes(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    return math.prod(shape[1:]) * np.dtype(dtype).itemsize


def stored(
    opened: Callable[[], AbstractContextManager[Any]],
    offset: int,
    shape: tuple[int, ...],
    dtype: DTypeLike,
) -> LazyArray:
    row_bytes = _row_bytes(shape, dtype)

    def read(start: int, stop: int) -> NDArray[Any]:
        with opened() as file:
            file.seek(offset + start * row_bytes)
            data = bytearray(file.read((stop - start) * row_bytes))
        return np.frombuffer(data, dtype).reshape(stop - start, *shape[1:])

    return _Lazy(shape, read)


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(length, start + size)) for start in range(0, length, size)]


def blocks(rows: LazyArray, size: int | None = None) -> Iterator[NDArray[Any]]:
    size = size or max(1, BLOCK_VALUES // math.prod(rows.shape[1:]))
    return (np.asarray(rows[span]) for span in spans(len(rows), size))


def peak_of(rows: LazyArray) -> float:
    """Return the largest absolute value, or NaN if any value is NaN."""
    return float(np.max([0, *(np.abs(block).max() for block in blocks(rows))]))


def rms_of(rows: LazyArray) -> float:
    total = sum(float(np.square(block).sum(dtype=np.float64)) for block in blocks(rows))
    return math.sqrt(total / max(1, math.prod(rows.shape)))


def map_blocks(rows: LazyArray, change: Callable[[NDArray[Any], int], NDArray[Any]]) -> LazyArray:
    """Apply `change(block, first_row)` to the rows as they are read. It must keep the length."""
    if isinstance(rows, np.ndarray):
        return change(rows, 0)
    shape = (len(rows), *change(rows[:1], 0).shape[1:])
    return _Lazy(shape, lambda start, stop: change(rows[start:stop], start))


def part_of(rows: LazyArray, start: int, stop: int) -> LazyArray:
    if not isinstance(rows, _Lazy):
        return rows[start:stop]
    shape = (max(0, min(stop, len(rows)) - start), *rows.shape[1:])
    return _Lazy(shape, lambda begin, end: rows[start + begin : start + end])


def joined(parts: Sequence[LazyArray]) -> LazyArray:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate([part[:] for part in parts])
    starts = list(accumulate(map(len, parts), initial=0))

    def read(start: int, stop: int) -> NDArray[Any]:
        first = bisect_right(starts, start, hi=len(parts)) - 1
        last = max(first, bisect_right(starts, stop - 1, hi=len(parts)) - 1)
        reached = range(first, last + 1)
        pieces = [parts[n][max(0, start - starts[n]) : stop - starts[n]] for n in reached]
        return np.concatenate(pieces)

    return _Lazy((starts[-1], *parts[0].shape[1:]), read)


def pad_or_trim(rows: LazyArray, length: int) -> LazyArray:
    """Cut the rows to that length, or pad them to it with zeros."""
    if len(rows) >= length:
        return part_of(rows, 0, length)
    empty, shape = rows[:0], (length - len(rows), *rows.shape[1:])
    zeros = _Lazy(shape, lambda start, stop: np.zeros((stop - start, *shape[1:]), empty.dtype))
    return joined([rows, zeros[:] if math.prod(shape) < BLOCK_VALUES else zeros])


def mirrored(samples: LazyArray, length: int) -> LazyArray:
    """Pad both ends with a reflection of that length."""
    before = np.pad(samples[: length + 1], (length, 0), mode="reflect")[:length]
    after = np.pad(samples[-length - 1 :], (0, length), mode="reflect")[-length:]
    return joined([before, samples, after])


def take(rows: LazyArray, indices: NDArray[np.integer]) -> NDArray[Any]:
    """Return the rows at these ascending indices."""
    size = max(1, BLOCK_VALUES // math.prod(rows.shape[1:]))
    groups = np.split(indices, np.flatnonzero(np.diff(indices // size)) + 1)
    pieces = [np.asarray(rows[group[0] : group[-1] + 1])[group - group[0]] for group in groups]
    return np.concatenate(pieces)
