"""Find the files that people give, and name ours among them so that none of theirs is lost."""

import os
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from runtime.files.storage import atomic_path, remove_partials, write_together
from runtime.messages import Notify, VoicewrightError

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}

_LONGEST_NAME_BYTES = 255
_exporting = threading.Lock()


def pasted_path(text: str | os.PathLike[str]) -> Path:
    """Return the path, without the quotes or file:// that copying adds unless it exists as is."""
    bare = os.fspath(text).strip().strip("\"'\u202a")
    if bare.startswith("file://"):
        bare = url2pathname(urlsplit(bare).path)
    given, tidied = Path(text).expanduser(), Path(bare).expanduser()
    return tidied if bare and not os.path.lexists(given) and os.path.lexists(tidied) else given


def find_files(paths: Iterable[Path], sidecars: bool = False) -> list[Path]:
    """Return each file once, searching folders in depth and skipping hidden system files.

    `sidecars` keeps the "._" files of macOS, which people take for recordings.
    """
    found: dict[str, Path] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise VoicewrightError(f"“{path}” does not exist. Check the spelling of the path.")
        for file in _files_under(path, sidecars) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def absolute(path: Path) -> Path:
    """Return the path in full and without "..". Links stay, as the user sees them in the tree."""
    return Path(os.path.normpath(path.absolute()))


def common_folder(paths: Iterable[Path]) -> Path | None:
    """Return the deepest folder that is or holds every path, unless they lie on several drives."""
    folders = [absolute(path if os.path.isdir(path) else path.parent) for path in paths]
    try:
        return Path(os.path.commonpath(folders))
    except ValueError:
        return None


def _files_under(folder: Path, sidecars: bool) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(filter(is_visible, folders))
        wanted = (n for n in names if is_visible(n) or (sidecars and n.startswith("._")))
        files += [Path(parent, name) for name in sorted(wanted)]
    # A dead link stays, to be reported as unreadable. A pipe would never end.
    return [file for file in files if os.path.isfile(file) or not os.path.exists(file)]


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_FILES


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
    ending = f" ({number}){path.suffix}" if number > 1 else path.suffix
    return path.with_name(fit_name(path.stem, ending))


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
