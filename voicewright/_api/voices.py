"""List, rename, delete, blend, import and export voices."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from infer.options import ImportOptions
from infer.voice import Card, VoiceHeader, card_of
from runtime.files.user_files import find_files
from runtime.messages import Monitor, Notify, VoicewrightError
from runtime.validation import check_choice, check_value
from train.project.record import holds_work, is_imported, last_step
from voicewright._api import cards
from voicewright._api.cards import VoiceCard
from voicewright._api.jobs import Job, changing, idle_project
from voicewright._api.storage import erase_traces, follow_rename
from voicewright._api.workspace import (
    PathLike,
    Paths,
    Workspace,
    as_paths,
    log,
    taken_by_project,
    tidy_name,
)

EXPORT_FORMATS = ("native", "rvc")


@dataclass(frozen=True, kw_only=True)
class VoiceInfo:
    """This describes a voice in a workspace. `path` is the one file that holds all of it.

    `median_pitch_hz` is 0 for an imported voice whose pitch is not known. `lacks_campplus` says
    that its training had to do without that speaker model, so training it further would gain more.
    `is_draft` says that it was made by `draft`, and has not been trained since. `card` is as
    the file holds it, and None if nothing is on it yet.
    """

    name: str
    engine: str
    sample_rate: int
    steps: int
    encoder: str
    median_pitch_hz: float
    path: Path
    speakers: tuple[str, ...] = ("0",)
    lacks_campplus: bool = False
    is_draft: bool = False
    card: VoiceCard | None = None


def list_voices(workspace: Workspace, *, notify: Notify = log.warning) -> list[VoiceInfo]:
    """List the voices by name. An unreadable file is reported to `notify` and left out."""
    voices = []
    for name, path in workspace.voice_paths().items():
        try:
            voices.append(voice_info(name, path))
        except VoicewrightError as error:
            notify(str(error))
    return voices


def voice_info(name: str, path: Path) -> VoiceInfo:
    header = VoiceHeader.read(path)
    return VoiceInfo(
        name=name,
        engine=header.engine,
        sample_rate=header.sample_rate,
        steps=header.steps,
        encoder=header.encoder.name,
        median_pitch_hz=round(header.pitch_range.median_hz, 1) if header.pitch_range else 0.0,
        path=path,
        speakers=tuple(header.speakers),
        lacks_campplus=header.lacks_campplus,
        is_draft=header.is_draft,
        card=None if header.card == Card() else cards.shown(header.card),
    )


@dataclass(frozen=True, kw_only=True)
class UnfinishedInfo:
    """This describes a name that has recordings or checkpoints, but no voice.

    Training under the name goes on with it, and `delete_voice` deletes it.
    """

    name: str
    steps: int
    training: bool


def list_unfinished(workspace: Workspace) -> list[UnfinishedInfo]:
    """List the projects that have no voice: new ones, failed ones, and those whose file is gone."""
    finished = workspace.voice_paths()
    return [
        UnfinishedInfo(
            name=name, steps=last_step(folder), training=bool(Job.running(workspace, name))
        )
        for name, folder in workspace.project_folders().items()
        if name not in finished
    ]


def rename_voice(workspace: Workspace, name: str, new_name: str) -> VoiceInfo:
    """Rename a voice, together with its checkpoints and prepared recordings."""
    path, project = workspace.existing_voice(name), idle_project(workspace, name)
    target = workspace.unused_voice_path(new_name, path)
    new_project = workspace.project_folder(new_name)
    idle_project(workspace, new_name)
    if project.exists() and new_project.exists() and not new_project.samefile(project):
        if holds_work(new_project):
            raise taken_by_project(new_name)
        shutil.rmtree(new_project)
    path.rename(target)
    try:
        if project.exists():
            project.rename(new_project)
    except OSError:
        target.rename(path)
        raise
    follow_rename(workspace, name, new_name)
    return voice_info(tidy_name(new_name), target)


def delete_voice(workspace: Workspace, name: str) -> None:
    """Delete a voice, finished or not, with its past and its copies of the recordings, for good."""
    project = idle_project(workspace, name)
    if not project.exists() or tidy_name(name) in workspace.voice_paths():
        workspace.existing_voice(name).unlink()
    if project.exists():
        shutil.rmtree(project)
    erase_traces(workspace, name)


def blend_voices(
    workspace: Workspace, first: str, second: str, name: str, *, share: float = 0.5
) -> VoiceInfo:
    """Make a new voice between two of one engine. `share` is the second's, from 0 to 1."""
    share = check_value("second voice's share", float, share, (0, 1))
    paths = [workspace.existing_voice(each) for each in (first, second)]
    target = workspace.unused_voice_path(name)
    from infer.engines.loading import blend, read_voice  # Late: it needs torch.

    if isinstance(mixed := blend(read_voice(paths[0]), read_voice(paths[1]), share), str):
        raise VoicewrightError(
            f"“{first}” and “{second}” cannot be blended, because {mixed}. "
            "Choose two voices of the same kind."
        )
    card = cards.of_blend([*map(card_of, paths)])
    mixed = replace(mixed, header=replace(mixed.header, card=card))
    with changing(workspace, name):
        mixed.save(workspace.unused_voice_path(name))
    return voice_info(tidy_name(name), target)


def import_voice(
    workspace: Workspace,
    files: Paths,
    name: str,
    options: ImportOptions | None = None,
    *,
    notify: Notify = log.warning,
) -> VoiceInfo:
    """Import an RVC, Applio, so-vits-svc or Voicewright voice from its files or its zip."""
    with changing(workspace, name):
        target, found = workspace.unused_voice_path(name), find_files(as_paths(files))
        from infer.exchange.importing import import_files  # Late: torch takes seconds to import.

        import_files(found, target, options or ImportOptions(), workspace.models, notify)
    return voice_info(tidy_name(name), target)


def export_voice(
    workspace: Workspace,
    name: str,
    out: PathLike,
    *,
    format: str = "native",
    notify: Notify = log.warning,
) -> list[Path]:
    """Write the voice into the folder `out`, for Voicewright ("native") or for RVC and Applio.

    What was said in the recordings cannot be recovered from the files.
    No different file is replaced. If one has the name, a number is added.
    """
    format = check_choice("format", format, EXPORT_FORMATS)
    path, folder = workspace.existing_voice(name), Path(out).expanduser()
    from infer.exchange.exporting import export_native, export_rvc  # Late: it needs torch.

    if format == "native":
        if not (card_of(path).sample or is_imported(workspace.project_paths(name))):
            with suppress(VoicewrightError):  # While it is trained, it goes without a measure.
                cards.measure(workspace, name, Monitor())
        return export_native(path, folder, notify)
    return export_rvc(path, tidy_name(name), folder, notify)
