"""Let long work tell its caller what is happening, and learn when it should stop."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from runtime.messages import Notify
from runtime.validation import Text

T = TypeVar("T")
_MIN_FRACTION_FOR_ESTIMATE, _REPORT_SECONDS = 0.05, 0.25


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

    def part(self, start: float, stop: float) -> "Reporter":
        return Reporter(lambda fraction: self.tick(start + (stop - start) * fraction))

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
