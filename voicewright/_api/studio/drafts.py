"""Start, name and rename voices that may have no file yet."""

from itertools import count

from runtime.errors import VoicewrightError
from train.project.record import Project
from voicewright._api.locks import idle_project
from voicewright._api.studio.state import voice_names
from voicewright._api.traces import follow_rename
from voicewright._api.voices import rename_voice
from voicewright._api.workspace import Workspace, project_folder, tidy_name, voice_paths

UNTITLED = "Untitled"


def free_name(workspace: Workspace, wanted: str) -> str:
    taken = {name.casefold() for name in voice_names(workspace)}
    names = (tidy_name(wanted) + f" {number}" * (number > 1) for number in count(1))
    return next(name for name in names if name.casefold() not in taken)


def check_new_name(workspace: Workspace, name: str, own: str = "") -> None:
    project_folder(workspace, name)  # Refuses one that is empty or too long.
    others = {other.casefold() for other in voice_names(workspace) if other != own}
    if name.casefold() in others:
        raise VoicewrightError(f"There is already a voice named “{name}”; choose another name.")


def start_draft(workspace: Workspace, name: str) -> None:
    check_new_name(workspace, name)
    Project().save(project_folder(workspace, name))


def rename_any(workspace: Workspace, name: str, new_name: str) -> None:
    check_new_name(workspace, new_name, name)
    if name in voice_paths(workspace):
        rename_voice(workspace, name, new_name)
    else:
        idle_project(workspace, name).rename(project_folder(workspace, new_name))
        follow_rename(workspace, name, new_name)
