"""Name unfinished files so that those of a killed process can be told, and remove those."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path

import psutil

# A shared folder can hold the unfinished files of other computers, whose processes we cannot see.
_COMPUTER = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_PARTIAL = re.compile(r"\.([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{12}\.partial")
_ABANDONED_SECONDS = 6 * 3600


def partial_name() -> str:
    return f".{_COMPUTER}-{os.getpid()}-{secrets.token_hex(6)}.partial"


def remove_partials(folder: Path) -> None:
    """Remove what our killed writes left in a folder, and nothing else. It may be the user's."""
    with suppress(OSError):
        for path in list(folder.glob(".*.partial")):
            if has_ended(path.name, path):
                remove(path)


def has_ended(partial: str, path: Path) -> bool:
    """Tell whether the process is gone that took that `partial_name` for its work on a path."""
    if not (found := _PARTIAL.fullmatch(partial)):
        return False
    return not psutil.pid_exists(int(found[2])) if found[1] == _COMPUTER else is_abandoned(path)


def is_abandoned(path: Path) -> bool:
    return age_seconds(path) > _ABANDONED_SECONDS


def age_seconds(path: Path) -> float:
    """Return the time since the last change, or 0 if the path has gone."""
    with suppress(OSError):
        return time.time() - path.lstat().st_mtime
    return 0


def remove(path: Path) -> None:
    """Remove a file or a folder if that is possible now. Windows keeps one that is open."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def size_of(path: Path) -> int:
    """Return the size in bytes of a file or a folder, which may be changing meanwhile."""
    total = 0
    inside = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    for each in inside if path.is_dir() else [path]:
        with suppress(OSError):
            total += each.lstat().st_size
    return total
