"""Say where a workspace keeps its voices, presets, projects and jobs, and check their names."""

from __future__ import annotations

import logging
import os
import re
import secrets
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import platformdirs

from runtime.errors import VoicewrightError
from runtime.files.inputs import from_disk, on_disk, pasted_path
from runtime.files.storage import Format
from runtime.progress import Progress
from runtime.validation import check_value
from train.project.record import ProjectPaths, holds_work

_VOICE_SUFFIX = ".safetensors"
_LONGEST_NAME_BYTES = 160
# This file marks a folder among the results that no list shows yet, and names the process at work.
UNLISTED = ".unlisted"
SELECTION = Format("selection", 1, "Delete it")
# What Windows forbids or treats specially, what could leave the folder, and the escape itself.
_NEEDS_ESCAPE = re.compile(
    r'[<>:"/\\|?*%\x00-\x1f]|^\.|\.$|^(?=(?:con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(?:\.|$)).',
    re.IGNORECASE,
)
PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
OnProgress = Callable[[Progress], None]
log = logging.getLogger("voicewright")


@dataclass(frozen=True, init=False)
class Workspace:
    """A workspace is a data folder: `root`, or VOICEWRIGHT_HOME, or the user's data folder."""

    root: Path

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        chosen = (
            root
            or os.environ.get("VOICEWRIGHT_HOME")
            or platformdirs.user_data_dir("voicewright", appauthor=False)
        )
        object.__setattr__(self, "root", Path(chosen).expanduser().resolve())


def models_folder(workspace: Workspace) -> Path:
    return workspace.root / "models"


def jobs_folder(workspace: Workspace) -> Path:
    return workspace.root / "jobs"


def results_folder(workspace: Workspace) -> Path:
    return workspace.root / "converted"


def stems_folder(workspace: Workspace) -> Path:
    return workspace.root / "stems"


def export_folder(workspace: Workspace) -> Path:
    """Return where the page's latest export waits to be downloaded."""
    return results_folder(workspace) / ("e" * 16)


def heard_folder(workspace: Workspace) -> Path:
    """Return where the page puts the recording or the sample that it plays."""
    return results_folder(workspace) / ("0" * 16)


def selection_path(workspace: Workspace) -> Path:
    return workspace.root / "selection.json"


def new_results_folder(workspace: Workspace) -> Path:
    folder = results_folder(workspace) / secrets.token_hex(8)
    folder.mkdir(parents=True)
    return folder


def uploads_folder(workspace: Workspace) -> Path:
    return workspace.root / "uploads"


def project_folder(workspace: Workspace, name: str) -> Path:
    return workspace.root / "projects" / _file_name(name)


def voice_path(workspace: Workspace, name: str) -> Path:
    return workspace.root / "voices" / f"{_file_name(name)}{_VOICE_SUFFIX}"


def voice_paths(workspace: Workspace) -> dict[str, Path]:
    return _by_name(workspace.root / "voices", _VOICE_SUFFIX)


def existing_voice(workspace: Workspace, name: str) -> Path:
    known = voice_paths(workspace)
    if path := known.get(tidy_name(name)):
        return path
    if tidy_name(name) in project_folders(workspace):
        raise VoicewrightError(f"“{name}” is unfinished, so there is no voice yet. Train it first.")
    listed = ", ".join(f"“{other}”" for other in known)
    cure = f"Choose one of: {listed}" if known else "Train one first"
    raise VoicewrightError(f"There is no voice named “{name}”. {cure}.")


def unused_voice_path(workspace: Workspace, name: str, own: Path | None = None) -> Path:
    """Return the path for a new voice, or raise if the name is taken by any voice but `own`."""
    path = voice_path(workspace, name)
    # Where the disk ignores case, renaming “ada” to “Ada” finds the voice's own file.
    if own and path.exists() and path.samefile(own):
        return path
    if os.path.lexists(path):
        raise VoicewrightError(f"There is already a voice named “{name}”; choose another name.")
    if holds_work(project_folder(workspace, name)):
        raise taken_by_project(name)
    return path


def taken_by_project(name: str) -> VoicewrightError:
    return VoicewrightError(
        f"There is already a voice named “{name}”, which is unfinished. Choose another name, or "
        "delete that one first."
    )


def project_folders(workspace: Workspace) -> dict[str, Path]:
    folders = sorted(filter(os.path.isdir, (workspace.root / "projects").glob("[!.]*")))
    return {tidy_name(unquote(from_disk(folder.name))): folder for folder in folders}


def existing_project(workspace: Workspace, name: str) -> Path:
    """Return the project folder of a voice, finished or not. An imported voice's does not exist."""
    if not (folder := project_folder(workspace, name)).exists():
        existing_voice(workspace, name)
    return folder


def preset_path(workspace: Workspace, name: str) -> Path:
    return workspace.root / "presets" / f"{_file_name(name, 'preset')}.json"


def preset_paths(workspace: Workspace) -> dict[str, Path]:
    return _by_name(workspace.root / "presets", ".json")


def project_paths(workspace: Workspace, name: str) -> ProjectPaths:
    return ProjectPaths(
        data=workspace.root,
        models=models_folder(workspace),
        project=project_folder(workspace, name),
        voice=voice_path(workspace, name),
    )


def as_paths(paths: Paths) -> list[Path]:
    listed = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    return [pasted_path(check_value("path", str, path)) for path in listed]


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", from_disk(check_value("name", str, name))).strip()


def _by_name(folder: Path, suffix: str) -> dict[str, Path]:
    return {tidy_name(unquote(path.stem)): path for path in sorted(folder.glob(f"[!.]*{suffix}"))}


def _file_name(name: str, of: str = "voice") -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"%{ord(match[0]):02X}", tidy_name(name))
    if not escaped:
        raise VoicewrightError(f"The {of} has no name. Type a name for it.")
    if len(os.fsencode(on_disk(escaped))) > _LONGEST_NAME_BYTES:
        raise VoicewrightError(f"The name “{name[:30]}…” is too long. Choose a shorter one.")
    return on_disk(escaped)
