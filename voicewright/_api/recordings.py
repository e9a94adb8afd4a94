"""Check a set of recordings, and list, add and remove those of a voice."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Unpack

from infer.audio.sources import find_sources
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import remove
from runtime.hardware.plan import Plan
from runtime.messages import Message, Monitor, Stopped, VoicewrightError
from runtime.validation import check_value
from train.dataset.report import DatasetReport
from train.options import Cleaning, TrainOptions
from train.project import record, versions
from train.project.history import History
from train.project.record import Project, Recording
from voicewright._api.jobs import changing
from voicewright._api.people import settle
from voicewright._api.storage import erase_copies_of_recordings
from voicewright._api.workspace import (
    Callbacks,
    PathLike,
    Paths,
    Workspace,
    as_paths,
    monitor_of,
    tidy_name,
)


@dataclass(frozen=True, kw_only=True)
class RecordingInfo:
    """This describes one of a voice's recordings. `id` comes from its content, not its name.

    source: the path that it came from, or "" if that is not known.
    seconds: its length once long pauses, music and other people are dropped.
    flaws: a sentence for each thing that is wrong with it.
    in_voice: it was among the recordings that the voice's weights were trained on.
    held_out: all of it is held out to score the checkpoints, so they do not learn from it.
    """

    id: str
    name: str
    source: str
    seconds: float
    flaws: tuple[str, ...]
    in_voice: bool
    held_out: bool = False


def list_recordings(
    workspace: Workspace, name: str, *, removed: bool = False
) -> list[RecordingInfo]:
    """List a voice's recordings, or with `removed` those that are kept only for `restore_voice`."""
    project = Project.load(folder := workspace.existing_project(name))
    current = {each.content for each in project.recordings}
    past = (
        each for each in versions.held_recordings(folder).values() if each.content not in current
    )
    return _infos(past if removed else project.recordings, project, folder)


def add_recordings(
    workspace: Workspace,
    name: str,
    recordings: Paths,
    options: TrainOptions | None = None,
    **callbacks: Unpack[Callbacks],
) -> list[RecordingInfo]:
    """Add recordings to a voice, or to a new name, for its next training. Return the new ones.

    Of the options, only those for slicing, cleaning, separating and people count. Nothing but a
    separator is downloaded.
    """
    monitor, is_new = monitor_of(**callbacks), tidy_name(name) not in workspace.voice_names()
    added = add_files(workspace, name, recordings, options, monitor)
    if (project := Project.load(folder := workspace.project_folder(name))).is_undecided:
        monitor.notify(project.question(folder))
    if is_new:
        monitor.notify(f"“{name}” is a new voice. Train it once it has its recordings.")
    return added


def add_files(
    workspace: Workspace, name: str, paths: Paths, options: TrainOptions | None, monitor: Monitor
) -> list[RecordingInfo]:
    if not (files := find_sources(as_paths(paths), monitor.notify)):
        raise VoicewrightError("There are no files to add. Choose a folder of recordings.")
    is_new = tidy_name(name) not in workspace.voice_names()
    by_case = {each.casefold(): each for each in workspace.voice_names()}
    if is_new and (twin := by_case.get(tidy_name(name).casefold())):
        raise VoicewrightError(
            f"There is a voice named “{twin}”. Type that, or quite another name."
        )
    with changing(workspace, name):
        if record.is_imported(workspace.project_paths(name)):
            raise VoicewrightError(
                f"“{name}” was not trained here, so it cannot take recordings. Choose a new name."
            )
        return add_to_project(workspace, name, files, options or TrainOptions(), monitor)


def add_to_project(
    workspace: Workspace, name: str, files: list[Path], options: TrainOptions, monitor: Monitor
) -> list[RecordingInfo]:
    """Add files to a project that is locked, and return the new recordings."""
    folder = workspace.project_folder(name)
    earlier, project = _gather(workspace, folder, files, options, monitor)
    known = {each.whole.digest for each in earlier.recordings}
    if not (new := [each for each in project.recordings if each.whole.digest not in known]):
        monitor.notify(
            Message("Nothing is added, because “{name}” has those recordings already.", name=name)
        )
    return _infos(new, project, folder)


def separate_recordings(
    workspace: Workspace,
    name: str,
    *,
    separator: PathLike = TrainOptions.separator,
    **callbacks: Unpack[Callbacks],
) -> list[RecordingInfo]:
    """Take the music out of those of a voice's recordings that have some, and return those."""
    options = TrainOptions(separate=True, separator=str(separator))
    workspace.existing_project(name)
    with changing(workspace, name) as folder:
        earlier, project = _gather(workspace, folder, [], options, monitor_of(**callbacks))
    known = {each.whole.digest for each in earlier.recordings}
    return _infos([r for r in project.recordings if r.whole.digest not in known], project, folder)


def _gather(
    workspace: Workspace, folder: Path, files: list[Path], options: TrainOptions, monitor: Monitor
) -> tuple[Project, Project]:
    """Bring files into a locked project, and return it as it was before and as it is now."""
    from train.dataset.intake import gather_recordings  # Late: slow to import.

    earlier, store = Project.load(folder), workspace.weights(monitor)
    with spooling_in(folder):
        project = gather_recordings(
            files, replace(options, add=True), earlier, folder, store, Plan()
        )
    named = (replace(r, source=_own_part(folder, r.source)) for r in project.recordings)
    (project := replace(project, recordings=tuple(named))).save(folder)
    versions.tidy_project(folder)
    return earlier, project


