"""Mark our results, and tell them from the user's files, which include results they edited."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

CONVERTED_TAG = "Voice-converted with Voicewright"
VOCALS_TAG, BACKING_TAG = "Vocals separated with Voicewright", "Backing separated with Voicewright"
# What nobody means to train on or to convert, and what nobody means to separate.
NOT_SOURCES, ALL_TAGS = (CONVERTED_TAG, BACKING_TAG), (CONVERTED_TAG, BACKING_TAG, VOCALS_TAG)
_SEAL = "Voicewright "
# Tags lie at the start of a file, or in M4A at its end.
_TAGGED_BYTES = 4096
# Results of earlier releases have no seal. They have no tags but these, which the encoder adds.
_PLAIN_TAGS = {"comment", "encoder", "language", "handler_name", "vendor_id"}
_PLAIN_TAGS |= {"major_brand", "minor_version", "compatible_brands"}


def is_tagged(path: Path, tags: tuple[str, ...] = NOT_SOURCES) -> bool:
    """Tell whether a file has one of these tags. This needs no decoder, so it is quick."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_TAGGED_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAGGED_BYTES))
        ends = head + file.read()
        # A zip's own bytes show the tags of its members.
        return not head.startswith(b"PK") and any(tag.encode() in ends for tag in tags)
    return False


def is_untouched_result(path: Path) -> bool:
    """Tell whether a file is just as we wrote it. Editors keep tags, so the tag cannot say that."""
    if not is_tagged(path, ALL_TAGS) or (found := _read(path)) is None:
        return False
    tags, seal = found
    if stated := [value for value in tags.values() if value.startswith(_SEAL)]:
        return stated == [seal]
    is_plain = tags.keys() <= _PLAIN_TAGS and tags.get("encoder", "").startswith("Lav")
    return is_plain and tags.get("comment") == CONVERTED_TAG


def seal_of(path: Path) -> str:
    """Return a checksum of the file's sound and other tags, to be stored as one more tag."""
    found = _read(path)
    assert found
    return found[1]


def _read(path: Path) -> tuple[dict[str, str], str] | None:
    import av  # Late: listing files needs no decoder.

    from infer.audio.headers import open_container

    with (
        suppress(av.FFmpegError, ValueError, OSError, IndexError),
        path.open("rb") as file,
        open_container(file) as container,
    ):
        tags = container.streams.audio[0].metadata | container.metadata
        others = sorted(item for item in tags.items() if not item[1].startswith(_SEAL))
        checksum = zlib.crc32(ascii(others).encode())
        for packet in container.demux():
            checksum = zlib.crc32(bytes(packet), checksum)
        return tags, f"{_SEAL}{checksum:08x}"
    return None
