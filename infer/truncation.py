"""Tell whether a file ends before its own header says. Decoders pass over that in silence."""

import os
from typing import BinaryIO, Literal

# A recorder that cannot go back to its header leaves the length at one of these.
_UNSET_SIZES = range(0x7FFF0000, 0x100000000)
_MOST_MISSING_SECONDS, _MOST_MISSING_SHARE = 0.25, 0.02
_BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {
    b"RIFF": "little",
    b"RIFX": "big",
    b"FORM": "big",
}


def lacks_its_index(file: BinaryIO) -> bool:
    """Of a file that will not open: MP4 keeps its index at the end, and is lost without it."""
    file.seek(4)
    return file.read(4) == b"ftyp"


def is_cut_short(file: BinaryIO, stated_seconds: float | None, decoded_seconds: float) -> bool:
    file.seek(0)
    head = file.read(12)
    if order := _BYTE_ORDERS.get(head[:4]):
        stated = int.from_bytes(head[4:8], order)
        missing = stated + 8 - file.seek(0, os.SEEK_END)
        return stated not in _UNSET_SIZES and missing > 0.001 * stated + 64
    if stated_seconds is None or not _states_its_length(file, head):
        return False
    allowed = max(_MOST_MISSING_SECONDS, _MOST_MISSING_SHARE * stated_seconds)
    return stated_seconds - decoded_seconds > allowed


def _states_its_length(file: BinaryIO, head: bytes) -> bool:
    """For the other formats, the decoder only guesses a length from the bit rate."""
    if head.startswith((b"fLaC", b"RF64", b"\x1a\x45\xdf\xa3")) or head[4:8] == b"ftyp":
        return True
    tag_size = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
    file.seek(tag_size if head.startswith(b"ID3") else 0)
    first_frame = file.read(200)
    return any(mark in first_frame for mark in (b"Xing", b"Info", b"VBRI"))
