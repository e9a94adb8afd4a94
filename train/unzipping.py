"""Go through the files that were given, and through those inside any zip among them."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from infer.archives import BadArchive, is_zip, unpack
from infer.errors import UnusableAudio

MOST_UNPACKED_BYTES = 40 * 10**9


def each_recording(
    files: Sequence[Path], scratch: Path
) -> Iterator[tuple[float, Path, Path | UnusableAudio]]:
    """How far along it is, the path to show, and the file to read, or why a zip gave none.

    A zip's files exist only until the next zip is reached.
    """
    for index, file in enumerate(files):
        if not is_zip(file):
            yield index / len(files), file, file
            continue
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tmp", dir=scratch) as folder:
            try:
                members = unpack(file, Path(folder), MOST_UNPACKED_BYTES)
            except BadArchive as error:
                refusal = UnusableAudio(
                    file.name, "bad-archive", error.problem, error.cure.capitalize()
                )
                yield index / len(files), file, refusal
                continue
            for place, (inner, unpacked) in enumerate(members.items()):
                yield (index + place / len(members)) / len(files), file / inner, unpacked
