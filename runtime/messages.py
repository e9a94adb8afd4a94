"""Define what users are told: messages, errors, and the progress of long work."""

import errno
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import PlainValidator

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

T = TypeVar("T")
_MIN_FRACTION_FOR_ESTIMATE, _REPORT_SECONDS = 0.05, 0.25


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

    def __init__(self, text: str, /, **values: object) -> None:
        super().__init__(Message(text, **values) if values else text)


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


class DamagedDownload(VoicewrightError):
    def __init__(self, path: Path, expected: str = "") -> None:
        other = f", or is not {expected}" if expected else ""
        super().__init__(f"“{path}” is damaged{other}. Delete it, and download or copy it again.")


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


def _as_text(stored: Any) -> str:
    match stored:
        case str():
            return stored
        case {"id": str(id), "values": dict(values)}:
            with suppress(KeyError, IndexError, AttributeError, TypeError):
                return Message(id, **{name: _as_text(each) for name, each in values.items()})
    raise ValueError("it should be text")


# Words for the user. As a field's type, it brings a `Message` whole through JSON.
Text = Annotated[str, PlainValidator(_as_text)]


class Stopped(Exception):
    """The user stopped work that has nothing to save."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """This says how far a job has come. `fraction` (0 to 1) and `seconds_left` cover one stage."""

    stage: Text
    fraction: float = 0.0
    seconds_left: float | None = None
    step: int | None = None
    heldout_error: float | None = None


@dataclass(frozen=True, kw_only=True)
class Monitor:
    """A monitor holds the callbacks by which long work reports, and asks whether to stop."""

    report: Callable[[Progress], None] = lambda progress: None
    notify: Notify = lambda sentence: None
    should_stop: Callable[[], bool] = lambda: False
    # Receives a part of the result that must not be lost if the rest fails.
    deliver: Callable[[Any], None] = lambda part: None

    def without_repeats(self) -> "Monitor":
        """Return a monitor that gives each notice once, even if a task is tried again."""
        said: set[str] = set()

        def notify(sentence: str) -> None:
            if sentence not in said:
                said.add(sentence)
                self.notify(sentence)

        return replace(self, notify=notify)

    def part(self, start: float, stop: float) -> "Monitor":
        """Return a monitor for work that fills that part of the progress bar."""

        def report(progress: Progress) -> None:
            self.report(replace(progress, fraction=start + (stop - start) * progress.fraction))

        return replace(self, report=report)

    def report_or_stop(self, progress: Progress) -> None:
        """Report from work that has nothing to save, and raise `Stopped` if told to stop."""
        self.report(progress)
        if self.should_stop():
            raise Stopped

    def reporter(self, stage: str) -> "Reporter":
        """Return a reporter that calls `report_or_stop`, with an estimate of the time left."""
        began = time.monotonic()

        def tick(fraction: float) -> None:
            known = fraction >= _MIN_FRACTION_FOR_ESTIMATE
            left = (time.monotonic() - began) * (1 / fraction - 1) if known else None
            self.report_or_stop(Progress(stage=stage, fraction=fraction, seconds_left=left))

        return Reporter(tick)


@dataclass(frozen=True)
class Reporter:
    """This takes the progress of one piece of work, from 0 to 1. A tick may raise `Stopped`."""

    tick: Callable[[float], None] = lambda fraction: None
    # It takes a problem with the file in hand, and a hint.
    warn: Callable[[str, str], None] = lambda problem, hint: None

    def part(self, start: float, stop: float) -> "Reporter":
        return replace(self, tick=lambda fraction: self.tick(start + (stop - start) * fraction))

    def about(self, name: str, notify: Notify) -> "Reporter":
        """Return a reporter whose warnings name that file."""
        return replace(self, warn=lambda problem, hint: notify(about(name, problem, hint)))

    def split(self, weights: Sequence[float]) -> list["Reporter"]:
        edges = list(accumulate(weights, initial=0.0))
        return [self.part(start / edges[-1], stop / edges[-1]) for start, stop in pairwise(edges)]

    def over(self, items: Sequence[T]) -> Iterator[T]:
        for index, item in enumerate(items):
            self.tick(index / len(items))
            yield item


UNREPORTED = Reporter()


def throttled(
    report: Callable[[Progress], None], seconds: float = _REPORT_SECONDS
) -> Callable[[Progress], None]:
    """Pass progress on when its stage changes, and otherwise only every so many seconds."""
    stage, reported_at = "", 0.0

    def pass_on(progress: Progress) -> None:
        nonlocal stage, reported_at
        if progress.stage != stage or time.monotonic() - reported_at > seconds:
            stage, reported_at = progress.stage, time.monotonic()
            report(progress)

    return pass_on


def on_interrupt(ask_to_stop: Callable[[], object]) -> None:
    """Let Ctrl+C and a request to end ask the work to stop, so that it can save first."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ask_to_stop())


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
