"""How long work tells its caller what is happening, and learns that it should stop."""

from collections.abc import Callable
from dataclasses import dataclass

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

    def report_or_stop(self, progress: Progress) -> None:
        """Report from a stage that has nothing to save, and leave it if told to stop."""
        self.report(progress)
        if self.should_stop():
            raise Stopped


class Stopped(Exception):
    """The user stopped the work before training began."""
