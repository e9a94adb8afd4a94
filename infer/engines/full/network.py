"""Assemble a Full voice's layers: prior, flow, source and decoder."""

import torch
from torch import Tensor, nn

from infer.engines.full.config import SOVITS, FullConfig
from infer.engines.full.decoder import Decoder, HarmonicSource
from infer.engines.full.flow import Flow
from infer.engines.full.prior import Frames, RvcPrior, SovitsPrior


class FullNetwork(nn.Module):
    def __init__(self, config: FullConfig, sample_rate: int) -> None:
        super().__init__()
        self.config, sovits = config, config.family == SOVITS
        self.sines = 9 if sovits else 1
        self.speakers = nn.Embedding(config.speaker_slots, config.speaker_width)
        self.prior = SovitsPrior(config) if sovits else RvcPrior(config)
        self.flow = Flow(config)
        self.source = (
            HarmonicSource(self.sines, config.hop, sample_rate) if config.pitched else None
        )
        self.decoder = Decoder(config)

    def speaker(self, rows: list[int]) -> Tensor:
        """Return embeddings, [batch, width, 1]. A row out of range is refused: it crashes a GPU."""
        if not all(0 <= row < self.config.speaker_slots for row in rows):
            raise IndexError(f"no speaker among {rows}")
        return self.speakers(torch.tensor(rows, device=self.speakers.weight.device))[..., None]

    def latent(self, frames: Frames, speaker: Tensor, noise: Tensor) -> Tensor:
        """Sample the decoder's input. It and the white `noise` are [batch, channels, frames]."""
        mask = torch.ones_like(noise[:, :1])
        drawn = self.prior(frames, mask).sample(noise * self.prior.noise_scale)
        return self.flow.inverse(drawn, mask, speaker)

    def render(
        self,
        latent: Tensor,
        f0_hz: Tensor,
        speaker: Tensor,
        noise: Tensor,
        phase: Tensor | None = None,
        kept: slice | None = None,
    ) -> Tensor:
        """Decode a latent to [batch, samples]. `noise` is white, [batch, samples, sines]."""
        if self.source is None:
            return self.decoder(latent, None, speaker, kept)
        phase = self.source.frame_phase(f0_hz) if phase is None else phase
        return self.decoder(latent, self.source(f0_hz, phase, noise), speaker, kept)


def meta_network(config: FullConfig, sample_rate: int) -> FullNetwork:
    """Return a network with names and shapes but no values, which costs no memory."""
    with torch.device("meta"):
        return FullNetwork(config, sample_rate)
