"""Turn features of any length into audio in a Compact voice, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from infer.audio.chunks import plan_chunks
from infer.audio.loudness import ACTIVE_DB
from infer.audio.rates import CONTENT_RATE, FRAME_RATE, FRAMES_PER_CONTENT, Samples
from infer.engines.compact import enhance
from infer.engines.compact.network import WINDOW_HOPS, CompactNetwork, frame_phase
from infer.engines.compact.retrieval import fit_map
from infer.engines.compact.voice import CompactVoice
from infer.features.frames import BatchFeatures, ClipFeatures
from runtime.files.rows import Rows, blocks, collect, mapped
from runtime.progress import UNWATCHED, Meter

# A clip's average says as much about its words as about its speaker until it is this long.
_HALF_TRUST_FRAMES = FRAME_RATE // 2
# torch draws normal numbers in sixteens, so blocks of this size continue one another exactly.
_NOISE_BLOCK = 1 << 16
# Retrieval and the network give the same result at any chunk length, and run best on long chunks.
_FILTER_SECONDS = 20
# The content frames to each side that retrieval and the corrections to the filters look at.
_ENHANCEMENT_REACH = 9
# The most content frames that the linear map is fitted to.
_MAP_FRAMES = 2000


class Synthesiser:
    def __init__(
        self, voice: CompactVoice, device: torch.device, chunk_seconds: float = 20, seed: int = 0
    ) -> None:
        self.voice, self.device, self.chunk_seconds = voice, device, chunk_seconds
        self.seed = seed % 2**63
        self.network = voice.network.to(device)
        self.retrieval, self.enhancement = voice.retrieval, voice.network.config.finish

    @torch.no_grad()
    def synthesise(self, source: ClipFeatures, retrieval: float, meter: Meter = UNWATCHED) -> Rows:
        """Return one hop of audio for each frame."""
        filtering, drafting, rendering = meter.split([3, 1, 1])
        if self.enhancement.keeps_voicing:
            source = replace(source, f0_hz=enhance.hold_pitch(source.f0_hz, source.voicing))
        active = source.loudness_db > ACTIVE_DB
        trust = float(active.sum() / (active.sum() + _HALF_TRUST_FRAMES))
        embedded = replace(source, content=embed_all(self.network, source.content))
        matched = self._match_content(
            embedded.content, active[::FRAMES_PER_CONTENT], trust, retrieval
        )
        filters = collect(self._filters(replace(embedded, content=matched), retrieval, filtering))

        draft = collect(self._render(filters, torch.zeros(()), source, drafting))
        spectrum = enhance.mean_spectrum(self.network, draft, active)
        del draft  # For a long clip, this frees gigabytes of disk.
        correction = trust * enhance.balance(spectrum, self.voice.mean_spectrum)
        return collect(self._render(filters, correction, source, rendering))

    def _match_content(self, content: Rows, active: Tensor, trust: float, retrieval: float) -> Rows:
        """Remove the clip's own mean from its content, and shape the rest more as the voice's."""
        total = torch.stack([each.sum(dim=0) for each in _select_rows(content, active)]).sum(dim=0)
        centre = trust * total / active.sum().clamp(min=1)
        matrix = torch.eye(len(centre))
        if amount := trust * retrieval * self.network.config.spread_matching:
            pieces = (each - centre for each in _select_rows(content, active))
            scatter = sum((each.T @ each for each in pieces), torch.zeros_like(matrix))
            matrix = self.retrieval.spread_matcher(scatter, amount)
        if amount := trust * min(1, 2 * retrieval) * self.enhancement.linear_map:
            sampled = active & (active.cumsum(0) % (1 + int(active.sum()) // _MAP_FRAMES) == 0)
            sample = torch.cat(list(_select_rows(content, sampled)))
            if len(sample):
                centred = (sample - centre) @ matrix
                matrix = matrix @ fit_map(self.retrieval.moments(centred, self.enhancement), amount)
        return mapped(content, lambda rows, _: ((torch.as_tensor(rows) - centre) @ matrix).numpy())

    def _filters(self, embedded: ClipFeatures, retrieval: float, meter: Meter) -> Iterator[Samples]:
        reach = self.network.context_frames // FRAMES_PER_CONTENT + _ENHANCEMENT_REACH
        chunks = plan_chunks(len(embedded.content), _FILTER_SECONDS * CONTENT_RATE, reach)
        for chunk in meter.over(chunks):
            frames = chunk.times(FRAMES_PER_CONTENT)
            piece = embedded.cut(frames.context_start, frames.context_stop)
            blended = self.retrieval.blend(piece, retrieval, self.enhancement)
            yield self.filters_for(blended, piece)[frames.kept].numpy()

    def filters_for(self, blended: BatchFeatures, source: BatchFeatures) -> Tensor:
        """Predict the filters for features after retrieval, and correct them by those before it."""
        usual = self.voice.header.pitch_range
        blended = replace(blended, f0_hz=enhance.known_pitch(source.f0_hz, usual))
        filters = self.network.filters(blended.apply(lambda t: t[None].to(self.device)))
        filters = enhance.sharpen(filters[0].cpu(), source.voicing, self.enhancement)
        if self.enhancement.keeps_voicing:
            filters = enhance.lift_voiced(filters, source, self.network)
        return enhance.tune_formant(filters, source.f0_hz, usual, self.network)

    def _render(
        self, filters: Rows, correction: Tensor, source: ClipFeatures, meter: Meter
    ) -> Iterator[Samples]:
        """Yield audio in chunks that share one phase and one noise, so they need no cross-fade."""
        hop, noise = self.network.hop, _Noise(self.seed)
        tracks = (source.f0_hz, source.voicing, frame_phase(source.f0_hz))
        chunks = plan_chunks(source.frames, int(self.chunk_seconds * FRAME_RATE), 2 * WINDOW_HOPS)
        for chunk in meter.over(chunks):
            samples = chunk.times(hop)
            inputs = [
                torch.from_numpy(filters[chunk.context]) + correction,
                *(track[chunk.context] for track in tracks),
                noise.read(samples.context),
            ]
            rendered = self.network.render(*(t[None].to(self.device) for t in inputs))
            yield rendered[0, samples.kept].cpu().numpy()


def embed_all(network: CompactNetwork, content: Rows) -> Rows:
    device = network.window.device
    pieces = (torch.from_numpy(block).to(device).float() for block in blocks(content))
    return collect(network.embed(piece).cpu().numpy() for piece in pieces)


class _Noise:
    """This endless white noise is read in spans that may overlap but never start earlier."""

    def __init__(self, seed: int) -> None:
        self.draws = torch.Generator().manual_seed(seed)
        self.held, self.start = torch.empty(0), 0

    def read(self, span: slice) -> Tensor:
        self.held, self.start = self.held[span.start - self.start :], span.start
        missing = range(len(self.held), span.stop - span.start, _NOISE_BLOCK)
        drawn = [torch.randn(_NOISE_BLOCK, generator=self.draws) for _ in missing]
        self.held = torch.cat([self.held, *drawn])
        return self.held[: span.stop - span.start]


def _select_rows(rows: Rows, chosen: Tensor) -> Iterator[Tensor]:
    size = _FILTER_SECONDS * CONTENT_RATE
    for piece, wanted in zip(blocks(rows, size), chosen.split(size), strict=True):
        yield torch.from_numpy(piece)[wanted]
