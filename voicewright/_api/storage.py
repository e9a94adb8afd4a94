"""Show what takes the room in a data folder, and delete what is old or has lost its voice.

The user may keep files of their own there, so only names that we give are ever deleted.
"""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from infer.convert.results import OF_SEVERAL, STEM, stems_prefix
from runtime.files import tensor_file
from runtime.files.storage import (
    age_seconds,
    has_ended,
    is_abandoned,
    remove,
    remove_partials,
    size_of,
)
from runtime.messages import VoicewrightError
from train.project.record import lock_project
from train.project.versions import unneeded_files
from voicewright._api.jobs import JOB, JOB_ID, Job
from voicewright._api.results import follow_voice
from voicewright._api.workspace import SELECTION, UNLISTED, Workspace, tidy_name

KEPT_DAYS, MAX_JOBS, MAX_STEM_BYTES = 7, 100, 5 * 10**9
_DAY_SECONDS, _HOUR_SECONDS = 24 * 3600, 3600
_RESULT, _UPLOAD = re.compile(r"[0-9a-f]{16}|demo"), re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_STEM = re.compile(r"[0-9a-f]{24}\.safetensors")
# Python's and safetensors' temporary names.
_SCRATCH = re.compile(r"\.tmp\w{6,8}")
_PARTS = {
    "slices": "recordings",
    "waiting": "recordings that are yet to join",
    "examples": "features",
    "checkpoints": "training state",
    "history": "checkpoints",
    "versions": "earlier versions",
}
_tidied_at: dict[Workspace, float] = {}


@dataclass(frozen=True, kw_only=True)
class StorageItem:
    """This is one thing that takes room. `voice` names the voice that it belongs to, if any."""

    voice: str | None
    kind: str
    bytes: int
    path: Path


def storage(workspace: Workspace) -> list[StorageItem]:
    """Tidy the data folder, and list what takes room in it and in the downloaded weights."""
    from infer.pretrained.store import downloads_folder  # Late: the hub's library is slow to load.

    tidy(workspace)
    places = [(name, "voice", path) for name, path in workspace.voice_paths().items()]
    for name, folder in workspace.project_folders().items():
        places += [(name, kind, folder / part) for part, kind in _PARTS.items()]
    shared = {
        "results of the page": workspace.results,
        "stems of songs": workspace.stems,
        "uploads": workspace.uploads,
        "jobs": workspace.jobs,
        "your own weights": workspace.models,
        "downloaded weights": downloads_folder(),
    }
    items = [
        StorageItem(voice=voice, kind=kind, bytes=size_of(path), path=path)
        for voice, kind, path in [*sorted(places), *((None, *item) for item in shared.items())]
    ]
    inside = sum(item.bytes for item in items if item.path.is_relative_to(workspace.root))
    rest = max(0, size_of(workspace.root) - inside)
    items.append(StorageItem(voice=None, kind="other files", bytes=rest, path=workspace.root))
    return [item for item in items if item.bytes]


def tidy(workspace: Workspace) -> None:
    """Delete old jobs, results, stems and uploads, what killed work left, and unused caches."""
    _tidied_at[workspace] = time.monotonic()
    root = workspace.root
    for path in [
        *_old_jobs(workspace),
        *filter(_is_old_result, _named(workspace.results, _RESULT)),
        *_old_stems(workspace),
    ]:
        remove(path)
    for path in _named(workspace.uploads, _UPLOAD):
        if _idle_seconds(path) > _DAY_SECONDS:
            remove(path)
    folders = [root / name for name in ("", "voices", "presets", "converted", "stems", "models")]
    for folder in [*folders, *_named(workspace.results, _RESULT)]:
        remove_partials(folder)
        for path in filter(is_abandoned, _named(folder, _SCRATCH)):
            remove(path)
    for folder in workspace.project_folders().values():
        with suppress(VoicewrightError, OSError):  # It is being trained, or will say what is wrong.
            _tidy_project(folder)


def tidy_now_and_then(workspace: Workspace) -> None:
    if workspace not in _tidied_at or time.monotonic() - _tidied_at[workspace] > _HOUR_SECONDS:
        tidy(workspace)


