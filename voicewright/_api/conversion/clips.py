"""Convert clips, and report beforehand how a pitch will move."""

import functools
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from infer.audio.grid import FRAME_RATE, SOURCE_RATES, VOICED, Samples
from infer.options import ConvertOptions
from infer.voice import VoiceHeader
from runtime.files.archives import pack
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import scratch_folder
from runtime.files.user_files import find_files, identity, pasted_path
from runtime.hardware.plan import Plan
from runtime.messages import Stopped, VoicewrightError
from runtime.validation import check_value
from voicewright._api.conversion.edits import People, Spans, with_edits
from voicewright._api.conversion.live import LIVE_RATE, Stream, as_array
from voicewright._api.conversion.runner import Runner, new_batch, run_batch
from voicewright._api.jobs import CARD_WORKER
from voicewright._api.workspace import Callbacks, PathLike, Paths, Workspace, monitor_of

if TYPE_CHECKING:
    from infer.convert.clip import ArrayTask
    from infer.features.analysis import Contour

_MAX_PITCH_POINTS, _MAX_CHANNELS = 1000, 8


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
        **callbacks: Unpack[Callbacks],
    ) -> None:
        self._workspace, self._voice = workspace, voice
        self._options = options or ConvertOptions()
        self._callbacks, self._monitor = callbacks, monitor_of(**callbacks)
        runner = Runner(workspace, self._options, self._monitor.without_repeats())
        while True:
            with runner.attempt():
                runner.call(self._task(self._options, runner.plan))()
                return

    def convert_array(
        self, samples: ArrayLike, sample_rate: int, options: ConvertOptions | None = None
    ) -> tuple[Samples, int]:
        """Return the converted samples and their rate.

        `samples` has the shape [time] or [time, channels], and holds floats from -1 to 1, int16 or
        int32. `options` replaces the converter's own for this call.
        """
        rate = check_value("sample rate", int, sample_rate, SOURCE_RATES)
        floats, options = _as_floats(samples), options or self._options
        runner = Runner(self._workspace, options, self._monitor.without_repeats())
        while True:
            with runner.attempt() as plan:
                task = replace(self._task(options, plan), samples=floats, sample_rate=rate)
                return runner.call(task)()

    def convert_files(
        self,
        sources: Paths,
        out: PathLike,
        options: ConvertOptions | None = None,
        **callbacks: Unpack[Callbacks],
    ) -> list[Path]:
        """Write `out/<stem>.wav` for each source and return those paths, as `convert` does."""
        chosen, both = options or self._options, self._callbacks | callbacks
        return convert(self._workspace, sources, self._voice, out, chosen, **both)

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

    def _task(self, options: ConvertOptions, plan: Plan) -> "ArrayTask":
        from infer.convert.clip import ArrayTask  # Late: torch takes seconds to import.

        path, models = self._workspace.existing_voice(self._voice), self._workspace.models
        return ArrayTask(voice=path, models=models, options=options, plan=plan)


def convert(
    workspace: Workspace,
    sources: Paths,
    voice: str | None,
    out: PathLike,
    options: ConvertOptions | None = None,
    *,
    people: People | None = None,
    spans: Spans | None = None,
    zip_to: PathLike | None = None,
    **callbacks: Unpack[Callbacks],
) -> list[Path]:
    """Convert each source into `out/<stem>.wav`, and return those paths.

    Only a result of the same source, voice and settings is replaced. Else a number is added.
    An unusable source is reported to `notify` and skipped. Once `should_stop` is true, the file in
    hand is dropped and those before it are returned. `zip_to` also packs the results into a zip.

    `people` gives a voice to some of those whom `find_people` numbers in the same sources. `spans`
    is a list of `Span`, or the path of Audacity's labels. With either, all else stays as it was,
    and `voice` is only for those that name none.
    """
    monitor = monitor_of(**callbacks)
    batch = new_batch(workspace, sources, voice, out, options or ConvertOptions(), monitor.notify)
    archive = None if zip_to is None else Path(zip_to).expanduser()
    if archive and archive.suffix.lower() != ".zip":
        raise VoicewrightError(f"“{archive}” is no name for a zip. Give one that ends in .zip.")
    try:
        with scratch_folder(workspace.root) if spans else nullcontext(Path()) as scratch:
            batch = with_edits(workspace, batch, voice, people, spans, scratch, monitor)
            written = [each.result for each in run_batch(workspace, batch, monitor)]
    except Stopped:
        return []
    if archive and written:
        pack(written, archive, batch.out, set(map(identity, batch.files)), monitor.notify)
    return written


def _as_floats(samples: ArrayLike) -> Samples:
    """Return [time, channels] from -1 to 1."""
    array = as_array(samples)
    if array.dtype in (np.int16, np.int32):
        array = array / -float(np.iinfo(array.dtype).min)
    channels = (*array.shape, 1)[1] if array.ndim in (1, 2) else 0
    if array.dtype.kind != "f" or not 1 <= channels <= _MAX_CHANNELS:
        raise VoicewrightError(
            f"The samples are {array.dtype} in the shape {list(array.shape)}. Give floats, int16 "
            f"or int32 as [time] or [time, channels], with at most {_MAX_CHANNELS} channels."
        )
    return array.reshape(len(array), channels).astype(np.float32)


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
    header, path = VoiceHeader.read(workspace.existing_voice(voice)), pasted_path(source)
    find_files([path])  # Refuses a path that does not exist.
    from infer.effects.tuning import pitch_range, semitones_for, transposed  # Late: it needs torch.

    options = options or ConvertOptions()
    own = header.pitch_of(options.speaker)
    chosen = ConvertOptions(track=options.track, start=options.start, end=options.end)
    if not header.config.get("pitched", True):
        options = ConvertOptions(pitch=0)
    tracks = _contour(path, path.stat().st_mtime_ns, workspace.results, chosen).tracks
    voiced, step = tracks.voicing >= VOICED, -(-tracks.frames // _MAX_PITCH_POINTS)
    source_hz, converted_hz = (
        tuple(round(hz, 1) for hz in (f0_hz * voiced)[::step].tolist())
        for f0_hz in (tracks.f0_hz, transposed(tracks, options, own).f0_hz)
    )
    return PitchReport(
        semitones=semitones_for(options.pitch_setting, pitch_range(tracks), own),
        voice_hz=own.percentiles if own else None,
        step_seconds=step / FRAME_RATE,
        source_hz=source_hz,
        converted_hz=converted_hz,
    )


@functools.lru_cache(maxsize=4)
def _contour(path: Path, changed_at: int, scratch: Path, options: ConvertOptions) -> "Contour":
    """Track a clip's pitch. It is cached, because the page asks at every change of a control."""
    from infer.audio.read import read_recording  # Late, as above.
    from infer.convert.clip import span_of
    from infer.features.analysis import contour_of

    with spooling_in(scratch):
        source = read_recording(path, track=options.track, keep_time=True)
        return contour_of(source.audio.part(*span_of(source, options)))
