"""State the shape of a Matroska file's picture, which PyAV has no way to tell FFmpeg.

The track is written with a padded name. That padding then makes room, so nothing else moves.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PADDING = " " * 48
# FFmpeg would otherwise store a checksum of what is changed here.
WRITER_OPTIONS = {"write_crc32": "0"}
_SEGMENT, _TRACKS, _ENTRY, _NAME, _VIDEO, _VOID, _WIDTH, _HEIGHT, _UNIT = map(
    bytes.fromhex, ("18538067", "1654ae6b", "ae", "536e", "e0", "ec", "54b0", "54ba", "54b2")
)


def set_display_sizes(path: Path, sizes: list[tuple[int, int]]) -> None:
    """Give each track with a padded name the next of these widths and heights."""
    with path.open("rb+") as file:
        _enter(file, _SEGMENT)
        length = _enter(file, _TRACKS)
        start, remaining = file.tell(), iter(sizes)
        tracks = bytearray(file.read(length))
        for kind, entry in _children(bytes(tracks)):
            if kind == _ENTRY and PADDING.encode() in entry:
                tracks = tracks.replace(entry, _with_size(entry, *next(remaining)))
        file.seek(start)
        file.write(tracks)


def _with_size(entry: bytes, width: int, height: int) -> bytes:
    def changed(kind: bytes, body: bytes) -> bytes:
        if kind == _NAME:
            body = body.removesuffix(PADDING.encode())
        if kind == _VIDEO:
            others = (each for each in _children(body) if each[0] not in (_WIDTH, _HEIGHT, _UNIT))
            stated = [*others, (_WIDTH, width.to_bytes(4)), (_HEIGHT, height.to_bytes(4))]
            body = b"".join(_element(*each) for each in stated)
        return _element(kind, body) if body else b""

    new = b"".join(changed(*each) for each in _children(entry))
    spare = len(entry) - len(new) - 3
    return new + _VOID + (1 << 14 | spare).to_bytes(2) + bytes(spare)


def _element(kind: bytes, body: bytes) -> bytes:
    width = (len(body) + 1).bit_length() // 7 + 1
    return kind + (1 << 7 * width | len(body)).to_bytes(width) + body


def _children(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    file = io.BytesIO(body)
    while file.tell() < len(body):
        kind, length = _head(file)
        yield kind, file.read(length)


def _enter(file: BinaryIO, wanted: bytes) -> int:
    """Go to the body of the next element of that kind, and return its length."""
    while (head := _head(file))[0] != wanted:
        file.seek(head[1], io.SEEK_CUR)
    return head[1]


def _head(file: BinaryIO) -> tuple[bytes, int]:
    """Read an element's kind and length. The leading zeros of each say how many bytes follow."""

    def number() -> bytes:
        first = file.read(1)
        return first + file.read(8 - first[0].bit_length())

    kind, length = number(), number()
    return kind, int.from_bytes(length) & (1 << 7 * len(length)) - 1
