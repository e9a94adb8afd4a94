"""Define the errors that users see, and put any other error into words."""

import errno
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Receives a sentence that the user should read, though the work goes on.
Notify = Callable[[str], None]
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_OTHER_FOLDER = "Choose a folder that you can write to"
_WRITE_ERRORS: dict[int | None, tuple[str | None, str]] = {
    errno.ENOSPC: ("the disk is full", "Free some space and try again"),
    errno.EDQUOT: ("your share of the disk is full", "Free some space and try again"),
    errno.EFBIG: (
        "it is larger than this disk or account allows a file to be",
        "Choose another disk, or a smaller format such as MP3",
    ),
    errno.ENAMETOOLONG: ("its path is too long", "Choose a shorter name or folder"),
    errno.EEXIST: ("a file is in the way of its folder", "Choose another folder"),
    errno.ENOTDIR: ("a file is in the way of its folder", "Choose another folder"),
}


class VoicewrightError(Exception):
    """Voicewright raises this with a message that says what went wrong and what to do about it."""


@dataclass(frozen=True)
class Flaw:
    """A flaw is something wrong with one file. `cause` is for programs; the rest is for people."""

    name: str
    cause: str
    problem: str
    cure: str

    def __str__(self) -> str:
        return f"“{self.name}” {self.problem}. {self.cure}."


class UnusableAudio(VoicewrightError):
    """One file cannot be used; the others in a batch still can."""

    def __init__(self, name: str, cause: str, problem: str, cure: str) -> None:
        self.flaw = Flaw(name, cause, problem, cure)
        super().__init__(str(self.flaw))


class WriteError(VoicewrightError, OSError):
    """A file cannot be written. It is also the OSError that caused it."""

    def __init__(self, path: Path, error: OSError) -> None:
        cause, cure = _WRITE_ERRORS.get(error.errno, (None, _OTHER_FOLDER))
        cause = cause or f"the system refused ({error.strerror})"
        super().__init__(f"“{path}” cannot be written, because {cause}. {cure}.")
        self.errno = error.errno


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Turn a lack of room into a sentence. The block may read too, so other errors stay as is."""
    try:
        yield
    except OSError as error:
        if isinstance(error, WriteError) or error.errno not in (*DISK_FULL, errno.EFBIG):
            raise
        raise WriteError(folder, error) from error


def explain(error: Exception, where_to_look: str) -> str:
    """Return a sentence for any failure. An unforeseen one also gets `where_to_look`."""
    if isinstance(error, VoicewrightError):
        return str(error)
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return "The disk is full. Free some space and try again."
    if isinstance(error, OSError) and error.errno == errno.EFBIG:
        return "A file grew larger than this disk or account allows. Choose another disk."
    if isinstance(error, OSError) and error.filename:
        return (
            f"“{error.filename}” cannot be used ({error.strerror}). "
            "Choose a folder that you can write to."
        )
    if isinstance(error, MemoryError) or "out of memory" in str(error):
        return "Memory ran out. Close other programs and try again."
    first_line = f"{type(error).__name__}: {error}".partition("\n")[0]
    return f"Something unexpected went wrong ({first_line}). {where_to_look}"


def place_of(error: BaseException) -> str:
    """Return the file name and line at which the error was raised, for a bug report."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(frame.filename).name}, line {frame.lineno}"
