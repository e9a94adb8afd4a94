"""Make a draft of a voice, which can be used until it is trained."""

from typing import Unpack

from runtime.messages import Monitor, VoicewrightError
from runtime.processes import parent
from train.options import DRAFT_SECONDS, TrainOptions
from train.pipeline import DraftTask
from train.project import record
from train.project.record import ProjectPaths
from voicewright._api.jobs import changing
from voicewright._api.people import choose_person, settle
from voicewright._api.recordings import add_files
from voicewright._api.voices import VoiceInfo, voice_info
from voicewright._api.workspace import Callbacks, Paths, Workspace, as_paths, monitor_of, tidy_name


def draft(
    workspace: Workspace,
    recordings: Paths,
    name: str,
    *,
    person: int | str | None = None,
    **callbacks: Unpack[Callbacks],
) -> VoiceInfo:
    """Make a voice in seconds, from these recordings and any that the name has already.

    It converts, covers and streams as any voice does, and `train` then replaces it.
    `person` is as in `TrainOptions`.
    """
    monitor, options = monitor_of(**callbacks), TrainOptions(person=person)
    if as_paths(recordings):
        _refuse_if_trained(workspace.project_paths(name), name)
        add_files(workspace, name, recordings, options, monitor)
    elif person:
        choose_person(workspace, name, person, **callbacks)
    return draft_project(workspace, name, monitor)


def draft_project(workspace: Workspace, name: str, monitor: Monitor) -> VoiceInfo:
    paths = workspace.project_paths(name)
    with changing(workspace, name) as folder:
        _refuse_if_trained(paths, name)
        (project := settle(workspace, name, monitor)).refuse_if_unusable(folder)
        if (seconds := sum(r.seconds for r in project.recordings)) < DRAFT_SECONDS:
            raise VoicewrightError(
                f"“{name}” has {int(seconds)} seconds of usable sound, and a draft needs "
                f"{DRAFT_SECONDS}. Add more recordings of the voice."
            )
        parent.run_task(DraftTask(paths=paths), monitor)
    return voice_info(tidy_name(name), paths.voice)


def _refuse_if_trained(paths: ProjectPaths, name: str) -> None:
    if record.last_step(paths.project) or record.is_imported(paths):
        raise VoicewrightError(
            f"“{name}” has been trained, so a draft would be a step back. Choose a new name."
        )
