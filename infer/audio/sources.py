"""Find the recordings among what the user gave: in folders, in zips, and not our own results."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from infer.audio.tags import NOT_SOURCES, is_tagged
from runtime.files.archives import BadArchive, is_packed_by_us, is_zip, unpack
from runtime.files.leftovers import partial_name, remove
from runtime.files.user_files import find_files, identity
from runtime.messages import Notify, UnusableAudio

MAX_UNPACKED_BYTES = 40 * 10**9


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
            refusal = UnusableAudio(
                file.name, "bad-archive", error.problem, error.hint.capitalize()
            )
            yield start, stop, file, refusal
        finally:
            remove(folder)


def _skipped(results: Sequence[Path]) -> str:
    more = f" and {len(results) - 1} more" if results[1:] else ""
    return (
        f"Skipped: “{results[0].name}”{more}, which Voicewright made. "
        "To use a result as a source, give that file by itself."
    )
