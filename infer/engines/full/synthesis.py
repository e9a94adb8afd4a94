"""Turn features of any length into audio in a Full voice, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from infer.audio.chunks import Chunk, plan_chunks
from infer.engines.full.prior import Frames, SovitsPrior
from infer.engines.full.voice import FullVoice
from infer.kernels.threads import lanes_on, parallel_map
from infer.options import NO_PROTECTION, ConvertOptions
from runtime.files.rows import Rows, collect
from runtime.hardware.system import return_freed_memory
from runtime.progress import UNWATCHED, Meter

_BLOCK_FRAMES = 100
PRIOR, SOURCE, PHASE = range(3)
_NEIGHBOURS = 8
_QUERY_BLOCK = 256
# Attention costs the square of this length, and each chunk gets some of its neighbours as context.
_LATENT_FRAMES, _LATENT_CONTEXT = 2000, 100
_LOWEST_PREDICTED_HZ = 20.0
# At 4 seconds it would be a little faster, and need half a gigabyte more.
_PROCESSOR_CHUNK_SECONDS = 0.8


@dataclass(frozen=True, kw_only=True)
class FrameInputs:
    """This holds a whole clip on the network's frame grid. Content stays on the encoder's."""

    content: Rows  # [content frames, width]
    content_rows: Tensor  # [frames]: the row of `content` that each frame uses
    f0_hz: Tensor  # [frames]
    voiced: Tensor  # [frames]
    volume: Tensor  # [frames]


class Synthesiser:
    def __init__(
        self,
        voice: FullVoice,
        options: ConvertOptions,
        device: torch.device,
        chunk_seconds: float = 4,
    ) -> None:
        self.options, self.device = options, device
        self.network = voice.network(device)
        self.speaker = self.network.speaker([voice.header.speaker_row(options.speaker)])
        self.retrieval = Retrieval(voice.retrieval_vectors.to(device))
        self.noise = Noise(options.seed)
        self.hop = voice.config.hop
        if device.type == "cpu":
            chunk_seconds = min(chunk_seconds, _PROCESSOR_CHUNK_SECONDS)
        self.chunk_frames = max(1, int(chunk_seconds * voice.header.sample_rate / self.hop))

    @torch.no_grad()
    def synthesise(
        self, inputs: FrameInputs, start: int, stop: int, meter: Meter = UNWATCHED
    ) -> Iterator[Tensor]:
        """Yield one hop of audio per frame from `start` to `stop`, in pieces that join exactly."""
        drawing, decoding = meter.split([1, 10])
        chunks = drawing.over(plan_chunks(len(inputs.f0_hz), _LATENT_FRAMES, _LATENT_CONTEXT))
        f0_hz = torch.empty_like(inputs.f0_hz)[None]
        latent = collect(self._latent(inputs, chunk, f0_hz[0]).numpy() for chunk in chunks)
        return_freed_memory()  # The decoder's threads cannot reuse what this one has freed.
        source, sines = self.network.source, self.network.sines
        offsets = self.noise.phase_offsets(sines)[None]
        phase = source.frame_phase(f0_hz, offsets) if source else None
        reach = self.network.decoder.context_frames

        def arguments_for(chunk: Chunk) -> list[Any]:
            begin, end = start + chunk.start, start + chunk.stop
            tile = Chunk(max(0, begin - reach), begin, end, min(f0_hz.shape[1], end + reach))
            noise = self.noise.white(SOURCE, tile.context, self.hop * sines)
            return [
                torch.from_numpy(latent[tile.context]).T[None].to(self.device),
                f0_hz[:, tile.context].to(self.device),
                self.speaker,
                noise.reshape(1, -1, sines).to(self.device),
                None if phase is None else phase[:, tile.context].to(self.device),
                tile.kept,
            ]

        def render(given: list[Any]) -> Tensor:
            return self.network.render(*given)[0].cpu()

        tiles = plan_chunks(stop - start, self.chunk_frames, 0, lanes_on(self.device))
        pieces = map(arguments_for, decoding.over(tiles))
        yield from parallel_map(render, pieces, len(tiles), self.device)

    def frames(self, inputs: FrameInputs, span: slice) -> Frames:
        """Return the network's input for part of the clip, after retrieval and protection."""
        rows, voiced = inputs.content_rows[span], inputs.voiced[span].to(self.device)
        own = torch.as_tensor(inputs.content[int(rows[0]) : int(rows[-1]) + 1])
        own, rows = own.to(self.device, torch.float32), rows - rows[0]
        content = self.retrieval.blend(own, self.options.retrieval)[rows]
        if self.network.config.pitched and self.options.protect < NO_PROTECTION:
            protected = own[rows].lerp(content, self.options.protect)
            content = torch.where(voiced[:, None], content, protected)
        frames = Frames(
            content=content, f0_hz=inputs.f0_hz[span], voiced=voiced, volume=inputs.volume[span]
        )
        return frames.apply(lambda tensor: tensor[None].to(self.device))

    def _latent(self, inputs: FrameInputs, chunk: Chunk, used_f0_hz: Tensor) -> Tensor:
        """Return a chunk's latent, [frames, channels], and write its f0 into `used_f0_hz`."""
        frames, prior = self.frames(inputs, chunk.context), self.network.prior
        if self.options.predict_pitch and isinstance(prior, SovitsPrior):
            f0_hz = prior.predict_f0(frames, self.speaker).clamp(min=_LOWEST_PREDICTED_HZ)
            frames = replace(frames, f0_hz=f0_hz)
        noise = self.noise.white(PRIOR, chunk.context, self.network.config.latent_channels)
        latent = self.network.latent(frames, self.speaker, noise.T[None].to(self.device))
        used_f0_hz[chunk.start : chunk.stop] = frames.f0_hz[0, chunk.kept].cpu()
        return latent[0, :, chunk.kept].T.cpu()


