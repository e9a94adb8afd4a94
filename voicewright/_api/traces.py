"""Find what a voice leaves in the data folder outside its own file and project."""

from contextlib import suppress
from pathlib import Path

from infer.convert.task import STEM, stems_prefix
from runtime.errors import VoicewrightError
from runtime.files import tensor_file
from runtime.files.leftovers import remove
from voicewright._api.jobs import JOB, JOB_ID, Job
from voicewright._api.storage import stem_paths, tidy
from voicewright._api.workspace import (
    SELECTION,
    Workspace,
    export_folder,
    heard_folder,
    jobs_folder,
    selection_path,
    tidy_name,
    uploads_folder,
    voice_path,
)


def erase_traces(workspace: Workspace, name: str) -> None:
    """Delete them all. Results that the page lists are the user's own, and stay."""
    erase_copies_of_recordings(workspace, name)
    for path in (*_stems_of(workspace, name), export_folder(workspace)):
        remove(path)
    with suppress(VoicewrightError, OSError):
        if SELECTION.read_json(selection_path(workspace)).get("voice") == tidy_name(name):
            remove(selection_path(workspace))
    tidy(workspace)


def erase_copies_of_recordings(workspace: Workspace, name: str) -> None:
    """Delete what was uploaded for its jobs, the jobs that name the files, and what was played."""
    for path in files_given(workspace, name):
        if path.parent.parent == uploads_folder(workspace):
            remove(path.parent)
    for path in (*(job.folder for job in _jobs_of(workspace, name)), heard_folder(workspace)):
        remove(path)


def files_given(workspace: Workspace, name: str) -> list[Path]:
    """Return the recordings that its jobs were started with."""
    return [Path(path) for job in _jobs_of(workspace, name) for path in job.request().recordings]


def follow_rename(workspace: Workspace, name: str, new_name: str) -> None:
    """See that a later deletion under the new name finds everything."""
    for job in _jobs_of(workspace, name):
        path = job.folder / "request.json"
        JOB.write_json(path, JOB.read_json(path) | {"name": tidy_name(new_name)})
    for path in (*_stems_of(workspace, name), export_folder(workspace)):
        remove(path)


def _jobs_of(workspace: Workspace, name: str) -> list[Job]:
    found = []
    for folder in jobs_folder(workspace).glob("*"):
        with suppress(VoicewrightError, OSError):
            if JOB_ID.fullmatch(folder.name) and Job(folder).request().name == tidy_name(name):
                found.append(Job(folder))
    return found


def _stems_of(workspace: Workspace, name: str) -> list[Path]:
    def may_be_its(path: Path) -> bool:
        with suppress(VoicewrightError, OSError):  # Version 1 does not say whose a stem is.
            is_older = "median_pitch_hz" in tensor_file.read_header(path, STEM)
            return is_older or path.name.startswith(stems_prefix(voice_path(workspace, name)))
        return True

    return list(filter(may_be_its, stem_paths(workspace)))
