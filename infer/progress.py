"""How long work tells its caller what is happening, and learns that it should stop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from infer.errors import Notify


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Where one stage stands. `fraction` and `seconds_left` are of that stage alone."""

    stage: str
    fraction: float = 0.0
    seconds_left: float | None = None
    step: int | None = None
    heldout_error: float | None = None


@dataclass(frozen=True, kw_only=True)
class Monitor:
    report: Callable[[Progress], None] = lambda progress: None
    notify: Notify = lambda sentence: None
    should_stop: Callable[[], bool] = lambda: False
    # Receives a part of the result that must not be lost if the rest fails.
    deliver: Callable[[dict[str, Any]], None] = lambda data: None

    def without_repeats(self) -> "Monitor":
        """A stage that is tried again would say the same things again."""
        said: set[str] = set()

        def notify(sentence: str) -> None:
            if sentence not in said:
                said.add(sentence)
                self.notify(sentence)

        return replace(self, notify=notify)

    def report_or_stop(self, progress: Progress) -> None:
        """Report from a stage that has nothing to save, and leave it if told to stop."""
        self.report(progress)
        if self.should_stop():
            raise Stopped


class Stopped(Exception):
    """The user stopped the work before training began."""
