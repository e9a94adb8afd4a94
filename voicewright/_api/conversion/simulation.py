"""Feed files through a live stream, and write them as they would be heard."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from infer.audio.rates import Samples
from infer.audio.read import read_recording
from infer.audio.sources import find_sources
from infer.audio.waveform import Audio
from infer.convert.files import Source, each_source, report_flaws
from infer.convert.saving import Saving, recipe_of
from infer.convert.task import Converted, FilesTask
from infer.options import ConvertOptions
from runtime.files.rows import collect, pad_or_trim
from runtime.progress import Meter, Monitor
from voicewright._api.conversion.live import LIVE_RATE, Stream
from voicewright._api.conversion.running import no_audio
from voicewright._api.workspace import Paths, Workspace, as_paths, existing_voice, models_folder


@dataclass(frozen=True, kw_only=True)
class Simulation:
    delay_ms: int
    block_ms: int
    load: float
    files: list[Path]


def simulate(
    workspace: Workspace,
    sources: Paths,
    voice: str,
    out: Path,
    options: ConvertOptions,
    block_ms: int | None,
    monitor: Monitor,
) -> Simulation:
    """Give each file a new stream, so that no result depends on the files before it."""
    path = existing_voice(workspace, voice)
    files, done = find_sources(as_paths(sources), monitor.notify, out), list[Converted]()
    monitor = replace(monitor.without_repeats(), deliver=done.append)
    delay_ms, working_seconds, seconds = 0, 0.0, 0.0

    def work(source: Source) -> Converted:
        nonlocal block_ms, delay_ms, working_seconds, seconds
        decoded = read_recording(source.file, keep_time=True)
        report_flaws(decoded, options, source.warn)
        stream = Stream(workspace, voice, options, LIVE_RATE, block_ms, monitor)
        delay_ms, block_ms = stream.delay_ms, stream.delay_ms - stream.look_ahead_ms
        heard = Audio(collect(_heard(stream, decoded.audio, source.meter)), LIVE_RATE)
        working_seconds += stream.load * heard.seconds
        seconds += heard.seconds
        saving = Saving(source.file, decoded.origin, options, source.taken, monitor.notify)
        recipe = recipe_of(source.file, path, options, "live", block_ms)
        result = saving.save(heard, source.wanted, recipe, source.meter.part(1, 1))
        return Converted(source=source.shown, result=result, sample_rate=LIVE_RATE)

    task = FilesTask(files=tuple(files), out=out, models=models_folder(workspace), options=options)
    each_source(task, monitor, "Streaming", work)
    if not (done and block_ms):
        raise no_audio()
    load, written = round(working_seconds / seconds, 3), [each.result for each in done]
    return Simulation(delay_ms=delay_ms, block_ms=block_ms, load=load, files=written)


def _heard(stream: Stream, source: Audio, meter: Meter) -> Iterator[Samples]:
    samples, block = source.resampled(LIVE_RATE).samples, stream.block_samples
    length = len(samples) + stream.look_ahead_ms * LIVE_RATE // 1000
    padded = pad_or_trim(samples, length + block)
    yield np.zeros(block, np.float32)
    for start in meter.over(range(0, length, block)):
        yield stream.process(padded[start : start + block])[: length - start]
