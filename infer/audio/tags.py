"""Mark our results, and tell them from the user's files, which include results they edited."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from av.container import InputContainer

T = TypeVar("T")
CONVERTED_TAG = "Voice-converted with Voicewright"
VOCALS_TAG, BACKING_TAG = "Vocals separated with Voicewright", "Backing separated with Voicewright"
# What nobody means to train on or to convert, and what nobody means to separate.
NOT_SOURCES, ALL_TAGS = (CONVERTED_TAG, BACKING_TAG), (CONVERTED_TAG, BACKING_TAG, VOCALS_TAG)
# A checksum and a recipe, at the end of a tag. Earlier releases stated no recipe.
_STATED_CHECKSUM = re.compile(r"(?:^|\n)Voicewright ([0-9a-f]{8})(?: (\w+))?$")
# These describe the source's own encoding, and would be false of a result.
_OF_THE_ENCODING = re.compile(
    r"encoder|.*_brands?|minor_version|handler_name|vendor_id|itun(smpb|norm)|replaygain_.*|r128_.*"
    r"|duration|tlen|coding_history"
)


@dataclass(frozen=True)
class Mark:
    """A result says what it is in its comment, and in its seal what it was made from."""

    comment: str
    # A hash of the source, the voice and the settings.
    recipe: str

    def added_to(self, own: Mapping[str, str]) -> dict[str, str]:
        """Return the tags for a result of a source with those, before it is sealed."""
        tags = {
            name.lower(): value
            for name, value in _without_checksum(own).items()
            if not _OF_THE_ENCODING.fullmatch(name.lower())
        }
        lines = (line for line in tags.get("comment", "").splitlines() if line not in ALL_TAGS)
        return tags | {"comment": "\n".join([self.comment, *lines])}

    def with_checksum(self, tags: dict[str, str], name: str, written: Path) -> dict[str, str]:
        """Add a checksum of a file that was written with these tags, to the tag of that name."""
        stated = f"Voicewright {_looking_into(written, _checksum)} {self.recipe}"
        return tags | {name: "\n".join(filter(None, [tags.get(name), stated]))}

    def is_on(self, path: Path) -> bool:
        """Tell whether a file is this result, just as we wrote it. Editors keep tags."""

        def matches(container: InputContainer) -> bool:
            checksums = filter(None, map(_STATED_CHECKSUM.search, _tags(container).values()))
            return any(
                stated[2] == self.recipe and stated[1] == _checksum(container)
                for stated in checksums
            )

        return bool(_looking_into(path, matches))


def is_tagged(path: Path, tags: tuple[str, ...] = NOT_SOURCES) -> bool:
    stated = _looking_into(path, _tags) or {}
    return any(tag in value for value in stated.values() for tag in tags)


def _tags(container: InputContainer) -> dict[str, str]:
    return container.streams.audio[0].metadata | container.metadata


def _without_checksum(tags: Mapping[str, str]) -> dict[str, str]:
    return {name: rest for name, value in tags.items() if (rest := _STATED_CHECKSUM.sub("", value))}


def _checksum(container: InputContainer) -> str:
    checksum = zlib.crc32(ascii(sorted(_without_checksum(_tags(container)).items())).encode())
    for packet in container.demux():
        checksum = zlib.crc32(bytes(packet), checksum)
    return f"{checksum:08x}"


def _looking_into(path: Path, look: Callable[[InputContainer], T]) -> T | None:
    import av  # Late: most commands need no decoder.

    from infer.audio.container import open_container

    with (
        suppress(av.FFmpegError, ValueError, OSError, IndexError),
        path.open("rb") as file,
        open_container(file) as container,
    ):
        return look(container)
    return None
