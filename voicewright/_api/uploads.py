"""Keep uploaded recordings until they can join their voice, and the remarks on them until read."""

import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from runtime.files.storage import DamagedFile, Format, remove
from runtime.messages import Message, Monitor, Text, VoicewrightError, WriteError
from train.options import Cleaning, TrainOptions
from train.project import record
from train.project.record import Project
from voicewright._api.recordings import RecordingInfo, add_to_project
from voicewright._api.workspace import Workspace

WAITING = Format("waiting", 2, "Its recordings are cleaned as usual")
INTAKE = Format("intake", 1, "Delete it")
_OPTIONS = "waiting.json"
_VOICE_FILES = (".pth", ".index", ".safetensors")
_IS_A_VOICE = Message("A finished voice's files go under Import a voice, in the list of voices.")


@dataclass(frozen=True, kw_only=True)
class Intake:
    """These are the unread remarks on uploads, and how many recordings have joined with them."""

    joined: int = 0
    remarks: tuple[Text, ...] = ()


def store_waiting(workspace: Workspace, name: str, held: Path, options: TrainOptions) -> None:
    """Move a folder of held uploads into the project. That needs no lock."""
    WAITING.write_json(held / _OPTIONS, asdict(options))
    (waiting := workspace.project_folder(name) / "waiting").mkdir(exist_ok=True)
    shutil.move(held, waiting / str(time.time_ns()))


def waiting_files(folder: Path) -> list[Path]:
    return [file for batch in record.waiting_batches(folder) for file in _in(batch)]


def discard_waiting(folder: Path) -> None:
    for batch in record.waiting_batches(folder):
        remove(batch)


def load_intake(folder: Path) -> Intake:
    with suppress(DamagedFile, FileNotFoundError):
        return INTAKE.load(Intake, record.intake_path(folder))
    return Intake()


def join_waiting(workspace: Workspace, name: str, monitor: Monitor) -> None:
    """Add all that waits. After a fault of the disk, it waits on."""
    if not record.waiting_batches(folder := workspace.project_folder(name)):
        return
    with record.lock_project(folder):
        for batch in record.waiting_batches(folder):
            added, said = _join(workspace, name, batch, monitor)
            in_rows, earlier = {flaw for each in added for flaw in each.flaws}, load_intake(folder)
            if remarks := (*earlier.remarks, *(each for each in said if each not in in_rows)):
                intake = Intake(joined=earlier.joined + len(added), remarks=remarks)
                INTAKE.write_json(record.intake_path(folder), asdict(intake))
            remove(batch)
            for sentence in said:
                monitor.notify(sentence)


def _join(
    workspace: Workspace, name: str, batch: Path, monitor: Monitor
) -> tuple[list[RecordingInfo], list[str]]:
    folder, files, options = workspace.project_folder(name), _in(batch), TrainOptions()
    with suppress(DamagedFile, FileNotFoundError):
        options = WAITING.load(TrainOptions, batch / _OPTIONS)
    # The page shows every cleaning option, so one that is not given is the usual one.
    replace(Project.load(folder), cleaning=options.cleaning_after(Cleaning())).save(folder)
    said: list[str] = [_IS_A_VOICE] * any(file.suffix.lower() in _VOICE_FILES for file in files)
    try:
        noting = replace(monitor, notify=said.append)
        return add_to_project(workspace, name, files, options, noting), said
    except WriteError:
        raise
    except VoicewrightError as error:
        return [], [*said, str(error)]


def _in(batch: Path) -> list[Path]:
    return sorted(batch.glob("source-*/*"), key=lambda file: (len(file.parent.name), file.parent))
