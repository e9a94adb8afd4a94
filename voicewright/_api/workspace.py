"""Say where a workspace keeps its voices, presets, projects and jobs, and check their names."""

from __future__ import annotations

import logging
import os
import re
import secrets
import sys
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import unquote

import platformdirs

from infer.convert.results import Converted
from runtime.files.storage import Format
from runtime.files.user_files import pasted_path
from runtime.messages import Monitor, Notify, Progress, VoicewrightError
from runtime.validation import check_value
from train.project.record import ProjectPaths, holds_work

if TYPE_CHECKING:
    from infer.pretrained.store import WeightStore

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

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def results(self) -> Path:
        return self.root / "converted"

    @property
    def stems(self) -> Path:
        return self.root / "stems"

    @property
    def uploads(self) -> Path:
        return self.root / "uploads"

    @property
    def selection(self) -> Path:
        return self.root / "selection.json"

    @property
    def export(self) -> Path:
        """The page's latest export waits here to be downloaded."""
        return self.results / ("e" * 16)

    @property
    def played(self) -> Path:
        """The page puts the recording or the sample that it plays here."""
        return self.results / ("0" * 16)

    def weights(self, monitor: Monitor | None = None) -> WeightStore:
        from infer.pretrained.store import WeightStore  # Late: the hub's library is slow to import.

        return WeightStore(self.models, monitor or Monitor())

    def new_results_folder(self) -> Path:
        folder = self.results / secrets.token_hex(8)
        folder.mkdir(parents=True)
        return folder

    def voice_path(self, name: str) -> Path:
        return self.root / "voices" / f"{_file_name(name)}{_VOICE_SUFFIX}"

    def voice_paths(self) -> dict[str, Path]:
        return _by_name(self.root / "voices", _VOICE_SUFFIX)

    def existing_voice(self, name: str) -> Path:
        known = self.voice_paths()
        if path := known.get(tidy_name(name)):
            return path
        if tidy_name(name) in self.project_folders():
            raise VoicewrightError(
                f"“{name}” is unfinished, so there is no voice yet. Train it first."
            )
        listed = ", ".join(f"“{other}”" for other in known)
        hint = f"Choose one of: {listed}" if known else "Train one first"
        raise VoicewrightError(f"There is no voice named “{name}”. {hint}.")

    def unused_voice_path(self, name: str, own: Path | None = None) -> Path:
        """Return the path for a new voice, or raise if the name is taken by any voice but `own`."""
        path = self.voice_path(name)
        # Where the disk ignores case, renaming “ada” to “Ada” finds the voice's own file.
        if own and path.exists() and path.samefile(own):
            return path
        if os.path.lexists(path):
            raise taken_by_voice(name)
        if holds_work(self.project_folder(name)):
            raise taken_by_project(name)
        return path

    def project_folder(self, name: str) -> Path:
        return self.root / "projects" / _file_name(name)

    def project_folders(self) -> dict[str, Path]:
        folders = sorted(filter(os.path.isdir, (self.root / "projects").glob("[!.]*")))
        return {tidy_name(unquote(folder.name)): folder for folder in folders}

    def existing_project(self, name: str) -> Path:
        """Return the project folder of a voice, finished or not. An imported one's is not there."""
        if not (folder := self.project_folder(name)).exists():
            self.existing_voice(name)
        return folder

    def project_paths(self, name: str) -> ProjectPaths:
        project, voice = self.project_folder(name), self.voice_path(name)
        return ProjectPaths(data=self.root, models=self.models, project=project, voice=voice)

    def voice_names(self) -> list[str]:
        """Return the names of all voices, finished or not."""
        return sorted({*self.voice_paths(), *self.project_folders()}, key=str.casefold)

    def preset_path(self, name: str) -> Path:
        return self.root / "presets" / f"{_file_name(name, 'preset')}.json"

    def preset_paths(self) -> dict[str, Path]:
        return _by_name(self.root / "presets", ".json")


class Callbacks(TypedDict, total=False):
    """A long call takes these by keyword, and uses those that apply to it."""

    # Gets sentences for the user. By default they go to the logger "voicewright".
    notify: Notify
    on_progress: OnProgress
    # Gets the path of each result, as soon as it is written.
    on_file: Callable[[Path], None]
    should_stop: Callable[[], bool]


def monitor_of(
    notify: Notify = log.warning,
    on_progress: OnProgress = lambda progress: None,
    on_file: Callable[[Path], None] = lambda written: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Monitor:
    def deliver(done: Converted) -> None:
        for path in done.paths:
            on_file(path)

    return Monitor(report=on_progress, notify=notify, should_stop=should_stop, deliver=deliver)


def taken_by_voice(name: str) -> VoicewrightError:
    return VoicewrightError(
        "There is already a voice named “{name}”; choose another name.", name=name
    )


def taken_by_project(name: str) -> VoicewrightError:
    return VoicewrightError(
        f"There is already a voice named “{name}”, which is unfinished. Choose another name, or "
        "delete that one first."
    )


def as_paths(paths: Paths) -> list[Path]:
    listed = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    return [pasted_path(check_value("path", str, path)) for path in listed]


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", check_value("name", str, name)).strip()


def _by_name(folder: Path, suffix: str) -> dict[str, Path]:
    return {tidy_name(unquote(path.stem)): path for path in sorted(folder.glob(f"[!.]*{suffix}"))}


def _file_name(name: str, of: str = "voice") -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"%{ord(match[0]):02X}", tidy_name(name))
    if not escaped:
        raise VoicewrightError(f"The {of} has no name. Type a name for it.")
    if not escaped.isascii() and sys.getfilesystemencoding() != "utf-8":
        raise VoicewrightError(f"The name “{name}” needs UTF-8. Start Python with “-X utf8”.")
    if len(os.fsencode(escaped)) > _LONGEST_NAME_BYTES:
        raise VoicewrightError(f"The name “{name[:30]}…” is too long. Choose a shorter one.")
    return escaped
