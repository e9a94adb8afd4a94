"""These commands manage a voice's recordings, and show what takes the room on the disk."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from runtime.errors import Notify, VoicewrightError
from runtime.files.inputs import find_files
from runtime.progress import Monitor, duration
from voicewright._api import storage as disk
from voicewright._api.jobs import Job
from voicewright._api.recordings import (
    add_recordings,
    check_removable,
    list_recordings,
    remove_recording,
)
from voicewright._api.voices import list_unfinished
from voicewright._api.waiting import join_waiting
from voicewright._api.workspace import Workspace, as_paths, tidy_name
from voicewright._cli.flags import AsJson
from voicewright._cli.terminal import TerminalProgress, print_result
from voicewright._wording import describe_removal, megabytes


def recordings(
    name: Annotated[str, Argument(help="The voice's name.")],
    add: Annotated[
        list[Path] | None, Option(help="Add this file, folder or zip. You can repeat this option.")
    ] = None,
    remove: Annotated[
        list[str] | None, Option(help="Remove the recording with this id, name or path.")
    ] = None,
    now: Annotated[
        bool, Option("--now", help="Delete its audio at once, from earlier versions too.")
    ] = False,
    removed: Annotated[
        bool, Option("--removed", help="List those that are kept only for earlier versions.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List a voice's recordings, after adding or removing any."""
    if now and not remove:
        raise VoicewrightError("--now needs a recording to delete. Give it with --remove.")
    workspace = Workspace()
    # Every argument is checked before anything changes.
    find_files(as_paths(add or ()))
    leaving = dict.fromkeys(check_removable(workspace, name, each, now).id for each in remove or ())
    with TerminalProgress() as terminal:
        if not Job.running(workspace, tidy_name(name)):
            join_waiting(workspace, name, Monitor(report=terminal.report, notify=terminal.notify))
        for recording_id in leaving:
            _remove(workspace, name, recording_id, now, terminal.notify)
        if add:
            add_recordings(
                workspace, name, add, notify=terminal.notify, on_progress=terminal.report
            )
    found = list_recordings(workspace, name, removed=removed)
    lines = [
        f"{each.id}  {duration(each.seconds):>12}  {each.source or each.name}"
        + "  (not trained on yet)" * (not each.in_voice and not removed)
        for each in found
    ]
    print_result(found, lines or ["There are none."], as_json)


def storage(as_json: AsJson = False) -> None:
    """Tidy the data folder, and show what takes the room."""
    workspace = Workspace()
    items = disk.storage(workspace)
    print_result(items, _storage_lines(workspace, items), as_json)


def _remove(workspace: Workspace, name: str, typed: str, now: bool, notify: Notify) -> None:
    gone = remove_recording(workspace, name, typed, now=now)
    is_held = gone.id in {each.id for each in list_recordings(workspace, name, removed=True)}
    cure = f" “--remove {gone.id} --now” deletes it at once." * is_held
    notify(describe_removal(gone, is_held) + cure)


def _storage_lines(workspace: Workspace, items: list[disk.StorageItem]) -> Iterator[str]:
    unfinished = {each.name for each in list_unfinished(workspace)}
    yield f"The data folder is “{workspace.root}”."
    for voice, group in groupby(items, lambda item: item.voice):
        parts = sorted(group, key=lambda item: -item.bytes)
        title = f"“{voice}”{' (unfinished)' * (voice in unfinished)}" if voice else "Shared"
        yield f"{megabytes(sum(item.bytes for item in parts)):>10}  {title}"
        yield from (f"{megabytes(item.bytes):>10}    {item.kind}" for item in parts)
    yield f"{megabytes(sum(item.bytes for item in items)):>10}  In all"
