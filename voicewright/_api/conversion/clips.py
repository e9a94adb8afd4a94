"""Convert clips into a voice, and report beforehand how their pitch will move."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from infer.audio.rates import FRAME_RATE, VOICED
from infer.audio.sources import find_sources
from infer.convert.task import ConvertTask
from infer.options import ConvertOptions, pitch_setting
from infer.voice import VoiceHeader
from runtime.errors import Notify, VoicewrightError
from runtime.files.archives import pack
from runtime.files.inputs import common_folder, find_files, pasted_path
from runtime.files.outputs import identity
from runtime.files.storage import scratch_folder
from runtime.progress import Monitor
from runtime.validation import check_value
from voicewright._api.conversion.live import LIVE_RATE, Stream
from voicewright._api.conversion.running import files_monitor, no_audio, run_conversion
from voicewright._api.jobs import CARD_WORKER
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
    results_folder,
)

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import ArrayLike, NDArray

    from infer.features.contour import Contour

_MAX_PITCH_POINTS = 1000


class Converter:
    """A converter loads a voice once, and then converts arrays or files into it.

    On a graphics card the voice lives in a worker process. That process gives the card's memory
    back after five idle minutes, when training starts, and on `close`; the next call loads the
    voice again. If the voice is trained further, the next call uses its new weights.
    """

    def __init__(
        self,
        workspace: Workspace,
        voice: str,
        options: ConvertOptions | None = None,
        *,
        notify: Notify = log.warning,
        on_progress: OnProgress = lambda progress: None,
    ) -> None:
        self._workspace, self._voice = workspace, voice
        self._options = options or ConvertOptions()
        self._monitor = Monitor(report=on_progress, notify=notify)
        task = _task(workspace, voice, [], workspace.root, self._options)
        run_conversion(workspace, task, self._monitor)

    def convert_array(
        self, samples: "ArrayLike", sample_rate: int, options: ConvertOptions | None = None
    ) -> "tuple[NDArray[float32], int]":
        """Return the converted samples and their rate.

        `samples` has the shape [time] or [time, channels], and holds floats from -1 to 1, int16 or
        int32. `options` replaces the converter's own for this call.
        """
        import numpy as np
        from scipy.io import wavfile

        from infer.audio.headers import SOURCE_RATES
        from voicewright._api.conversion.arrays import (
            as_floats,  # Late: the audio packages are slow to import.
        )

        rate = check_value("sample rate", int, sample_rate, SOURCE_RATES)
        with scratch_folder(self._workspace.root) as scratch:
            # As a file, the samples are checked and mixed as any other source is.
            with (source := scratch / "the array").open("wb") as file:
                wavfile.write(file, rate, as_floats(samples))
            chosen = options or self._options
            task = _task(self._workspace, self._voice, [source], scratch, chosen)
            [done] = run_conversion(self._workspace, replace(task, as_arrays=True), self._monitor)
            return np.load(done.result), done.sample_rate

    def convert_files(
        self,
        sources: Paths,
        out: PathLike,
        options: ConvertOptions | None = None,
        *,
        on_file: Callable[[Path], None] = lambda written: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> list[Path]:
        """Write `out/<stem>.wav` for each source and return those paths, as `convert` does."""
        return convert(
            *(self._workspace, sources, self._voice, out, options or self._options),
            notify=self._monitor.notify,
            on_file=on_file,
            on_progress=self._monitor.report,
            should_stop=should_stop,
        )

    def stream(
        self,
        sample_rate: int = LIVE_RATE,
        options: ConvertOptions | None = None,
        *,
        block_ms: int | None = None,
    ) -> Stream:
        """Start a live conversion. Without `block_ms`, a short trial chooses the block's length."""
        chosen = options or self._options
        return Stream(self._workspace, self._voice, chosen, sample_rate, block_ms, self._monitor)

    def close(self) -> None:
        """Give the graphics card's memory back now."""
        CARD_WORKER.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def convert(
    workspace: Workspace,
    sources: Paths,
    voice: str,
    out: PathLike,
    options: ConvertOptions | None = None,
    *,
    notify: Notify = log.warning,
    on_file: Callable[[Path], None] = lambda written: None,
    on_progress: OnProgress = lambda progress: None,
    should_stop: Callable[[], bool] = lambda: False,
    zip_to: PathLike | None = None,
) -> list[Path]:
    """Convert each source into `out/<stem>.wav`, and return those paths.

    Only a result of the same source, voice and settings is replaced. Else a number is added.
    An unusable source is reported to `notify` and skipped. Once `should_stop` is true, the file in
    hand is dropped and those before it are returned. `zip_to` also packs the results into a zip.
    """
    monitor = files_monitor(notify, on_file, on_progress, should_stop)
    root = common_folder(paths := as_paths(sources))
    return convert_batch(workspace, paths, voice, out, options, monitor, zip_to, root)


