"""Define the messages and the errors that users see, and put any other error into words."""

import errno
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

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


class Message(str):
    """This English text also holds its id and its values, so that the page can translate it.

    The id is the text with its placeholders. A value may be another message.
    """

    id: str
    values: dict[str, str]

    def __new__(cls, id: str, /, **values: object) -> Self:
        texts = {name: str(value) for name, value in values.items()}
        message = super().__new__(cls, id.format(**texts))
        message.id, message.values = id, texts
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, str]]:
        return (self.id,), self.values

    def __str__(self) -> str:
        return self  # So `str(error)` is still the message that was raised.


def sentences(*parts: object) -> Message:
    """Join texts with spaces. Each is translated by itself."""
    values = {f"part{index}": part for index, part in enumerate(filter(None, parts))}
    return Message(" ".join(f"{{{name}}}" for name in values), **values)


def about(name: str, problem: str, hint: str) -> Message:
    """Say what is wrong with a file, and what to do. `problem` continues from its name."""
    return Message("“{name}” {problem}. {hint}.", name=name, problem=problem, hint=hint)


def skipped(reason: object) -> Message:
    return Message("Skipped: {reason}", reason=reason)


class VoicewrightError(Exception):
    """Voicewright raises this with a message that says what went wrong and what to do about it."""


@dataclass(frozen=True)
class Flaw:
    """A flaw is something wrong with one file. `cause` is for programs; the rest is for people."""

    name: str
    cause: str
    problem: str
    hint: str

    def __str__(self) -> str:
        return about(self.name, self.problem, self.hint)


class UnusableAudio(VoicewrightError):
    """One file cannot be used; the others in a batch still can."""

    def __init__(self, name: str, cause: str, problem: str, hint: str) -> None:
        self.flaw = Flaw(name, cause, problem, hint)
        super().__init__(str(self.flaw))


class WriteError(VoicewrightError, OSError):
    """A file cannot be written. It is also the OSError that caused it."""

    def __init__(self, path: Path, error: OSError) -> None:
        cause, hint = _WRITE_ERRORS.get(error.errno, (None, _OTHER_FOLDER))
        cause = cause or f"the system refused ({error.strerror})"
        super().__init__(f"“{path}” cannot be written, because {cause}. {hint}.")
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
        return Message("Memory ran out. Close other programs and try again.")
    first_line = f"{type(error).__name__}: {error}".partition("\n")[0]
    return f"Something unexpected went wrong ({first_line}). {where_to_look}"


def place_of(error: BaseException) -> str:
    """Return the file name and line at which the error was raised, for a bug report."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(frame.filename).name}, line {frame.lineno}"
