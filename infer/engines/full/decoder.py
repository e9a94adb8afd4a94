"""The NSF-HiFiGAN decoder renders the latent as a waveform, driven by a harmonic source."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.engines.full.config import SOVITS, FullConfig
from infer.engines.full.convolution import Conv, Upsample

_SLOPE, _LAST_SLOPE = 0.1, 0.01
_OUTER_KERNEL = 7
# A shaped source has the level of speech, which is about this much of what suits the layers.
_CORRECTION = 0.1
# It reads the frames of its window, and those that sharpen their onsets.
_SOURCE_REACH = 5.5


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
        if config.filter_points:  # It starts by leaving the source as it is.
            nn.init.zeros_(self.out.weight)

    @property
    def context_frames(self) -> int:
        """Return how many input frames to each side a sample can depend on."""
        first = _SOURCE_REACH if self.config.filter_points else _OUTER_KERNEL / 2
        return math.ceil(first + sum(self._stage_reaches()))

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
        gain = 1 / _CORRECTION if self.config.filter_points else 1
        for stage, upsample in enumerate(self.upsamples):
            hidden = upsample(F.leaky_relu(hidden, _SLOPE))
            if source is not None:
                hidden = hidden + self.source_ins[stage](gain * source)
            first, *others = (self.blocks[stage * count + n](hidden) for n in range(count))
            hidden = sum(others, first) / count
            if kept and stage == 0:  # The later stages do most of the work, and reach far less.
                reach = math.ceil(sum(self._stage_reaches()[1:]) + _OUTER_KERNEL / hop)
                first_frame, stop = max(0, kept.start - reach), kept.stop + reach
                steps = self.config.upsample_rates[0]
                hidden = hidden[..., first_frame * steps : stop * steps]
                source = None if source is None else source[..., first_frame * hop : stop * hop]
        with torch.autocast(hidden.device.type, enabled=False):  # bf16 would give 8-bit sound.
            sound = self.out(F.leaky_relu(hidden, _LAST_SLOPE).float())
        corrects = source is not None and self.config.filter_points
        sound = (source + _CORRECTION * sound if corrects else sound.tanh())[:, 0]
        if kept:
            return sound[:, (kept.start - first_frame) * hop : (kept.stop - first_frame) * hop]
        return sound
