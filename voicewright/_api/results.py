"""Keep the page's clips and conversions on the disk, among the results that are tidied in time."""

import os
import shutil
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BeforeValidator

from infer.convert.labels import in_order
from infer.convert.results import Converted
from infer.lead.report import SongReport
from infer.options import Span
from infer.speakers.report import Person
from runtime.files.archives import portable
from runtime.files.storage import DamagedFile, Format, partial_name, remove
from runtime.files.user_files import with_number
from runtime.messages import Text
from voicewright._api.workspace import UNLISTED, Workspace, tidy_name

CLIPS = Format("clips", 4, "Delete it, and add the clips again")
CONVERSION = Format("conversion", 4, "Delete its folder")
# These begin the names of attachments. The new take waits for the span that is being typed.
PERSON, _TAKE = _OF_EDITS = ("person ", "take ")
NEW_TAKE = "new_take"
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Clips:
    """These clips are ready to convert. All paths in this module start from the results' folder."""

    paths: tuple[str, ...] = ()
    # Once they have been converted, the next clips take their place.
    are_used: bool = False
    # The folder of the conversion that used them.
    conversion: str = ""
    # The files that go with a job, such as a backing track, by the name of their option.
    attached: dict[str, str] = field(default_factory=dict)
    # The rest holds for these paths only. People's samples and spans' takes are attached.
    people: tuple[Person, ...] = ()
    # The voice of each person who is not to get the selected one. "" leaves them as they are.
    cast: dict[int, str] = field(default_factory=dict)
    spans: tuple[Span, ...] = ()
    # With this report, the people are a song's singers, and may have octaves.
    song: SongReport | None = None
    octaves: dict[int, int] = field(default_factory=dict)
    # The right pitch for some of its notes, by their place in its list.
    corrections: dict[int, str] = field(default_factory=dict)

    def with_paths(self, paths: tuple[str, ...]) -> "Clips":
        attached = {name: p for name, p in self.attached.items() if not name.startswith(_OF_EDITS)}
        return Clips(
            paths=paths, are_used=self.are_used, conversion=self.conversion, attached=attached
        )


@dataclass(frozen=True, kw_only=True)
class Result:
    before: str | None
    after: str
    # Of a song: its parts by name.
    stems: dict[str, str] = field(default_factory=dict)
    # The name of the source, which a zip's member has too.
    source: str = ""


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
    semitones: float = 0.0
    # Its name may then be another voice's.
    voice_is_deleted: bool = False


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
        paths = tuple(path for path in clips.paths if _is_there(workspace, path))
        attached = {name: p for name, p in clips.attached.items() if _is_there(workspace, p)}
        return replace(clips, paths=paths, attached=attached)
    return Clips()


def add_clips(workspace: Workspace, held: Sequence[Path]) -> None:
    clips = load_clips(workspace)
    added = tuple(_short(workspace, path) for path in held)
    paths = added if clips.are_used else clips.paths + added
    _set_clips(workspace, Clips(attached=clips.attached).with_paths(paths))


def attach(workspace: Workspace, name: str, held: Path | None) -> None:
    """Attach a file for that option, or none, in place of the one before."""
    clips = load_clips(workspace)
    attached = {other: path for other, path in clips.attached.items() if other != name}
    attached |= {name: _short(workspace, held)} if held else {}
    _set_clips(workspace, replace(clips, attached=attached))


def remove_clip(workspace: Workspace, path: str) -> None:
    clips = load_clips(workspace)
    _set_clips(workspace, clips.with_paths(tuple(p for p in clips.paths if p != path)))


def set_people(
    workspace: Workspace, people: Sequence[Person], song: SongReport | None = None
) -> None:
    """Note who speaks in the clips, or sings in the song, and take their samples over."""
    samples = hold(workspace, [each.sample for each in people if each.sample])
    clips, pairs = load_clips(workspace), zip(people, samples, strict=True)
    attached = {f"{PERSON}{each.number}": _short(workspace, path) for each, path in pairs}
    listed = tuple(replace(each, sample=None, turns=()) for each in people)
    clips = replace(clips, attached=clips.attached | attached, people=listed, cast={})
    song = song and replace(song, singers=listed)
    _set_clips(workspace, replace(clips, song=song, octaves={}, corrections={}))


def give_voice(workspace: Workspace, number: int, voice: str | None) -> None:
    """None gives that person the selected voice."""
    clips = load_clips(workspace)
    _set_clips(workspace, replace(clips, cast=_with(clips.cast, number, voice)))


def give_octave(workspace: Workspace, number: int, octave: int | None) -> None:
    clips = load_clips(workspace)
    _set_clips(workspace, replace(clips, octaves=_with(clips.octaves, number, octave)))


def correct_note(workspace: Workspace, index: int, name: str | None) -> None:
    clips = load_clips(workspace)
    _set_clips(workspace, replace(clips, corrections=_with(clips.corrections, index, name)))


