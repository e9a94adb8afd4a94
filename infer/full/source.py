"""The NSF source: sines that follow f0, and noise where there is none."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_SINE_LEVEL, _VOICED_NOISE, _UNVOICED_NOISE = 0.1, 0.003, 0.1 / 3


class HarmonicSource(nn.Module):
    def __init__(self, sines: int, hop: int, sample_rate: int) -> None:
        super().__init__()
        self.sines, self.hop, self.sample_rate = sines, hop, sample_rate
        self.merge = nn.Linear(sines, 1)
        # By chance a new weight could be near zero, and the decoder would hear no pitch.
        nn.init.constant_(self.merge.weight, 3.0)
        nn.init.zeros_(self.merge.bias)

    def frame_phase(self, f0_hz: Tensor, offsets: Tensor | None = None) -> Tensor:
        """[batch, frames, sines]: each sine's phase, in cycles, as a frame begins.

        Summed in float64, and so on the CPU, because float32 drifts audibly within a minute.
        """
        cycles = (f0_hz.cpu().double() * self.hop / self.sample_rate).cumsum(dim=1)
        phase = F.pad(cycles[:, :-1], (1, 0))[..., None] * torch.arange(1, self.sines + 1)
        if offsets is not None:
            phase = phase + offsets[:, None]
        return phase.frac().float().to(f0_hz.device)

    def forward(self, f0_hz: Tensor, phase: Tensor, noise: Tensor) -> Tensor:
        """[batch, 1, samples], from white `noise` of [batch, samples, sines]."""
        device = f0_hz.device
        with torch.autocast(device.type, enabled=False):
            f0_hz = f0_hz[..., None, None]
            seconds = torch.arange(1, self.hop + 1, device=device)[:, None] / self.sample_rate
            multiples = torch.arange(1, self.sines + 1, device=device)
            cycles = phase[:, :, None] + f0_hz * seconds * multiples
            noise = noise.reshape(cycles.shape)
            tone = _SINE_LEVEL * torch.sin(2 * math.pi * cycles) + _VOICED_NOISE * noise
            excitation = torch.where(f0_hz > 0, tone, _UNVOICED_NOISE * noise)
            return self.merge(excitation.flatten(1, 2)).tanh().transpose(1, 2)
