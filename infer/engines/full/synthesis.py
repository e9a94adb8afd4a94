"""Turn features of any length into audio in a Full voice, a chunk at a time."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from infer.audio.grid import FRAME_RATE, FRAMES_PER_CONTENT, VOICED, Chunk, Samples, plan_chunks
from infer.engines.full.config import SOVITS
from infer.engines.full.prior import Frames, SovitsPrior, volume_of
from infer.engines.full.retrieval import CentredRetrieval
from infer.engines.full.voice import FullVoice
from infer.engines.room import ROOM_FRAMES
from infer.features.frames import Features
from infer.kernels.threads import lanes_on, parallel_map
from infer.options import NO_PROTECTION, ConvertOptions
from runtime.files.lazy_array import LazyArray, Spool, concatenate, part_of
from runtime.hardware.system import return_freed_memory
from runtime.messages import UNREPORTED, Reporter

_BLOCK_FRAMES = 100
PRIOR, SOURCE, PHASE = range(3)
# Attention costs the square of this length, and each chunk gets some of its neighbours as context.
_LATENT_FRAMES, _LATENT_CONTEXT = 2000, 100
_LOWEST_PREDICTED_HZ = 20.0
# At 4 seconds it would be a little faster, and need half a gigabyte more.
_PROCESSOR_CHUNK_SECONDS = 0.8


@dataclass(frozen=True, kw_only=True)
class FrameInputs:
    """This holds a whole clip on the network's frame grid. Content stays on the encoder's."""

    content: LazyArray  # [content frames, width]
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
        row = voice.header.speaker_row(options.speaker)
        self.network, self.retrieval = voice.network(device), voice.retrieval(device, row)
        self.row, self.speaker = row, self.network.speaker([row])
        self.noise = Noise(options.seed)
        self.hop = voice.config.hop
        self.rate = voice.header.sample_rate
        self.first_phase = self.noise.phase_offsets(self.network.sines)
        # The network's frames for each of ours: so-vits-svc has about 86 a second.
        self.pace = self.rate / (FRAME_RATE * self.hop)
        if device.type == "cpu":
            chunk_seconds = min(chunk_seconds, _PROCESSOR_CHUNK_SECONDS)
        self.chunk_frames = max(1, int(chunk_seconds * self.rate / self.hop))

    def inputs(self, features: Features, at: Tensor | None = None) -> FrameInputs:
        """Read features at the network's frames: all of them, or those at these of our frames."""
        if at is None:
            if isinstance(self.retrieval, CentredRetrieval):
                features = self.retrieval.matched(features, self.options.retrieval)
            frames = features.frames * self.rate // (FRAME_RATE * self.hop)
            at = torch.arange(frames, dtype=torch.float64) * (FRAME_RATE * self.hop) / self.rate
        nearest = at.round().long().clamp(max=features.frames - 1)
        voiced = features.voicing[nearest] >= VOICED
        f0_hz = features.f0_hz[nearest] * voiced
        if self.network.config.family == SOVITS:
            f0_hz = torch.from_numpy(fill_gaps_early(f0_hz.numpy()))
        elif self.options.fill_pitch_gaps:
            f0_hz = torch.from_numpy(fill_gaps(f0_hz.numpy()))
        return FrameInputs(
            content=features.content,
            content_rows=at.long() // FRAMES_PER_CONTENT,
            f0_hz=f0_hz,
            voiced=voiced,
            volume=volume_of(features.loudness_db[nearest]),
        )

    @torch.no_grad()
    def synthesise(
        self, inputs: FrameInputs, samples: slice | None = None, reporter: Reporter = UNREPORTED
    ) -> LazyArray:
        """Return one hop of audio for each frame, or only those samples of it."""
        (drawing, decoding), frames = reporter.split([1, 10]), len(inputs.f0_hz)
        spool, f0_hz = Spool(), torch.empty(frames)
        for chunk in drawing.over(plan_chunks(frames, _LATENT_FRAMES, _LATENT_CONTEXT)):
            drawn, used_hz = self.latent(inputs, chunk.context)
            spool.append(drawn[chunk.kept].numpy())
            f0_hz[chunk.start : chunk.stop] = used_hz[chunk.kept]
        latent, phase = spool.array(), self.phase(f0_hz, self.first_phase)
        return_freed_memory()  # The decoder's threads cannot reuse what this one has freed.

        samples = samples or slice(0, frames * self.hop)
        start, stop = samples.start // self.hop, min(frames, samples.stop // self.hop + 1)
        reach = self.network.decoder.context_frames

        def read(chunk: Chunk) -> tuple[Tensor, Tensor, Tensor, Chunk]:
            begin, end = start + chunk.start, start + chunk.stop
            tile = Chunk(max(0, begin - reach), begin, end, min(frames, end + reach))
            span = tile.context
            return torch.from_numpy(latent[span]), f0_hz[span], phase[span], tile

        tiles = plan_chunks(stop - start, self.chunk_frames, 0, lanes_on(self.device))
        pieces = map(read, decoding.over(tiles))
        dry = parallel_map(lambda given: self.decode(*given), pieces, len(tiles), self.device)
        sound = concatenate(map(Reflections(self), dry))
        return part_of(sound, samples.start - start * self.hop, samples.stop - start * self.hop)

    def latent(self, inputs: FrameInputs, span: slice, offset: int = 0) -> tuple[Tensor, Tensor]:
        """Return the latent, [frames, channels], and its f0. `offset` moves the noise."""
        frames, prior = self.frames(inputs, span), self.network.prior
        if self.options.predict_pitch and isinstance(prior, SovitsPrior):
            f0_hz = prior.predict_f0(frames, self.speaker).clamp(min=_LOWEST_PREDICTED_HZ)
            frames = replace(frames, f0_hz=f0_hz)
        drawn = slice(span.start + offset, span.stop + offset)
        noise = self.noise.white(PRIOR, drawn, self.network.config.latent_channels)
        latent = self.network.latent(frames, self.speaker, noise.T[None].to(self.device))
        return latent[0].T.cpu(), frames.f0_hz[0].cpu()

    def phase(self, f0_hz: Tensor, first: Tensor) -> Tensor:
        """Return each sine's phase as each frame begins, [frames, sines]."""
        source = self.network.source
        return source.frame_phase(f0_hz[None], first[None])[0] if source else f0_hz[:, None] * 0

    def decode(self, latent: Tensor, f0_hz: Tensor, phase: Tensor, tile: Chunk) -> Samples:
        """Render the frames that a tile keeps. The three tracks cover its context."""
        sines = self.network.sines
        noise = self.noise.white(SOURCE, tile.context, self.hop * sines).reshape(-1, sines)
        latent, f0_hz, noise, phase = (
            t[None].to(self.device) for t in (latent.T, f0_hz, noise, phase)
        )
        sound = self.network.render(latent, f0_hz, self.speaker, noise, phase, tile.kept)
        return sound[0].cpu().numpy()

    def frames(self, inputs: FrameInputs, span: slice) -> Frames:
        """Return the network's input for part of the clip, after retrieval and protection."""
        rows, voiced = inputs.content_rows[span], inputs.voiced[span].to(self.device)
        own = torch.as_tensor(inputs.content[int(rows[0]) : int(rows[-1]) + 1])
        own, rows = own.to(self.device, torch.float32), rows - rows[0]
        content = self.retrieval.blend(own, self.options.retrieval)[rows]
        if self.network.config.pitched and self.options.protect < NO_PROTECTION:
            protected = self.retrieval.blend(own, 0)[rows].lerp(content, self.options.protect)
            content = torch.where(voiced[:, None], content, protected)
        frames = Frames(
            content=content, f0_hz=inputs.f0_hz[span], voiced=voiced, volume=inputs.volume[span]
        )
        return frames.apply(lambda tensor: tensor[None].to(self.device))