class Noise:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def white(self, stream: int, frames: slice, width: int) -> Tensor:
        """Return standard normal noise, [frames, width]."""
        first, last = frames.start // _BLOCK_FRAMES, (frames.stop - 1) // _BLOCK_FRAMES
        blocks = [
            self._generator(stream, block).standard_normal((_BLOCK_FRAMES, width), np.float32)
            for block in range(first, last + 1)
        ]
        skipped = first * _BLOCK_FRAMES
        return torch.from_numpy(np.vstack(blocks)[frames.start - skipped : frames.stop - skipped])

    def phase_offsets(self, sines: int) -> Tensor:
        """Return each sine's starting phase in cycles. The fundamental always starts at 0."""
        return torch.tensor([0.0, *self._generator(PHASE, 0).random(sines - 1)])

    def _generator(self, stream: int, block: int) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, stream, block])


class Retrieval:
    """This searches exactly, by distance. RVC searches one list of its index, so it can miss."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors.float()
        self.half_norms = self.vectors.square().sum(dim=1) / 2

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return rows and their squared distances, [queries, neighbours], nearest first."""
        closeness = queries @ self.vectors.T - self.half_norms
        rows = closeness.topk(min(_NEIGHBOURS, len(self.vectors))).indices
        return rows, (self.vectors[rows] - queries[:, None]).square().sum(dim=2)

    def blend(self, content: Tensor, amount: float) -> Tensor:
        if amount == 0 or len(self.vectors) == 0:
            return content
        found = torch.cat([self._average(block) for block in content.split(_QUERY_BLOCK)])
        return content.lerp(found, amount)

    def _average(self, queries: Tensor) -> Tensor:
        rows, squared_distances = self.nearest(queries)
        # Weights go as 1/d². Through logarithms, an exact match gives 1 and not NaN.
        weights = (-2 * squared_distances.clamp(min=1e-30).log()).softmax(dim=1)
        return (weights[..., None] * self.vectors[rows]).sum(dim=1)
