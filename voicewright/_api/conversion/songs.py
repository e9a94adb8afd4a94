"""Separate songs into vocals and backing, and make covers of them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from infer.convert.results import BACKING, CONVERTED_VOCALS, VOCALS, Converted
from infer.options import CoverOptions
from runtime.messages import Notify
from voicewright._api.conversion.runner import files_monitor, new_batch, run_batch
from voicewright._api.workspace import OnProgress, PathLike, Paths, Workspace, log


@dataclass(frozen=True, kw_only=True)
class SongFiles:
    """These files were written for one song. Those that were not asked for are None.

    suggested_key_shift: the shift in semitones that suits the voice best, if its pitch is known.
    """

    song: Path
    cover: Path | None
    vocals: Path | None
    backing: Path | None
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
    notify: Notify = log.warning,
    on_file: Callable[[Path], None] = lambda written: None,
    on_progress: OnProgress = lambda progress: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[SongFiles]:
    """Write `out/<stem> (vocals).wav` and `out/<stem> (backing).wav`, which add up to each song.

    The options are those of `CoverOptions`. Names, skipping and stopping are as in `convert`.
    """
    options = CoverOptions(
        separator=str(separator), device=device, track=track, keep_folders=keep_folders
    )
    batch = new_batch(workspace, songs, None, out, options, notify)
    monitor = files_monitor(notify, on_file, on_progress, should_stop)
    return [_files_of(each, None) for each in run_batch(workspace, batch, monitor)]


def cover(
    workspace: Workspace,
    songs: Paths,
    voice: str,
    out: PathLike,
    options: CoverOptions | None = None,
    *,
    notify: Notify = log.warning,
    on_file: Callable[[Path], None] = lambda written: None,
    on_progress: OnProgress = lambda progress: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[SongFiles]:
    """Write `out/<stem>.wav` for each song: in stereo, at its rate, length and loudness.

    A song without singing is reported to `notify` and skipped. The rest is as in `convert`.
    """
    batch = new_batch(workspace, songs, voice, out, options or CoverOptions(), notify)
    monitor = files_monitor(notify, on_file, on_progress, should_stop)
    return [_files_of(each, each.result) for each in run_batch(workspace, batch, monitor)]


def _files_of(done: Converted, cover: Path | None) -> SongFiles:
    return SongFiles(
        song=done.source,
        cover=cover,
        vocals=done.stems.get(VOCALS),
        backing=done.stems.get(BACKING),
        converted_vocals=done.stems.get(CONVERTED_VOCALS),
        suggested_key_shift=done.suggested_key_shift,
    )
