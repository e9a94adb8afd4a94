"""Choose names for the files that we write among the user's own, so that none of theirs is lost."""

import os
import stat
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from runtime.errors import Notify
from runtime.files.leftovers import remove_partials
from runtime.files.storage import atomic_path, write_together

_LONGEST_NAME_BYTES = 255
_exporting = threading.Lock()


def write_result(
    wanted: Path,
    write: Callable[[Path], object],
    is_repeated: Callable[[Path, Path], bool],
    taken: Collection[str],
    notify: Notify,
) -> Path:
    """Have a file written, give it the first open one of "a.wav", "a (2).wav"..., and return that.

    A name is open if it is free, or if `is_repeated(old, new)` says that the new file only repeats
    the one that has it. `taken` holds the identities of files that must stay even then.
    """
    paths = (with_number(wanted, number) for number in count(1))
    path, is_new = next(paths), True

    def settle(new: Path) -> Path:
        nonlocal path, is_new
        while identity(path) in taken or not (
            (is_new := _claim(path)) or (_may_be_ours(path) and is_repeated(path, new))
        ):
            path = next(paths)
        return path

    with atomic_path(path, settle) as temporary:
        write(temporary)
    if path != wanted:
        why = "is taken" if fit_name(wanted.stem, wanted.suffix) == wanted.name else "is too long"
        notify(f"The name “{wanted.name}” {why}, so the new file is saved as “{path.name}”.")
    if not is_new:
        notify(f"“{path.name}” was an earlier conversion, and is replaced.")
    return path


def write_beside(contents_for: Callable[[int], Mapping[Path, bytes]], notify: Notify) -> list[Path]:
    """Write a set of files under the first number, from 1, that replaces no different file."""
    with _exporting:
        number = next(n for n in count(1) if all(map(_is_free_or_same, contents_for(n).items())))
        contents = contents_for(number)
        wanted, path = next(iter(contents_for(1))), next(iter(contents))
        remove_partials(path.parent)
        write_together({each: data for each, data in contents.items() if not os.path.lexists(each)})
    if number > 1:
        notify(f"The name “{wanted.name}” is taken, so the new file is saved as “{path.name}”.")
    return list(contents)


def with_number(path: Path, number: int) -> Path:
    return path.with_name(fit_name(path.stem, f" ({number})" * (number > 1) + path.suffix))


def fit_name(stem: str, ending: str) -> str:
    """Join the two, with the stem cut short if the name would be too long for a disk."""
    stem = stem[:_LONGEST_NAME_BYTES]
    while len(f"{stem}{ending}".encode(errors="replace")) > _LONGEST_NAME_BYTES and stem:
        stem = stem[:-1]
    return f"{stem}{ending}"


def identity(path: Path) -> str:
    """Return what two paths share if they name one file. Windows and macOS ignore letter case."""
    return os.path.realpath(path).casefold()


def _claim(path: Path) -> bool:
    """Take a free name in one step, so that no other thread or program can take it too."""
    with suppress(FileExistsError):
        if not os.path.lexists(path):
            path.touch(exist_ok=False)
            return True
    return False


def _may_be_ours(path: Path) -> bool:
    # We make no links and protect no files, so either is the user's doing.
    mode = path.lstat().st_mode
    return stat.S_ISREG(mode) and bool(mode & stat.S_IWUSR)


def _is_free_or_same(item: tuple[Path, bytes]) -> bool:
    path, content = item
    try:
        is_alike = path.is_file() and path.stat().st_size == len(content)
        return path.read_bytes() == content if is_alike else not os.path.lexists(path)
    except OSError:
        return not os.path.lexists(path)
