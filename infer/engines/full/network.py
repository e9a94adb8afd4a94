"""Assemble a Full voice's layers: prior, flow, source and decoder."""

import torch
from torch import Tensor, nn

from infer.engines.full.config import SOVITS, FullConfig
from infer.engines.full.convolution import Conv
from infer.engines.full.decoder import Decoder
from infer.engines.full.prior import Frames, RvcPrior, SovitsPrior
from infer.engines.full.source import HarmonicSource, ShapedSource
from infer.engines.room import Room

_COUPLINGS = 4
_KERNEL = 5


class GatedStack(nn.Module):
    """This is a stack of WaveNet layers without dilation, conditioned on the speaker."""

    def __init__(self, config: FullConfig, depth: int) -> None:
        super().__init__()
        channels = config.hidden_channels
        self.speaker_in = Conv(config.speaker_width, 2 * channels * depth, normalised=True)
        self.gates = nn.ModuleList(
            Conv(channels, 2 * channels, _KERNEL, normalised=True) for _ in range(depth)
        )
        # Each layer feeds the next one and the result; the last has only the result to feed.
        widths = [2 * channels] * (depth - 1) + [channels]
        self.mixes = nn.ModuleList(Conv(channels, width, normalised=True) for width in widths)

    def forward(self, hidden: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        channels, result = hidden.shape[1], torch.zeros_like(hidden)
        offsets = self.speaker_in(speaker).chunk(len(self.gates), dim=1)
        for gate, mix, offset in zip(self.gates, self.mixes, offsets, strict=True):
            signal, opening = (gate(hidden) + offset).chunk(2, dim=1)
            *onward, share = mix(signal.tanh() * opening.sigmoid()).split(channels, dim=1)
            result = result + share
            if onward:
                hidden = (hidden + onward[0]) * mask
        return result * mask


class Coupling(nn.Module):
    """A coupling layer shifts one half of the channels by a function of the other half."""

    def __init__(self, config: FullConfig) -> None:
        super().__init__()
        self.entry = Conv(config.latent_channels // 2, config.hidden_channels)
        self.stack = GatedStack(config, config.flow_depth)
        self.out = Conv(config.hidden_channels, config.latent_channels // 2)
        for parameter in self.out.parameters():  # A new flow starts by shifting nothing.
            nn.init.zeros_(parameter)

    def forward(self, latent: Tensor, mask: Tensor, speaker: Tensor, sign: int) -> Tensor:
        kept, moved = latent.chunk(2, dim=1)
        shift = self.out(self.stack(self.entry(kept) * mask, mask, speaker))
        return torch.cat([kept, (moved + sign * shift) * mask], dim=1)


class Flow(nn.ModuleList):
    """The flow is an invertible map between the speaker's own latent and the prior's."""

    def __init__(self, config: FullConfig) -> None:
        super().__init__(Coupling(config) for _ in range(_COUPLINGS))

    def forward(self, latent: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        for coupling in self:
            latent = coupling(latent, mask, speaker, +1).flip(1)
        return latent

    def inverse(self, latent: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        for coupling in list(self)[::-1]:
            latent = coupling(latent.flip(1), mask, speaker, -1)
        return latent


class FullNetwork(nn.Module):
    def __init__(self, config: FullConfig, sample_rate: int) -> None:
        super().__init__()
        self.config, sovits = config, config.family == SOVITS
        self.sines = 9 if sovits else 1
        self.speakers = nn.Embedding(config.speaker_slots, config.speaker_width)
        # At torch's usual size the rows would be codes to memorise, and their mean nobody's voice.
        nn.init.normal_(self.speakers.weight, std=0.05)
        self.prior = SovitsPrior(config) if sovits else RvcPrior(config)
        self.flow = Flow(config)
        self.source: HarmonicSource | ShapedSource | None = None
        if config.pitched and config.filter_points:
            self.source = ShapedSource(config, sample_rate)
        elif config.pitched:
            self.source = HarmonicSource(self.sines, config.hop, sample_rate)
        self.decoder, self.sample_rate = Decoder(config), sample_rate
        with torch.device("cpu"):  # No file holds its buffers, so they need values.
            self.room = Room(sample_rate, (config.speaker_slots,)) if config.has_rooms else None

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
        source = self.source(f0_hz, phase, noise, latent, speaker)
        return self.decoder(latent, source, speaker, kept)

    def in_room(self, sound: Tensor, rows: list[int]) -> Tensor:
        """Add each speaker's reflections, which outlast what the decoder can reach."""
        return self.room(sound, self.sample_rate, rows) if self.room else sound


def meta_network(config: FullConfig, sample_rate: int) -> FullNetwork:
    """Return a network with names and shapes but no values, which costs no memory."""
    with torch.device("meta"):
        return FullNetwork(config, sample_rate)