class Reflections:
    """This adds the voice's room, if it has one, to the pieces of a sound in their order."""

    def __init__(self, synthesiser: Synthesiser) -> None:
        self.network, self.row = synthesiser.network, synthesiser.row
        self.tail = torch.zeros(ROOM_FRAMES * synthesiser.hop, device=synthesiser.device)

    def __call__(self, dry: Samples) -> Samples:
        if not self.network.room:
            return dry
        joined, reach = torch.cat([self.tail, self.tail.new_tensor(dry)]), len(self.tail)
        self.tail = joined[-reach:]
        return self.network.in_room(joined[None], [self.row])[0, reach:].cpu().numpy()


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


def fill_gaps(f0_hz: Samples) -> Samples:
    """Bridge the zeros with straight lines, holding the ends."""
    known = np.flatnonzero(f0_hz > 0)
    if len(known) == 0:
        return f0_hz
    return np.interp(np.arange(len(f0_hz)), known, f0_hz[known]).astype(np.float32)


def fill_gaps_early(f0_hz: Samples) -> Samples:
    """Bridge the zeros as so-vits-svc does: each glide arrives one frame before its gap ends."""
    voiced = np.flatnonzero(f0_hz > 0)
    if len(voiced) > 1 and voiced[-1] == len(f0_hz) - 1 and voiced[-2] < len(f0_hz) - 2:
        voiced = voiced[:-1]  # A last frame on its own does not end a gap.
    after_gaps = voiced[1:][np.diff(voiced) > 1]
    known = np.zeros_like(f0_hz)
    known[voiced], known[after_gaps - 1] = f0_hz[voiced], f0_hz[after_gaps]
    return fill_gaps(known)
