"""The NSF-HiFiGAN decoder renders the latent as a waveform, driven by a harmonic source."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.engines.full.config import SOVITS, FullConfig
from infer.engines.full.convolution import Conv, Upsample

_SINE_LEVEL, _VOICED_NOISE, _UNVOICED_NOISE = 0.1, 0.003, 0.1 / 3
_SLOPE, _LAST_SLOPE = 0.1, 0.01
_OUTER_KERNEL = 7


class HarmonicSource(nn.Module):
    def __init__(self, sines: int, hop: int, sample_rate: int) -> None:
        super().__init__()
        self.sines, self.hop, self.sample_rate = sines, hop, sample_rate
        self.merge = nn.Linear(sines, 1)
        # By chance a new weight could be near zero, and the decoder would hear no pitch.
        nn.init.constant_(self.merge.weight, 3.0)
        nn.init.zeros_(self.merge.bias)

    def frame_phase(self, f0_hz: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Return each sine's phase in cycles as each frame begins, [batch, frames, sines].

        Summed in float64, and so on the CPU, because float32 drifts audibly within a minute.
        """
        cycles = (f0_hz.cpu().double() * self.hop / self.sample_rate).cumsum(dim=1)
        phase = F.pad(cycles[:, :-1], (1, 0))[..., None] * torch.arange(1, self.sines + 1)
        if offsets is not None:
            phase = phase + offsets[:, None]
        return phase.frac().float().to(f0_hz.device)

    def forward(self, f0_hz: Tensor, phase: Tensor, noise: Tensor) -> Tensor:
        """Return the excitation, [batch, 1, samples]. White `noise` is [batch, samples, sines]."""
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


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, size: int, dilations: tuple[int, ...], paired: bool) -> None:
        super().__init__()
        self.dilated = nn.ModuleList(
            Conv(channels, channels, size, dilation=dilation, normalised=True)
            for dilation in dilations
        )
        self.plain = nn.ModuleList(
            Conv(channels, channels, size, normalised=True) for _ in dilations if paired
        )

    def forward(self, hidden: Tensor) -> Tensor:
        in_place = not torch.is_grad_enabled()
        for index, dilated in enumerate(self.dilated):
            change = dilated(F.leaky_relu(hidden, _SLOPE))
            if self.plain:
                change = self.plain[index](F.leaky_relu(change, _SLOPE, in_place))
            hidden = change.add_(hidden) if in_place else hidden + change
        return hidden


class Decoder(nn.Module):
    def __init__(self, config: FullConfig) -> None:
        super().__init__()
        self.config = config
        channels, sovits = config.decoder_channels, config.family == SOVITS
        self.entry = Conv(config.latent_channels, channels, _OUTER_KERNEL, normalised=sovits)
        self.speaker_in = Conv(config.speaker_width, channels)
        self.upsamples, self.source_ins, self.blocks = (nn.ModuleList() for _ in range(3))
        stride = config.hop
        for rate, size in zip(config.upsample_rates, config.upsample_kernels, strict=True):
            self.upsamples.append(Upsample(channels, channels // 2, size, rate))
            channels, stride = channels // 2, stride // rate
            if config.pitched:
                reach, padding = (2 * stride, (stride + 1) // 2) if stride > 1 else (1, 0)
                self.source_ins.append(Conv(1, channels, reach, stride=stride, padding=padding))
            shapes = zip(config.residual_kernels, config.residual_dilations, strict=True)
            self.blocks.extend(
                ResidualBlock(channels, *shape, config.paired_residuals) for shape in shapes
            )
        self.out = Conv(channels, 1, _OUTER_KERNEL, bias=sovits, normalised=sovits)

    @property
    def context_frames(self) -> int:
        """Return how many input frames to each side a sample can depend on."""
        return math.ceil(_OUTER_KERNEL / 2 + sum(self._stage_reaches()))

    def _stage_reaches(self) -> list[float]:
        config, reaches, steps_per_frame = self.config, [], 1
        shapes = zip(config.residual_kernels, config.residual_dilations, strict=True)
        block = max(size // 2 * (sum(dilations) + len(dilations)) for size, dilations in shapes)
        for rate, size in zip(config.upsample_rates, config.upsample_kernels, strict=True):
            steps_per_frame *= rate
            reaches.append((size / 2 + block) / steps_per_frame)
        return reaches

    def forward(
        self, latent: Tensor, source: Tensor | None, speaker: Tensor, kept: slice | None = None
    ) -> Tensor:
        """Return the waveform, [batch, samples], of all frames or of those that are `kept`."""
        hop, first_frame = self.config.hop, 0
        hidden = self.entry(latent) + self.speaker_in(speaker)
        count = len(self.config.residual_kernels)
        for stage, upsample in enumerate(self.upsamples):
            hidden = upsample(F.leaky_relu(hidden, _SLOPE))
            if source is not None:
                hidden = hidden + self.source_ins[stage](source)
            first, *others = (self.blocks[stage * count + n](hidden) for n in range(count))
            hidden = sum(others, first) / count
            if kept and stage == 0:  # The later stages do most of the work, and reach far less.
                reach = math.ceil(sum(self._stage_reaches()[1:]) + _OUTER_KERNEL / hop)
                first_frame, stop = max(0, kept.start - reach), kept.stop + reach
                steps = self.config.upsample_rates[0]
                hidden = hidden[..., first_frame * steps : stop * steps]
                source = None if source is None else source[..., first_frame * hop : stop * hop]
        sound = self.out(F.leaky_relu(hidden, _LAST_SLOPE))[:, 0].float().tanh()
        if kept:
            return sound[:, (kept.start - first_frame) * hop : (kept.stop - first_frame) * hop]
        return sound
