"""Separate and cover songs, and report on their singers and notes."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from infer.audio.notes import midi_of
from infer.convert.results import BACKING, BACKING_SINGERS, CONVERTED_VOCALS, VOCALS, Converted
from infer.lead.report import SongReport
from infer.options import OCTAVES, CoverOptions, parse_seconds
from infer.speakers.report import sample_path
from runtime.files.archives import is_zip
from runtime.files.storage import scratch_folder
from runtime.files.user_files import find_files, pasted_path
from runtime.messages import Stopped, VoicewrightError
from runtime.validation import check_value
from voicewright._api.conversion.edits import People, Spans, check_one_song, with_edits
from voicewright._api.conversion.runner import Runner, new_batch, run_batch
from voicewright._api.people import with_samples
from voicewright._api.workspace import Callbacks, PathLike, Paths, Workspace, monitor_of

if TYPE_CHECKING:
    from infer.convert.batch import Batch

# The pitch for the note at each time, such as "F#4". None is the nearest one.
Notes = Mapping[float, str | None] | Mapping[str, str | None]


@dataclass(frozen=True, kw_only=True)
class SongFiles:
    """These files were written for one song. Those that it lacks, or were not asked for, are None.

    suggested_key_shift: the shift in semitones that suits the voice best, if its pitch is known.
    """

    song: Path
    cover: Path | None
    vocals: Path | None
    backing: Path | None
    backing_singers: Path | None
    converted_vocals: Path | None
    suggested_key_shift: int | None


def separate(
    workspace: Workspace,
    songs: Paths,
    out: PathLike,
    *,
    separator: PathLike = CoverOptions.separator,
    device: str = "auto",
    track: int | None = None,
    keep_folders: bool = False,
    format: str | None = None,
    sample_rate: int | None = None,
    **callbacks: Unpack[Callbacks],
) -> list[SongFiles]:
    """Write `out/<stem> (vocals).wav` and `out/<stem> (backing).wav`, which add up to each song.

    The options are those of `CoverOptions`. Names, skipping and stopping are as in `convert`.
    """
    options = CoverOptions(
        separator=str(separator),
        device=device,
        track=track,
        keep_folders=keep_folders,
        format=format,
        sample_rate=sample_rate,
    )
    monitor = monitor_of(**callbacks)
    batch = new_batch(workspace, songs, None, out, options, monitor.notify)
    return [_files_of(each, None) for each in run_batch(workspace, batch, monitor)]


def cover(
    workspace: Workspace,
    songs: Paths,
    voice: str | None,
    out: PathLike,
    options: CoverOptions | None = None,
    *,
    people: People | None = None,
    octaves: Mapping[int, int] | None = None,
    spans: Spans | None = None,
    notes: Notes | None = None,
    **callbacks: Unpack[Callbacks],
) -> list[SongFiles]:
    """Write `out/<stem>.wav` for each song: in stereo, at its rate, length and loudness.

    A song without singing is reported to `notify` and skipped. The rest is as in `convert`.

    The keywords are for one song, whose singers and notes `check_song` lists. `people` gives some
    singers a voice and leaves the others alone, and `octaves` moves them. `notes` has the right
    pitch for the note at each time, or None for the nearest.
    """
    monitor = monitor_of(**callbacks)
    batch = new_batch(workspace, songs, voice, out, options or CoverOptions(), monitor.notify)
    try:
        with scratch_folder(workspace.root) if spans else nullcontext(Path()) as scratch:
            batch = with_corrections(batch, octaves, notes)
            batch = with_edits(workspace, batch, voice, people, spans, scratch, monitor)
            return [_files_of(each, each.result) for each in run_batch(workspace, batch, monitor)]
    except Stopped:
        return []


def with_corrections(
    batch: "Batch", octaves: Mapping[int, int] | None, notes: Notes | None
) -> "Batch":
    from infer.convert.songs import SongBatch  # Late: torch takes seconds to import.

    assert isinstance(batch, SongBatch)
    moved = {
        check_value("person's number", int, who, (1, 9999)): check_value("octave", int, by, OCTAVES)
        for who, by in check_value("octaves", dict, octaves or {}).items()
    }
    wanted = check_value("notes", dict, notes or {}).items()
    for name in filter(None, (name for _, name in wanted)):
        midi_of(name)
    timed = ((parse_seconds("note", time) or 0.0, name or None) for time, name in wanted)
    batch = replace(batch, octaves=moved, notes=tuple(sorted(timed, key=lambda each: each[0])))
    if moved or wanted:
        check_one_song(batch)
    return batch


def check_song(
    workspace: Workspace,
    song: PathLike,
    *,
    out: PathLike | None = None,
    separator: PathLike = CoverOptions.separator,
    device: str = "auto",
    track: int | None = None,
    **callbacks: Unpack[Callbacks],
) -> SongReport:
    """Find a song's lead singers and their notes. A cover of it then needs no second separation.

    With `out`, a sample of each singer is written into that folder, where no file is replaced.
    """
    options = CoverOptions(separator=str(separator), device=device, track=track)
    monitor, path = monitor_of(**callbacks), pasted_path(song)
    find_files([path])  # Refuses a path that does not exist.
    if path.is_dir() or is_zip(path):
        raise VoicewrightError("“{name}” is not one song. Give a single file.", name=path.name)
    from infer.convert.song import SongCheck  # Late, as above.

    runner, report = Runner(workspace, options, monitor.without_repeats()), None
    with scratch_folder(workspace.root) as scratch:
        task = SongCheck(
            file=path,
            scratch=scratch,
            cache=workspace.stems,
            models=workspace.models,
            options=options,
        )
        while report is None:
            with runner.attempt() as plan:
                report = runner.call(replace(task, plan=plan))()
        if out is None:
            return report
        samples = [sample_path(scratch, each.number) for each in report.singers]
        singers = with_samples(report.singers, samples, Path(out).expanduser(), monitor.notify)
    return replace(report, singers=tuple(singers))


def _files_of(done: Converted, cover: Path | None) -> SongFiles:
    return SongFiles(
        song=done.source,
        cover=cover,
        vocals=done.stems.get(VOCALS),
        backing=done.stems.get(BACKING),
        backing_singers=done.stems.get(BACKING_SINGERS),
        converted_vocals=done.stems.get(CONVERTED_VOCALS),
        suggested_key_shift=done.suggested_key_shift,
    )