def remove_recording(
    workspace: Workspace, name: str, recording: str, *, now: bool = False
) -> RecordingInfo:
    """Take a recording from a voice, by its id, or by a name or path that only it has.

    Its audio is deleted once no kept version needs it, unless it may be the only copy. `now`
    deletes it at once, from those too. The voice itself changes only when it is trained again.
    """
    workspace.existing_project(name)
    with changing(workspace, name) as folder:
        project, chosen = Project.load(folder), check_removable(workspace, name, recording, now)
        others = tuple(each for each in project.recordings if each.content != chosen.content)
        if chosen.is_only_copy and not now and chosen not in project.trained_on:
            versions.keep_recordings(folder, versions.REMOVED, project.recordings, others)
        replace(project, recordings=others).save(folder)
        record.drop_stale_draft(workspace.project_paths(name))
        remove(record.people_folder(folder))
        if now:
            versions.erase_recordings(workspace.project_paths(name), [chosen.content])
            erase_copies_of_recordings(workspace, name)
            remove(record.intake_path(folder))
        versions.tidy_project(folder)
    return _infos([chosen], project, folder)[0]


def set_aside(workspace: Workspace, name: str, recording: str) -> RecordingInfo:
    """Remove a recording, and keep its audio in any case, so that it can be put back."""
    with changing(workspace, name) as folder:
        project, chosen = Project.load(folder), check_removable(workspace, name, recording, False)
        others = (each for each in project.recordings if each.content != chosen.content)
        versions.set_recordings(folder, others, keeps_list=False)
        record.drop_stale_draft(workspace.project_paths(name))
    return _infos([chosen], project, folder)[0]


def put_back_recording(workspace: Workspace, name: str, recording: str) -> RecordingInfo:
    """List a removed recording again, by its id, or by a name or path that only it has."""
    workspace.existing_project(name)
    with changing(workspace, name) as folder:
        project, held = Project.load(folder), [*versions.held_recordings(folder).values()]
        removed = [each for each in held if each.digest not in project.digests]
        chosen = _only_one(check_value("recording", str, recording), name, removed, held)
        if chosen in removed:
            versions.set_recordings(folder, (*project.recordings, chosen), keeps_list=False)
    return _infos([chosen], project, folder)[0]


def review_recordings(workspace: Workspace, name: str, should_stop: Callable[[], bool]) -> None:
    """Look for other people, and for noise and music, which `list_recordings` then has as flaws."""
    from train.dataset.check import review  # Late: the audio packages are slow to import.

    folder = workspace.existing_project(name)
    with suppress(Stopped), changing(workspace, name):
        settle(workspace, name, Monitor(should_stop=should_stop))
    review(folder, should_stop)


def check_removable(workspace: Workspace, name: str, recording: str, now: bool) -> Recording:
    """Return the recording that `remove_recording` would take, or raise as it would."""
    folder = workspace.existing_project(name)
    past = [*versions.held_recordings(folder).values()] if now else []
    typed = check_value("recording", str, recording)
    return _only_one(typed, name, Project.load(folder).recordings, past)


def _own_part(folder: Path, source: str) -> str:
    """Return a path without the folders in which the page holds an upload."""
    path, held_in = PurePath(source), folder / "waiting"
    is_upload = path.is_relative_to(held_in)
    return str(PurePath(*path.relative_to(held_in).parts[2:])) if is_upload else source


def _only_one(typed: str, name: str, *lists: Sequence[Recording]) -> Recording:
    found = next(filter(None, (record.meant(typed, each) for each in lists)), [])
    if not found:
        raise VoicewrightError(
            f"“{name}” has no recording “{typed}”. List its recordings, and give one's id."
        )
    if found[1:]:
        choices = ", ".join(f"{each.id} ({each.source or each.name})" for each in found[:10])
        raise VoicewrightError(f"“{typed}” fits several recordings. Give one's id: {choices}.")
    return found[0]


def _infos(recordings: Iterable[Recording], project: Project, folder: Path) -> list[RecordingInfo]:
    history, verdicts = History.load_or_new(folder), record.load_verdicts(folder)
    trained, run = history.seen_at(history.kept_step, project), history.run_of(history.kept_step)
    held_out = run.held_out if run else ()
    return [
        RecordingInfo(
            id=each.id,
            name=each.name,
            source=each.source,
            seconds=each.seconds,
            flaws=(*each.flaws, *verdicts.get(each.digest, ())),
            in_voice=each.digest in trained or each.digest in held_out,
            held_out=each.digest in held_out,
        )
        for each in recordings
    ]


def check(
    workspace: Workspace,
    recordings: Paths,
    options: TrainOptions | None = None,
    **callbacks: Unpack[Callbacks],
) -> DatasetReport:
    """Report what in the recordings will hurt a voice. Nothing is changed or downloaded."""
    monitor = monitor_of(**callbacks)
    if not (files := find_sources(as_paths(recordings), monitor.notify, sidecars=True)):
        raise VoicewrightError("There are no files to check. Choose a folder of recordings.")
    from train.dataset.check import inspect  # Late: the audio packages take seconds to import.

    cleaning = (options or TrainOptions()).cleaning_after(Cleaning())
    return inspect(files, workspace.results, cleaning, monitor)