def stem_paths(workspace: Workspace) -> list[Path]:
    return _named(workspace.stems, _STEM)


def _tidy_project(folder: Path) -> None:
    def stale() -> list[Path]:
        # Newer ones may be what a stopped preparation has finished.
        return [path for path in unneeded_files(folder) if age_seconds(path) > _DAY_SECONDS]

    if stale() or any(folder.rglob(".*.partial")) or any(folder.rglob(".tmp*")):
        with lock_project(folder, wait_seconds=0):  # Locking removes the temporary files.
            for path in stale():
                remove(path)


def _old_jobs(workspace: Workspace) -> Iterator[Path]:
    for index, folder in enumerate(sorted(_named(workspace.jobs, JOB_ID), reverse=True)):
        is_old = index >= MAX_JOBS or _idle_seconds(folder) > KEPT_DAYS * _DAY_SECONDS
        with suppress(VoicewrightError):  # A newer Voicewright's job is its own to tidy.
            if is_old and not Job(folder).is_running():
                yield folder


def _is_old_result(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        return has_ended((folder / UNLISTED).read_text(), folder / UNLISTED)
    return _idle_seconds(folder) > KEPT_DAYS * _DAY_SECONDS


def _old_stems(workspace: Workspace) -> Iterator[Path]:
    ages = {path: age_seconds(path) for path in stem_paths(workspace)}
    total = 0
    for path in sorted(ages, key=ages.__getitem__):
        total += size_of(path)
        if ages[path] > _DAY_SECONDS * (KEPT_DAYS if total <= MAX_STEM_BYTES else 1):
            yield path


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return [path for path in folder.glob("*") if pattern.fullmatch(path.name)]


def _idle_seconds(folder: Path) -> float:
    """Return the time since anything in the folder has changed."""
    return min(map(age_seconds, [*folder.glob("*")] or [folder]))


def erase_traces(workspace: Workspace, name: str) -> None:
    """Delete what a voice leaves outside its project. Listed results are the user's, and stay."""
    erase_copies_of_recordings(workspace, name)
    follow_voice(workspace, name, None)
    for path in (*_stems_of(workspace, name), workspace.export):
        remove(path)
    with suppress(VoicewrightError, OSError):
        if SELECTION.read_json(workspace.selection).get("voice") == tidy_name(name):
            remove(workspace.selection)
    tidy(workspace)


def erase_copies_of_recordings(workspace: Workspace, name: str) -> None:
    """Delete what was uploaded for its jobs, the jobs that name the files, and what was played."""
    for path in files_given(workspace, name):
        if path.parent.parent == workspace.uploads:
            remove(path.parent)
    for path in (*(job.folder for job in _jobs_of(workspace, name)), workspace.played):
        remove(path)


def files_given(workspace: Workspace, name: str) -> list[Path]:
    """Return the recordings that its jobs were started with."""
    return [Path(path) for job in _jobs_of(workspace, name) for path in job.request().recordings]


def follow_rename(workspace: Workspace, name: str, new_name: str) -> None:
    """See that a later deletion under the new name finds everything."""
    follow_voice(workspace, name, new_name)
    for job in _jobs_of(workspace, name):
        path = job.folder / "request.json"
        JOB.write_json(path, JOB.read_json(path) | {"name": tidy_name(new_name)})
    for path in (*_stems_of(workspace, name), workspace.export):
        remove(path)


def _jobs_of(workspace: Workspace, name: str) -> list[Job]:
    found = []
    for folder in workspace.jobs.glob("*"):
        with suppress(VoicewrightError, OSError):
            if JOB_ID.fullmatch(folder.name) and Job(folder).request().name == tidy_name(name):
                found.append(Job(folder))
    return found


def _stems_of(workspace: Workspace, name: str) -> list[Path]:
    def may_be_its(path: Path) -> bool:
        with suppress(VoicewrightError, OSError):  # Version 1 does not say whose a stem is.
            is_older = "median_pitch_hz" in tensor_file.read_header(path, STEM)
            own = stems_prefix(workspace.voice_path(name))
            return is_older or path.name.startswith((own, OF_SEVERAL))
        return True

    return list(filter(may_be_its, stem_paths(workspace)))
