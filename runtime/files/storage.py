"""Write files atomically, clear away what killed writes left, and keep versioned JSON."""

import hashlib
import json
import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil
from filelock import FileLock, Timeout
from pydantic import ValidationError

from runtime import validation
from runtime.messages import Message, VoicewrightError, WriteError, naming_a_full_disk

# A shared folder can hold the unfinished files of other computers, whose processes we cannot see.
_COMPUTER = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_PARTIAL = re.compile(r"\.([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{12}\.partial")
_ABANDONED_SECONDS = 6 * 3600

T = TypeVar("T")
_RETRY_SECONDS = 0.05
MAX_SETTINGS_BYTES = 50 * 10**6


def partial_name() -> str:
    """Name an unfinished file so that it can be told when its process has been killed."""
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


class DamagedFile(VoicewrightError):
    """A stored file cannot be read back."""


@contextmanager
def atomic_path(path: Path, settle: Callable[[Path], Path] | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds.

    `settle` can look at the finished file, and choose another path for it.
    """
    temporary = path.with_name(partial_name())
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            target = settle(temporary) if settle else path
            retry_if_locked(lambda: temporary.replace(target))
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder that goes with the block, or after a kill at the next tidying."""
    folder = parent / partial_name()
    try:
        with writing(parent):
            folder.mkdir(parents=True)
        with naming_a_full_disk(parent):
            yield folder
    finally:
        remove(folder)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal into a sentence that names `path`."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(path, error) from error


def lock(path: Path, wait_seconds: float, refusal: str) -> AbstractContextManager[object]:
    """Take a lock that other processes respect, or raise that refusal."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path).acquire(timeout=wait_seconds)
    except Timeout as error:
        raise VoicewrightError(refusal) from error


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Write several files, so that none appears until all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(atomic_path(path)).write_bytes(content)


def copy_file(source: Path, target: Path) -> None:
    with atomic_path(target) as temporary:
        shutil.copyfile(source, temporary)


def read_settings(path: Path) -> bytes:
    """Return the bytes of a file of settings, after refusing one that is far too large for that."""
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise DamagedFile(
            f"“{path}” is over {MAX_SETTINGS_BYTES // 10**6} MB, far too large for settings. "
            "Check that it is the right file."
        )
    return path.read_bytes()


def read_text(path: Path) -> str:
    """Read UTF-8, or the UTF-16 that Notepad calls "Unicode". Anything else raises ValueError."""
    stored = path.read_bytes()
    return stored.decode(json.detect_encoding(stored))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def version_of(path: Path) -> tuple[int, ...]:
    """Return numbers that change whenever the file does, without reading it."""
    stat = path.stat()
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def retry_if_locked(action: Callable[[], T], seconds: float = 2) -> T:
    """Retry an action, because Windows refuses to read and replace a file at the same time."""
    for _ in range(round(seconds / _RETRY_SECONDS)):
        with suppress(PermissionError):
            return action()
        time.sleep(_RETRY_SECONDS)
    return action()


@dataclass(frozen=True)
class Format:
    """A format names a kind of stored file, and the newest version of it that this code knows."""

    kind: str
    version: int
    hint: str

    def stamp(self, fields: dict[str, Any]) -> str:
        stamped = {"format": f"voicewright-{self.kind}", "version": self.version, **fields}
        return validation.to_json(stamped, indent=1)

    def parse(self, text: str | bytes, path: Path) -> dict[str, Any]:
        """Check the stamp and return the other fields."""
        try:
            fields = dict(json.loads(text))
            kind, version = fields.pop("format"), int(fields.pop("version"))
        except json.JSONDecodeError as error:
            raise self.damaged(path, f": its JSON breaks at line {error.lineno}") from error
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise self.damaged(path) from error
        if kind != f"voicewright-{self.kind}":
            raise self.damaged(path)
        if version > self.version:
            raise VoicewrightError(
                "“{path}” was written by a newer Voicewright. Update Voicewright to open it.",
                path=path,
            )
        return fields

    def build(self, kind: type[T], fields: Any, path: Path) -> T:
        """Check the fields of the file at `path` against a dataclass, and return them as one."""
        try:
            return validation.parse(kind, fields)
        except ValidationError as error:
            raise self.damaged(path, f": {validation.first_problem(error)}") from error

    def load(self, kind: type[T], path: Path) -> T:
        return self.build(kind, self.read_json(path), path)

    def damaged(self, path: Path, cause: str = "") -> "DamagedFile":
        return DamagedFile(
            Message(
                "“{path}” is damaged or is not a Voicewright {kind}{cause}. {hint}.",
                path=path,
                kind=self.kind,
                cause=cause,
                hint=self.hint,
            )
        )

    def write_json(self, path: Path, fields: dict[str, Any]) -> None:
        with atomic_path(path) as temporary:
            temporary.write_text(self.stamp(fields), encoding="utf-8")

    def read_json(self, path: Path) -> dict[str, Any]:
        return self.parse(retry_if_locked(lambda: read_settings(path)), path)
