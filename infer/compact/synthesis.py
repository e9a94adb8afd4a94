"""Features of any length to audio in a Compact voice, a chunk at a time."""

from dataclasses import replace

import torch
from torch import Tensor

from infer.chunks import plan_chunks
from infer.compact import timbre
from infer.compact.network import WINDOW_HOPS, CompactNetwork
from infer.compact.retrieval import Retrieval
from infer.compact.source import frame_phase
from infer.compact.voice import CompactVoice
from infer.features import Features
from infer.loudness import ACTIVE_DB
from infer.rates import CONTENT_RATE, FRAME_RATE, FRAMES_PER_CONTENT

_EMBED_BLOCK = 4096
# A clip's average says as much about its words as about its speaker until it is this long.
_HALF_TRUST_FRAMES = FRAME_RATE // 2


def embed_all(network: CompactNetwork, content: Tensor) -> Tensor:
    device = network.window.device
    blocks = content.split(_EMBED_BLOCK)
    return torch.cat([network.embed(block.to(device).float()).cpu() for block in blocks])


class Synthesiser:
    def __init__(
        self, voice: CompactVoice, device: torch.device, chunk_seconds: float = 20, seed: int = 0
    ) -> None:
        self.voice, self.device, self.chunk_seconds = voice, device, chunk_seconds
        self.seed = seed % 2**63
        self.network = voice.network.to(device)
        self.retrieval = Retrieval(voice.retrieval_vectors, voice.retrieval_loudness_db)

    @torch.no_grad()
    def synthesise(self, source: Features, retrieval: float) -> Tensor:
        """One hop of audio for each frame."""
        active = source.loudness_db > ACTIVE_DB
        trust = float(active.sum() / (active.sum() + _HALF_TRUST_FRAMES))
        content = embed_all(self.network, source.content)
        if len(spoken := content[active[::FRAMES_PER_CONTENT]]):
            content -= trust * spoken.mean(dim=0)
        features = self.retrieval.blend(replace(source, content=content), retrieval)

        filters = timbre.sharpen(self._filters(features), features.voicing)
        draft = self._render(filters, features)
        spectrum = timbre.mean_spectrum(self.network, draft, active)
        correction = trust * timbre.balance(spectrum, self.voice.mean_spectrum)
        return self._render(filters + correction, features)

    def _filters(self, features: Features) -> Tensor:
        parts = []
        for chunk in plan_chunks(
            len(features.content),
            int(self.chunk_seconds * CONTENT_RATE),
            self.network.context_frames // FRAMES_PER_CONTENT + 1,
        ):
            frames = chunk.times(FRAMES_PER_CONTENT)
            piece = features.cut(frames.context_start, frames.context_stop)
            filters = self.network.filters(piece.apply(lambda t: t[None].to(self.device)))
            parts.append(filters[0, frames.kept].cpu())
        return torch.cat(parts)

    def _render(self, filters: Tensor, features: Features) -> Tensor:
        """Chunks share one phase and one noise, so they join without a cross-fade or a seam."""
        hop = self.network.hop
        phase = frame_phase(features.f0_hz)
        draws = torch.Generator().manual_seed(self.seed)
        noise = torch.randn(features.frames * hop, generator=draws)
        audio = torch.empty_like(noise)
        for chunk in plan_chunks(
            features.frames, int(self.chunk_seconds * FRAME_RATE), 2 * WINDOW_HOPS
        ):
            samples = chunk.times(hop)
            inputs = [t[chunk.context] for t in (filters, features.f0_hz, features.voicing, phase)]
            inputs.append(noise[samples.context])
            rendered = self.network.render(*(t[None].to(self.device) for t in inputs))
            audio[samples.start : samples.stop] = rendered[0, samples.kept].cpu()
        return audio
