"""List a voice's checkpoints and earlier versions, and make any of them the voice."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from runtime.messages import VoicewrightError
from runtime.validation import check_value
from train.project import versions
from train.project.history import HELDOUT, OWN, History, sample_path, snapshot_steps
from train.project.record import ProjectPaths
from train.project.versions import Version, load_versions, restore_version, tidy_project
from voicewright._api.jobs import changing
from voicewright._api.voices import VoiceInfo, voice_info
from voicewright._api.workspace import Workspace, tidy_name


@dataclass(frozen=True, kw_only=True)
class CheckpointInfo:
    """This describes a voice at one step of its training.

    training_error, heldout_error: None unless they can be compared with the latest checkpoint's.
    kept: the voice file holds these weights.
    sample, own_sample: a held-out clip and the user's own in that voice, if they are still there.
    can_restore: its weights are still there, so `restore_voice` can make it the voice.
    """

    step: int
    training_error: float | None
    heldout_error: float | None
    kept: bool
    sample: Path | None
    own_sample: Path | None
    can_restore: bool = False


def training_history(workspace: Workspace, name: str) -> list[CheckpointInfo]:
    """List a voice's checkpoints, oldest first. An imported voice has none; training adds more."""
    folder = workspace.existing_project(name)
    history, stored = History.load(folder), snapshot_steps(folder)
    scores = history.scores

    def sample(clip: str, step: int) -> Path | None:
        return path if (path := sample_path(folder, clip, step)).exists() else None

    return [
        CheckpointInfo(
            step=point.step,
            training_error=point.training_error if point.step > history.since_step else None,
            heldout_error=scores.get(point.step),
            kept=point.step == history.kept_step,
            sample=sample(HELDOUT, point.step),
            own_sample=sample(OWN, point.step),
            can_restore=point.step in stored,
        )
        for point in history.points
    ]


def original_sample(workspace: Workspace, name: str) -> Path | None:
    """Return the held-out clip as it was recorded, which the latest samples imitate."""
    path = sample_path(workspace.existing_project(name), HELDOUT, None)
    return path if path.exists() else None


@dataclass(frozen=True, kw_only=True)
class VersionInfo:
    """This describes a voice as it was until something replaced it.

    step: the checkpoint whose weights it holds, if that is known.
    recordings: the names of its recordings.
    replaced_at: the local time, as in "2026-12-31 23:59".
    """

    number: int
    step: int | None
    recordings: tuple[str, ...]
    replaced_at: str
    replaced_by: str


def list_versions(workspace: Workspace, name: str) -> list[VersionInfo]:
    """List the earlier versions of a voice, newest first."""
    return [
        VersionInfo(
            number=version.number,
            step=version.kept_step,
            recordings=tuple(each.name for each in version.recordings),
            replaced_at=f"{datetime.fromtimestamp(version.time):%Y-%m-%d %H:%M}",
            replaced_by=version.replaced_by,
        )
        for version in load_versions(workspace.existing_project(name))
    ]


def restore_voice(
    workspace: Workspace, name: str, *, step: int | None = None, version: int | None = None
) -> VoiceInfo | None:
    """Undo the last replacement of a voice, or go back to that checkpoint or that version.

    This is a replacement too, so calling it again undoes it. Training goes on from these weights.
    The result is None if only recordings came back, and the name has no voice yet.
    """
    step = check_value("step", int | None, step)
    version = check_value("version", int | None, version)
    if step is not None and version is not None:
        raise VoicewrightError("Give either a step or a version, not both.")
    workspace.existing_project(name)
    paths = workspace.project_paths(name)
    with changing(workspace, name) as folder:
        if step is None:
            restore_version(paths, _version(paths, name, version))
        elif step != History.load(folder).kept_step or step in snapshot_steps(folder):
            _check_step(folder, name, step)
            versions.restore_step(paths, step)
        tidy_project(folder)
    return voice_info(tidy_name(name), paths.voice) if paths.voice.exists() else None


def _version(paths: ProjectPaths, name: str, number: int | None) -> Version:
    stored = load_versions(paths.project)
    for version in stored:
        if versions.differs(paths, version) if number is None else number == version.number:
            return version
    if number is None or not stored:
        raise VoicewrightError(f"“{name}” has no earlier version, so there is nothing to restore.")
    listed = ", ".join(str(version.number) for version in stored)
    raise VoicewrightError(f"“{name}” has no version {number}. Choose one of: {listed}.")


def _check_step(folder: Path, name: str, step: int) -> None:
    if step not in (steps := snapshot_steps(folder)):
        hint = (
            f"Choose one of: {', '.join(map(str, steps))}" if steps else "Training keeps new ones"
        )
        raise VoicewrightError(f"“{name}” has no weights for step {step}. {hint}.")