def convert_batch(
    workspace: Workspace,
    sources: Paths,
    voice: str,
    out: PathLike,
    options: ConvertOptions | None,
    monitor: Monitor,
    zip_to: PathLike | None = None,
    root: Path | None = None,
) -> list[Path]:
    """Do what `convert` does, and deliver a `Converted` for each result to the monitor."""
    files = find_sources(as_paths(sources), monitor.notify, Path(out).expanduser())
    task = replace(_task(workspace, voice, files, out, options or ConvertOptions()), root=root)
    archive = None if zip_to is None else Path(zip_to).expanduser()
    if archive and archive.suffix.lower() != ".zip":
        raise VoicewrightError(f"“{archive}” is no name for a zip. Give one that ends in .zip.")
    if not task.files:
        raise no_audio()
    written = [each.result for each in run_conversion(workspace, task, monitor)]
    if archive and written:
        pack(written, archive, task.out, set(map(identity, files)), monitor.notify)
    tidy_now_and_then(workspace)
    return written


def _task(
    workspace: Workspace, voice: str, files: list[Path], out: PathLike, options: ConvertOptions
) -> ConvertTask:
    return ConvertTask(
        voice=existing_voice(workspace, voice),
        files=tuple(files),
        out=Path(out).expanduser(),
        models=models_folder(workspace),
        options=options,
    )


@dataclass(frozen=True, kw_only=True)
class PitchReport:
    """This report says how a conversion would move a clip's pitch.

    voice_hz: the 5th, 50th and 95th percentile of the voice's own pitch, if that is known.
    source_hz, converted_hz: a value every `step_seconds`, and 0 where there is no pitch.
    """

    semitones: float
    voice_hz: tuple[float, float, float] | None
    step_seconds: float
    source_hz: tuple[float, ...]
    converted_hz: tuple[float, ...]


def check_pitch(
    workspace: Workspace, source: PathLike, voice: str, options: ConvertOptions | None = None
) -> PitchReport:
    """Report how a conversion would move a clip's pitch. This is quick and downloads nothing.

    Of a long clip, five minutes from all over it are used.
    """
    header, path = VoiceHeader.read(existing_voice(workspace, voice)), pasted_path(source)
    find_files([path])  # Refuses a path that does not exist.
    from infer.effects.tuning import pitch_range, semitones_for, transpose  # Late: it needs torch.

    options, own = options or ConvertOptions(), header.pitch_range
    chosen = ConvertOptions(track=options.track, start=options.start, end=options.end)
    if not header.config.get("pitched", True):
        options = ConvertOptions(pitch=0)
    tracks = _contour(path, path.stat().st_mtime_ns, results_folder(workspace), chosen).tracks
    voiced, step = tracks.voicing >= VOICED, -(-tracks.frames // _MAX_PITCH_POINTS)
    source_hz, converted_hz = (
        tuple(round(hz, 1) for hz in (f0_hz * voiced)[::step].tolist())
        for f0_hz in (tracks.f0_hz, transpose(tracks, options, own))
    )
    return PitchReport(
        semitones=semitones_for(pitch_setting(options), pitch_range(tracks), own),
        voice_hz=own.percentiles if own else None,
        step_seconds=step / FRAME_RATE,
        source_hz=source_hz,
        converted_hz=converted_hz,
    )


@functools.lru_cache(maxsize=4)
def _contour(path: Path, changed_at: int, scratch: Path, options: ConvertOptions) -> "Contour":
    """Track a clip's pitch. It is cached, because the page asks at every change of a control."""
    from infer.convert.clip import read_clip, span_of
    from infer.features.contour import contour_of
    from runtime.files.rows import spooling_in

    with spooling_in(scratch):
        audio = read_clip(path, options).audio
        return contour_of(audio.part(*span_of(audio, options)))
