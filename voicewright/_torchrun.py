"""The `train` command when torchrun starts it. torchrun supervises, so there is no job."""

import signal
import threading
from pathlib import Path

from infer.progress import Monitor
from train.cluster import train_as_rank
from train.options import TrainOptions
from voicewright._terminal import TerminalProgress
from voicewright._workspace import Workspace, places_for


def train_under_torchrun(
    workspace: Workspace,
    paths: list[Path],
    name: str,
    options: TrainOptions,
    terminal: TerminalProgress,
) -> Path | None:
    """The voice's path, on the rank that wrote it."""
    stop, places = threading.Event(), places_for(workspace, name)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    monitor = Monitor(report=terminal.report, notify=terminal.notify, should_stop=stop.is_set)
    run = train_as_rank(paths, options, places, monitor)
    return places.voice if run else None
