"""Separate songs into vocals and backing, and make covers of them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from infer.audio.sources import find_sources
from infer.audio.tags import ALL_TAGS
from infer.convert.task import BACKING, CONVERTED_VOCALS, VOCALS, SongTask
from infer.song_options import CoverOptions
from runtime.errors import Notify
from runtime.files.inputs import common_folder
from runtime.progress import Monitor
from voicewright._api.conversion.running import files_monitor, no_audio, run_conversion
from voicewright._api.storage import tidy_now_and_then
from voicewright._api.workspace import (
    OnProgress,
    PathLike,
    Paths,
    Workspace,
    as_paths,
    existing_voice,
    log,
    models_folder,
    stems_folder,
)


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
    monitor = files_monitor(notify, on_file, on_progress, should_stop)
    return song_batch(workspace, songs, None, out, options, monitor)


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
    monitor = files_monitor(notify, on_file, on_progress, should_stop)
    path = existing_voice(workspace, voice)
    return song_batch(workspace, songs, path, out, options or CoverOptions(), monitor)


def song_batch(
    workspace: Workspace,
    songs: Paths,
    voice: Path | None,
    out: PathLike,
    options: CoverOptions,
    monitor: Monitor,
) -> list[SongFiles]:
    """Cover the songs, or without a voice only separate them. Each delivers a `Converted`."""
    paths, folder = as_paths(songs), Path(out).expanduser()
    if not (files := find_sources(paths, monitor.notify, folder, tags=ALL_TAGS)):
        raise no_audio(SongTask.lacking)
    task = SongTask(
        files=tuple(files),
        voice=voice,
        out=folder,
        root=common_folder(paths),
        models=models_folder(workspace),
        cache=stems_folder(workspace),
        options=options._for_conversion(),
        song=options,
    )
    done = run_conversion(workspace, task, monitor)
    tidy_now_and_then(workspace)
    return [
        SongFiles(
            song=each.source,
            cover=each.result if voice else None,
            vocals=each.stems.get(VOCALS),
            backing=each.stems.get(BACKING),
            converted_vocals=each.stems.get(CONVERTED_VOCALS),
            suggested_key_shift=each.suggested_key_shift,
        )
        for each in done
    ]
