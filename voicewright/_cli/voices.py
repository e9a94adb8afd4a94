"""These commands manage voices, their recordings, pretrained weights and the room they take."""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from rich.table import Table
from typer import Argument, Option, confirm

from infer.options import ImportOptions
from runtime.files.user_files import find_files, with_number, write_beside
from runtime.messages import Notify, VoicewrightError, duration
from train.options import TrainOptions
from voicewright._api import storage as disk
from voicewright._api import voices as library
from voicewright._api.cards import voice_card
from voicewright._api.hardware import pretrained_weights
from voicewright._api.history import list_versions, restore_voice, training_history
from voicewright._api.jobs import Job
from voicewright._api.people import choose_person
from voicewright._api.recordings import (
    add_recordings,
    check_removable,
    list_recordings,
    put_back_recording,
    remove_recording,
)
from voicewright._api.uploads import join_waiting
from voicewright._api.voices import list_unfinished
from voicewright._api.workspace import Workspace, as_paths, tidy_name
from voicewright._cli import terminal
from voicewright._cli.terminal import AsJson, TerminalProgress, print_result, stderr_console
from voicewright._wording import (
    card_lines,
    counted,
    describe_checkpoint,
    describe_person,
    describe_removal,
    describe_version,
    megabytes,
)

Name = Annotated[str, Argument(help="The voice's name.")]


def voices(as_json: AsJson = False) -> None:
    """List the voices, and the projects that are unfinished."""
    found = library.list_voices(Workspace(), notify=stderr_console().print)
    if as_json:
        terminal.print_json(found)
    elif not found:
        print("There are no voices yet. Try “voicewright demo”, or train one.")
    else:
        table = Table("Name", "Engine", "Sample rate", "Steps", box=None)
        for voice in found:
            engine = f"{voice.engine} (without CAM++)" if voice.lacks_campplus else voice.engine
            steps = "draft" if voice.is_draft else str(voice.steps)
            table.add_row(voice.name, engine, str(voice.sample_rate), steps)
        Console(markup=False, emoji=False).print(table)
    for each in library.list_unfinished(Workspace()):
        state = "is being trained" if each.training else "is unfinished: train it, or delete it"
        print(f"“{each.name}” {state}.", file=sys.stderr if as_json else sys.stdout)


def history(name: Name, as_json: AsJson = False) -> None:
    """List a voice's checkpoints, with their scores and samples."""
    found = training_history(Workspace(), name)
    lines = (f"{describe_checkpoint(each)}  {each.sample or ''}" for each in found)
    print_result(found, lines, as_json)


def versions(name: Name, as_json: AsJson = False) -> None:
    """List a voice's earlier versions, newest first."""
    found = list_versions(Workspace(), name)
    lines = [f"{each.number}: {describe_version(each)}" for each in found]
    print_result(found, lines or [f"“{name}” has no earlier version."], as_json)


def restore(
    name: Name,
    step: int | None = Option(None, help="Make this checkpoint the voice."),
    version: int | None = Option(None, help="Go back to this earlier version."),
) -> None:
    """Undo the last replacement of a voice. Restoring again undoes that."""
    voice = restore_voice(Workspace(), name, step=step, version=version)
    kept = [each.step for each in training_history(Workspace(), name) if each.kept]
    recordings = counted(len(list_recordings(Workspace(), name)), "recording")
    if voice is None:
        return stderr_console().print(f"“{name}” now has {recordings}, and is not trained yet.")
    stderr_console().print(
        f"“{voice.name}” now has the weights of step {kept[0] if kept else voice.steps}, and "
        f"{recordings}."
    )
    print(voice.path)


def rename(name: Name, new_name: Annotated[str, Argument(help="Its new name.")]) -> None:
    """Rename a voice."""
    print(library.rename_voice(Workspace(), name, new_name).path)


def delete(name: Name, yes: bool = Option(False, "--yes", help="Do not ask first.")) -> None:
    """Delete a voice, finished or not, with its checkpoints and earlier versions, for good."""
    if yes or confirm(f"Delete “{name}” with all its past, for good?", abort=True, err=True):
        library.delete_voice(Workspace(), name)


def blend(
    first: Name,
    second: Name,
    name: Annotated[str, Option(help="The name to give the blend.")],
    share: float = Option(
        0.5, help="The second voice's share, from 0 to 1.", **terminal.number(float)
    ),
) -> None:
    """Make a voice between two Compact voices, or two Full ones of the same kind."""
    print(library.blend_voices(Workspace(), first, second, name, share=share).path)


