"""Feed files through a live stream, and write them as they would be heard."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from infer.audio.grid import Samples
from infer.audio.waveform import Audio
from infer.convert.batch import Source, recipe_of
from infer.convert.results import Converted
from infer.options import ConvertOptions
from runtime.files.lazy_array import concatenate, pad_or_trim
from runtime.messages import Monitor, Reporter
from voicewright._api.conversion.live import LIVE_RATE, Stream
from voicewright._api.conversion.runner import new_batch, no_audio
from voicewright._api.workspace import Paths, Workspace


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
    batch = new_batch(workspace, sources, voice, out, options, monitor.notify)
    path, done = workspace.existing_voice(voice), list[Converted]()
    monitor = replace(monitor.without_repeats(), deliver=done.append)
    delay_ms, working_seconds, seconds = 0, 0.0, 0.0

    def work(source: Source) -> Converted:
        nonlocal block_ms, delay_ms, working_seconds, seconds
        decoded = source.read(options, source.reporter.part(0, 0))
        stream = Stream(workspace, voice, options, LIVE_RATE, block_ms, monitor)
        delay_ms, block_ms = stream.delay_ms, stream.delay_ms - stream.look_ahead_ms
        heard = Audio(concatenate(_heard(stream, decoded.audio, source.reporter)), LIVE_RATE)
        working_seconds += stream.load * heard.seconds
        seconds += heard.seconds
        recipe = recipe_of(source.file, path, options, "live", block_ms)
        return source.save(heard, decoded.origin, options, recipe, source.reporter.part(1, 1))

    batch.for_each(work, "Streaming", monitor)
    if not (done and block_ms):
        raise no_audio(batch)
    load, written = round(working_seconds / seconds, 3), [each.result for each in done]
    return Simulation(delay_ms=delay_ms, block_ms=block_ms, load=load, files=written)


def _heard(stream: Stream, source: Audio, reporter: Reporter) -> Iterator[Samples]:
    samples, block = source.resampled(LIVE_RATE).samples, stream.block_samples
    length = len(samples) + stream.look_ahead_ms * LIVE_RATE // 1000
    padded = pad_or_trim(samples, length + block)
    yield np.zeros(block, np.float32)
    for start in reporter.over(range(0, length, block)):
        yield stream.process(padded[start : start + block])[: length - start]
