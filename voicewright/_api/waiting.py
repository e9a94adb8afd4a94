"""Store recordings in a voice's project at once, and let them join it when it is free."""

import shutil
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from runtime.errors import VoicewrightError, WriteError
from runtime.files.leftovers import remove
from runtime.files.storage import DamagedFile, Format
from runtime.progress import Monitor
from train.options import TrainOptions
from train.project.record import lock_project, waiting_batches
from voicewright._api.recordings import RecordingInfo, add_to_project
from voicewright._api.workspace import Workspace, project_folder

WAITING = Format("waiting", 1, "Its recordings are cleaned as usual")
_OPTIONS = "waiting.json"


def store_waiting(workspace: Workspace, name: str, held: Path, options: TrainOptions) -> None:
    """Move a folder of held uploads into the project. That needs no lock."""
    WAITING.write_json(held / _OPTIONS, asdict(options))
    (waiting := project_folder(workspace, name) / "waiting").mkdir(exist_ok=True)
    shutil.move(held, waiting / str(time.time_ns()))


def waiting_files(workspace: Workspace, name: str) -> list[Path]:
    return [file for each in waiting_batches(project_folder(workspace, name)) for file in _in(each)]


def join_waiting(workspace: Workspace, name: str, monitor: Monitor) -> list[RecordingInfo]:
    """Add all that waits, and return what is new. After a fault of the disk, it waits on."""
    folder, added = project_folder(workspace, name), list[RecordingInfo]()
    if not waiting_batches(folder):
        return added
    with lock_project(folder):
        for batch in waiting_batches(folder):
            options = TrainOptions()
            with suppress(DamagedFile, FileNotFoundError):
                options = WAITING.load(TrainOptions, batch / _OPTIONS)
            try:
                added += add_to_project(workspace, name, _in(batch), options, monitor)
            except WriteError:
                raise
            except VoicewrightError as error:
                monitor.notify(str(error))
            remove(batch)
    return added


def _in(batch: Path) -> list[Path]:
    return sorted(batch.glob("source-*/*"), key=lambda file: (len(file.parent.name), file.parent))
