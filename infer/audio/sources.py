"""Mark our results, and find the user's own recordings: in folders, in zips, and edited."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from runtime.files.archives import BadArchive, is_packed_by_us, is_zip, unpack
from runtime.files.storage import partial_name, remove
from runtime.files.user_files import find_files, identity
from runtime.messages import Notify, UnusableAudio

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

MAX_UNPACKED_BYTES = 40 * 10**9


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
    from infer.audio.container import NOT_AUDIO, opened  # Late: most commands need no decoder.

    # Tags need no search of a WAV's samples for DTS, which takes most of the time to open it.
    with suppress(*NOT_AUDIO, IndexError), opened(path, max_probe_packets="1") as container:
        return look(container)
    return None


def find_sources(
    paths: Sequence[Path],
    notify: Notify,
    out: Path | None = None,
    sidecars: bool = False,
    tags: tuple[str, ...] = NOT_SOURCES,
) -> list[Path]:
    """Return the files that the paths hold, without the results of earlier conversions.

    A result counts if the user clearly means it: by naming it, or by giving nothing but results.
    """

    def lies_in_out(file: Path) -> bool:
        return out is not None and Path(identity(file)).is_relative_to(identity(out))

    files, named = find_files(paths, sidecars), set(paths)
    suspects = [file for file in files if file not in named or lies_in_out(file)]
    results = {file for file in suspects if is_tagged(file, tags) or is_packed_by_us(file)}
    if len(results) == len(files):
        results = {file for file in results if file not in named and lies_in_out(file)}
    if results:
        notify(_skipped(sorted(results)))
    return [file for file in files if file not in results]


def each_recording(
    files: Sequence[Path], scratch: Path, notify: Notify = lambda sentence: None
) -> Iterator[tuple[float, float, Path, Path | UnusableAudio]]:
    """Yield the fractions done before and after, the path to show, and the file or its refusal.

    A zip's files exist only until the next zip is reached.
    """
    for index, file in enumerate(files):
        start, stop = index / len(files), (index + 1) / len(files)
        if not is_zip(file):
            yield start, stop, file, file
            continue
        folder = scratch / partial_name()
        try:
            members = unpack(file, folder, MAX_UNPACKED_BYTES)
            results = {inner for inner, unpacked in members.items() if is_tagged(unpacked)}
            if 0 < len(results) < len(members):
                notify(_skipped([file / inner for inner in sorted(results)]))
                members = {inner: path for inner, path in members.items() if inner not in results}
            share = (stop - start) / max(1, len(members))
            for place, (inner, unpacked) in enumerate(members.items()):
                yield start + place * share, start + (place + 1) * share, file / inner, unpacked
        except BadArchive as error:
            yield start, stop, file, error
        finally:
            remove(folder)


def _skipped(results: Sequence[Path]) -> str:
    more = f" and {len(results) - 1} more" if results[1:] else ""
    return (
        f"Skipped: “{results[0].name}”{more}, which Voicewright made. "
        "To use a result as a source, give that file by itself."
    )
