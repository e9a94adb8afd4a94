"""Keep the page's clips and conversions on the disk, among the results that are tidied in time."""

import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from infer.convert.results import Converted
from runtime.files.storage import DamagedFile, Format, partial_name, remove
from runtime.messages import Text
from voicewright._api.workspace import UNLISTED, Workspace

CLIPS = Format("clips", 1, "Delete it, and add the clips again")
CONVERSION = Format("conversion", 3, "Delete its folder")


@dataclass(frozen=True, kw_only=True)
class Clips:
    """These clips are ready to convert. All paths in this module start from the results' folder."""

    paths: tuple[str, ...] = ()
    # Once they have been converted, the next clips take their place.
    are_used: bool = False


@dataclass(frozen=True, kw_only=True)
class Result:
    before: str | None
    after: str
    # Of a song: its parts by name.
    stems: dict[str, str] = field(default_factory=dict)


def _as_parts(stored: object) -> object:
    """Up to version 2, the settings were one text."""
    return stored.split(" · ") if isinstance(stored, str) else stored


@dataclass(frozen=True, kw_only=True)
class Conversion:
    folder: str
    # It is "" for songs that were only separated.
    voice: str
    # The settings that tell it from other conversions of the clip, in words.
    settings: Annotated[tuple[Text, ...], BeforeValidator(_as_parts)] = ()
    time: float = field(default_factory=time.time)
    results: tuple[Result, ...] = ()
    archive: str | None = None


def hold(workspace: Workspace, files: Iterable[Path], folder: Path | None = None) -> list[Path]:
    """Give each file a second name in a folder of ours, so that it outlives its upload."""
    folder, held = folder or _unlisted_folder(workspace), []
    for file in files:
        held.append(new_source(folder, file.name))
        try:
            os.link(file, held[-1])
        except OSError:  # Some disks have no hard links.
            shutil.copyfile(file, held[-1])
    return held


def new_source(folder: Path, name: str) -> Path:
    """Return a free path for a source of that name, which may be that of another."""
    (place := folder / f"source-{len(list(folder.glob('source-*')))}").mkdir()
    return place / name


def let_go(files: Iterable[Path]) -> None:
    """Delete files that `hold` returned."""
    for file in files:
        remove(file.parent)
        if not any(file.parent.parent.glob("source-*")):
            remove(file.parent.parent)


def load_clips(workspace: Workspace) -> Clips:
    with suppress(DamagedFile, FileNotFoundError):
        clips = CLIPS.load(Clips, workspace.results / "clips.json")
        return replace(clips, paths=tuple(p for p in clips.paths if _is_there(workspace, p)))
    return Clips()


def add_clips(workspace: Workspace, held: Sequence[Path]) -> None:
    clips = load_clips(workspace)
    added = tuple(_short(workspace, path) for path in held)
    _set_clips(workspace, Clips(paths=added if clips.are_used else clips.paths + added))
    for path in held:
        remove(path.parent.parent / UNLISTED)


def remove_clip(workspace: Workspace, path: str) -> None:
    clips = load_clips(workspace)
    _set_clips(workspace, replace(clips, paths=tuple(p for p in clips.paths if p != path)))


def mark_clips_used(workspace: Workspace) -> None:
    _set_clips(workspace, replace(load_clips(workspace), are_used=True))


def begin_conversion(
    workspace: Workspace, voice: str, clips: Iterable[Path]
) -> tuple[Conversion, list[Path]]:
    """Return a new record, and the clips in its own folder, where they stay for comparing."""
    folder = _unlisted_folder(workspace)
    return Conversion(folder=folder.name, voice=voice), hold(workspace, clips, folder)


def add_result(workspace: Workspace, conversion: Conversion, done: Converted) -> Conversion:
    # A zip's member is not kept.
    before = _short(workspace, done.source) if done.source.is_file() else None
    stems = {name: _short(workspace, path) for name, path in done.stems.items()}
    result = Result(before=before, after=_short(workspace, done.result), stems=stems)
    return save_conversion(workspace, replace(conversion, results=(*conversion.results, result)))


def save_conversion(workspace: Workspace, conversion: Conversion) -> Conversion:
    CONVERSION.write_json(workspace.results / conversion.folder / "list.json", asdict(conversion))
    remove(workspace.results / conversion.folder / UNLISTED)
    return conversion


def list_conversions(workspace: Workspace) -> list[Conversion]:
    """Return the conversions that have results, newest first, without results that are gone."""
    found = []
    for path in workspace.results.glob("*/list.json"):
        with suppress(DamagedFile, FileNotFoundError):
            stored = CONVERSION.load(Conversion, path)
            results = tuple(each for each in stored.results if _is_there(workspace, each.after))
            found.append(replace(stored, folder=path.parent.name, results=results))
    return sorted((each for each in found if each.results), key=lambda each: -each.time)


def follow_rename(workspace: Workspace, old: str, new: str) -> None:
    for conversion in list_conversions(workspace):
        if conversion.voice == old:
            save_conversion(workspace, replace(conversion, voice=new))


def delete_result(workspace: Workspace, after: str) -> None:
    for conversion in list_conversions(workspace):
        if gone := [each for each in conversion.results if each.after == after]:
            for path in filter(
                None, (after, gone[0].before, *gone[0].stems.values(), conversion.archive)
            ):
                remove(workspace.results / path)
            save_conversion(workspace, replace(conversion, archive=None))
            if conversion.results == tuple(gone):
                remove(workspace.results / conversion.folder)


def _unlisted_folder(workspace: Workspace) -> Path:
    """Return a new folder that is deleted if this process ends before a list has it."""
    folder = workspace.new_results_folder()
    (folder / UNLISTED).write_text(partial_name())
    return folder


def _set_clips(workspace: Workspace, clips: Clips) -> None:
    dropped = set(load_clips(workspace).paths) - set(clips.paths)
    CLIPS.write_json(workspace.results / "clips.json", asdict(clips))
    let_go((workspace.results / path) for path in dropped)


def _short(workspace: Workspace, path: Path) -> str:
    return path.relative_to(workspace.results).as_posix()


def _is_there(workspace: Workspace, path: str) -> bool:
    return (workspace.results / path).is_file()