@terminal.with_flags(ImportOptions)
def import_voice(
    given: dict[str, Any],
    files: Annotated[list[Path], Argument(help="A .pth with its .index or config.json, or a zip.")],
    name: Annotated[str, Option(help="The name to give the voice.")],
) -> None:
    """Import a voice of RVC, Applio, so-vits-svc or Voicewright."""
    options = ImportOptions(**given)
    notify = stderr_console().print
    voice = library.import_voice(Workspace(), files, name, options, notify=notify)
    for line in card_lines(voice.card) if voice.card else ():
        notify(line)
    print(voice.path)


def card(
    name: Name,
    author: str | None = Option(None, help="Who made the voice."),
    terms: str | None = Option(None, help="What others may do with it."),
    out: Path | None = Option(None, help="The folder for its sample."),
    as_json: AsJson = False,
) -> None:
    """Show how like the person a voice is, with a sample, and fill in its author and terms."""
    workspace = Workspace()
    with TerminalProgress() as terminal:
        found = voice_card(workspace, name, author=author, terms=terms, **terminal.callbacks)
    folder = out.expanduser() if out else workspace.new_results_folder()
    [path] = write_beside(
        lambda number: {with_number(folder / "sample.opus", number): found.sample}, terminal.notify
    )
    print_result(found, [*card_lines(found), f"Sample: {path}"], as_json)


def export(
    name: Name,
    out: Annotated[Path, Option(help="The folder for the files.")],
    format: str = Option("native", help="native, or rvc for RVC and Applio."),
) -> None:
    """Write a voice to files that can be shared."""
    notify = stderr_console().print
    print(*library.export_voice(Workspace(), name, out, format=format, notify=notify), sep="\n")


def weights(
    borrow_from: Path | None = Option(
        None, "--from", help="Use the weights in this RVC or Applio folder."
    ),
    download: str | None = Option(None, help="Download these now, by name."),
    as_json: AsJson = False,
) -> None:
    """List the pretrained weights, and where they are on this computer."""
    with TerminalProgress() as terminal:
        found = pretrained_weights(
            Workspace(), borrow_from=borrow_from, download=download, **terminal.callbacks
        )
    lines = (f"{each.name:<22} {each.folder or 'not here yet'}" for each in found)
    print_result(found, lines, as_json)


def recordings(
    name: Annotated[str, Argument(help="The voice's name.")],
    add: list[Path] | None = Option(
        None, help="Add this file, folder or zip. You can repeat this option."
    ),
    remove: list[str] | None = Option(
        None, help="Remove the recording with this id, name or path."
    ),
    put_back: list[str] | None = Option(None, help="List this removed recording again."),
    person: str | None = Option(None, help="Whose voice it is: a number, a list, or all."),
    now: bool = Option(False, "--now", help="Delete its audio at once, from earlier versions too."),
    removed: bool = Option(
        False, "--removed", help="List those that are kept only for earlier versions."
    ),
    as_json: AsJson = False,
) -> None:
    """List a voice's recordings, after adding or removing any."""
    if now and not remove:
        raise VoicewrightError("--now needs a recording to delete. Give it with --remove.")
    workspace = Workspace()
    # Every argument is checked before anything changes.
    TrainOptions(person=person)
    find_files(as_paths(add or ()))
    leaving = dict.fromkeys(check_removable(workspace, name, each, now).id for each in remove or ())
    with TerminalProgress() as terminal:
        if not Job.running(workspace, tidy_name(name)):
            join_waiting(workspace, name, terminal.monitor)
        for typed in put_back or ():
            put_back_recording(workspace, name, typed)
        for recording_id in leaving:
            _remove(workspace, name, recording_id, now, terminal.notify)
        if add:
            add_recordings(workspace, name, add, **terminal.callbacks)
        if person:
            for each in choose_person(workspace, name, person, **terminal.callbacks):
                terminal.notify(describe_person(each))
    found = list_recordings(workspace, name, removed=removed)
    lines = [
        f"{each.id}  {duration(each.seconds):>12}  {each.source or each.name}"
        + ("" if each.in_voice or removed or not each.seconds else "  (not trained on yet)")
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
    hint = f" “--remove {gone.id} --now” deletes it at once." if is_held else ""
    notify(describe_removal(gone, is_held) + hint)


def _storage_lines(workspace: Workspace, items: list[disk.StorageItem]) -> Iterator[str]:
    unfinished = {each.name for each in list_unfinished(workspace)}
    yield f"The data folder is “{workspace.root}”."
    for voice, group in groupby(items, lambda item: item.voice):
        parts = sorted(group, key=lambda item: -item.bytes)
        title = f"“{voice}”" if voice else "Shared"
        title += " (unfinished)" if voice in unfinished else ""
        yield f"{megabytes(sum(item.bytes for item in parts)):>10}  {title}"
        yield from (f"{megabytes(item.bytes):>10}    {item.kind}" for item in parts)
    yield f"{megabytes(sum(item.bytes for item in items)):>10}  In all"
