"""Print results on standard output, and progress on standard error."""

import json
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar

from runtime.progress import Progress
from voicewright._api.jobs import JobStatus
from voicewright._wording import describe_progress

_LINE_SECONDS = 10


def print_json(result: Any) -> None:
    plain = [asdict(each) for each in result] if isinstance(result, list) else asdict(result)
    print(json.dumps(plain, indent=2, default=str))


def print_result(result: Any, lines: Iterable[str], as_json: bool) -> None:
    """Print a dataclass, or a list of them, as JSON or else as those lines."""
    if as_json:
        print_json(result)
    else:
        for line in lines:
            print(line)


def stderr_console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class TerminalProgress:
    """Shows progress as a live bar, or as plain lines when standard error is piped."""

    def __init__(self) -> None:
        self._console = stderr_console()
        self._bar = ProgressBar(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=1)
        self._notices_shown = 0
        self._stage_shown = ""
        self._next_line_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    @property
    def callbacks(self) -> dict[str, Any]:
        """Return the keywords with which an API call shows its notices, files and progress."""
        return {"notify": self.notify, "on_file": print, "on_progress": self.report}

    def show(self, status: JobStatus) -> None:
        for notice in status.notices[self._notices_shown :]:
            self.notify(notice)
        self._notices_shown = len(status.notices)
        if status.state in ("done", "stopped"):
            self._console.print(status.message)
        else:
            self.report(status.progress)

    def notify(self, sentence: str) -> None:
        self._console.print(sentence)

    def report(self, progress: Progress, line: str = "") -> None:
        line = line or describe_progress(progress)
        if self._console.is_terminal:
            self._bar.start()
            self._bar.update(self._task, completed=progress.fraction, description=line)
        elif progress.stage != self._stage_shown or time.monotonic() > self._next_line_at:
            self._console.print(line)
            self._stage_shown = progress.stage
            self._next_line_at = time.monotonic() + _LINE_SECONDS