def _with(chosen: dict[int, T], number: int, value: T | None) -> dict[int, T]:
    others = {other: own for other, own in chosen.items() if other != number}
    return others if value is None else others | {number: value}


def set_spans(workspace: Workspace, spans: Sequence[Span]) -> None:
    """A span's take must be a held file. It stays attached for as long as the span is listed."""
    clips, ordered = load_clips(workspace), in_order(spans)
    takes = {
        f"{_TAKE}{n}": _short(workspace, Path(s.take)) for n, s in enumerate(ordered) if s.take
    }
    others = (each for each in clips.attached.items() if each[1] not in takes.values())
    attached = {name: path for name, path in others if not name.startswith(_TAKE)} | takes
    _set_clips(workspace, replace(clips, attached=attached, spans=tuple(ordered)))


def spans_of(workspace: Workspace, clips: Clips) -> list[Span]:
    """Return the spans with their takes where they are now. The data folder may have moved."""
    takes = (clips.attached.get(f"{_TAKE}{index}") for index in range(len(clips.spans)))
    return [
        replace(span, take=str(workspace.results / take)) if take else span
        for span, take in zip(clips.spans, takes, strict=True)
    ]


def mark_clips_used(workspace: Workspace, conversion: Conversion) -> None:
    clips = replace(load_clips(workspace), are_used=True, conversion=conversion.folder)
    _set_clips(workspace, clips)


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
    result = Result(
        before=before, after=_short(workspace, done.result), stems=stems, source=done.source.name
    )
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


def follow_voice(workspace: Workspace, name: str, new_name: str | None) -> None:
    """Give a voice's results its new name, or note that it has been deleted."""
    for each in list_conversions(workspace):
        if each.voice == tidy_name(name) and not each.voice_is_deleted:
            voice = tidy_name(new_name or name)
            save_conversion(workspace, replace(each, voice=voice, voice_is_deleted=not new_name))


def delete_results(workspace: Workspace, afters: Collection[str], is_converting: bool) -> None:
    """Delete those results. The newest folder stays while a conversion may write into it."""
    for age, conversion in enumerate(list_conversions(workspace)):
        gone = [each for each in conversion.results if each.after in afters]
        for result in gone:
            for path in filter(None, (result.after, result.before, *result.stems.values())):
                remove(workspace.results / path)
        if gone:  # Up to version 3, a zip of the whole conversion lay beside its results.
            remove(workspace.results / conversion.folder / "converted.zip")
        if len(gone) == len(conversion.results) and (age or not is_converting):
            remove(workspace.results / conversion.folder)


def title_of(conversion: Conversion, result: Result) -> str:
    """A separation's own file is one of its stems, so it goes by its source's name."""
    source = "" if conversion.voice else result.source or result.before
    return Path(source or result.after).stem


def downloads_of(conversion: Conversion, result: Result) -> dict[str, str]:
    """Return a name for each of a result's files that tells its source, voice, key and stem."""
    shift = f"{conversion.semitones:+g}" if conversion.semitones else ""
    title = title_of(conversion, result)
    parts = {result.after: ""} | {path: name for name, path in result.stems.items()}
    return {
        path: portable(f"{title} ({', '.join(filter(None, [conversion.voice, shift, part]))})")
        + Path(path).suffix
        for path, part in parts.items()
    }


def files_to_pack(workspace: Workspace, afters: Collection[str] | None) -> dict[str, Path]:
    """Return the files of those results, or of all, by names that no disk takes for the same."""
    files, taken = dict[str, Path](), set[str]()
    for conversion in list_conversions(workspace):
        for result in (r for r in conversion.results if afters is None or r.after in afters):
            for path, name in downloads_of(conversion, result).items():
                wanted = Path(path).relative_to(conversion.folder).with_name(name)
                names = (with_number(wanted, number).as_posix() for number in count(1))
                free = next(each for each in names if each.casefold() not in taken)
                if _is_there(workspace, path):
                    files[free] = workspace.results / path
                    taken.add(free.casefold())
    return files


def _unlisted_folder(workspace: Workspace) -> Path:
    """Return a new folder that is deleted if this process ends before a list has it."""
    folder = workspace.new_results_folder()
    (folder / UNLISTED).write_text(partial_name())
    return folder


def _set_clips(workspace: Workspace, clips: Clips) -> None:
    old, files = load_clips(workspace), {*clips.paths, *clips.attached.values()}
    dropped = {*old.paths, *old.attached.values()} - files
    CLIPS.write_json(workspace.results / "clips.json", asdict(clips))
    for path in files:
        remove((workspace.results / path).parent.parent / UNLISTED)
    let_go((workspace.results / path) for path in dropped)


def _short(workspace: Workspace, path: Path) -> str:
    return path.relative_to(workspace.results).as_posix()


def _is_there(workspace: Workspace, path: str) -> bool:
    return (workspace.results / path).is_file()
