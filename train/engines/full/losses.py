"""Define the discriminators, RVC's spectrogram, and its weighted losses in float32."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm
from torchaudio.functional import melscale_fbanks

from infer.audio.grid import FRAME_RATE
from infer.engines.full.convolution import Conv
from infer.engines.full.prior import Gaussian
from infer.kernels.stft import powers

_SLOPE = 0.1
_GROUP_WIDTH = 4

# The output of every layer. The last one is the score.
FeatureMaps = list[Tensor]

_POWER_FLOOR, _MEL_FLOOR = 1e-6, 1e-5
_FEATURE_WEIGHT, MEL_WEIGHT = 2, 45


class Discriminator(nn.Module):
    """It uses weight norm. Spectral norm needs a product that some GPUs refuse in float16."""

    def __init__(self, layers: Sequence[Conv], channels: int, period: int = 1) -> None:
        super().__init__()
        self.period = period
        self.layers = nn.ModuleList(layers)
        self.out = Conv(channels, 1, 3, normalised=True)

    def forward(self, audio: Tensor) -> FeatureMaps:
        """Return feature maps, [batch * period, width, time], with a row for each phase."""
        padded = F.pad(audio, (0, -audio.shape[1] % self.period), mode="reflect")
        maps = [padded.unflatten(1, (-1, self.period)).transpose(1, 2).flatten(0, 1)[:, None]]
        for layer in self.layers:
            maps.append(F.leaky_relu(layer(maps[-1]), _SLOPE))
        return [*maps[1:], self.out(maps[-1])]


class SpectrumDiscriminator(nn.Module):
    """It is deaf to phase, by which one on the waveform would tell filtered pulses at once."""

    def __init__(self, size: int, channels: int) -> None:
        super().__init__()
        self.window = nn.Buffer(torch.hann_window(size) / size**0.5, persistent=False)
        layers = (
            nn.Conv2d(1, channels // 2, (3, 8), (1, 4), (1, 2)),
            nn.Conv2d(channels // 2, channels, (3, 5), (2, 2), (1, 2)),
            nn.Conv2d(channels, channels, (3, 5), (1, 2), (1, 2)),
        )
        self.layers = nn.ModuleList(map(weight_norm, layers))
        self.out = weight_norm(nn.Conv2d(channels, 1, 3, padding=1))

    def forward(self, audio: Tensor) -> FeatureMaps:
        with torch.autocast(audio.device.type, enabled=False):
            power = powers(audio.float(), self.window, len(self.window) // 4)
        levels = (power + 1e-7).log() / 4 + 2.5  # Speech then lies around 0.
        maps = [levels[:, None].contiguous(memory_format=torch.channels_last)]
        for layer in self.layers:
            maps.append(F.leaky_relu(layer(maps[-1]), _SLOPE))
        return [*maps[1:], self.out(maps[-1])]


class Discriminators(nn.ModuleList):
    def __init__(self, periods: Sequence[int], channels: int, windows: Sequence[int] = ()) -> None:
        """With `windows`, they see spectra. Otherwise they are HiFi-GAN's."""
        super().__init__(
            [SpectrumDiscriminator(size, channels) for size in windows]
            or [_for_waveform(channels), *(_for_period(p, channels) for p in periods)]
        )

    def forward(self, audio: Tensor) -> list[FeatureMaps]:
        return [discriminator(audio) for discriminator in self]


def _for_waveform(channels: int) -> Discriminator:
    widths = [max(_GROUP_WIDTH, channels // share) for share in (64, 16, 4, 1, 1)]
    grouped = [
        Conv(inputs, outputs, 41, stride=4, groups=inputs // _GROUP_WIDTH, normalised=True)
        for inputs, outputs in pairwise(widths)
    ]
    first = Conv(1, widths[0], 15, normalised=True)
    return Discriminator([first, *grouped, Conv(channels, channels, 5, normalised=True)], channels)


def _for_period(period: int, channels: int) -> Discriminator:
    widths = [1, *(channels // share for share in (32, 8, 2, 1))]
    strided = [Conv(*pair, 5, stride=3, normalised=True) for pair in pairwise(widths)]
    return Discriminator([*strided, Conv(channels, channels, 5, normalised=True)], channels, period)


class Spectrogram(nn.Module):
    def __init__(self, sample_rate: int, fft_size: int, mel_bands: int) -> None:
        super().__init__()
        self.hop = sample_rate // FRAME_RATE
        bank = melscale_fbanks(
            fft_size // 2 + 1, 0, sample_rate / 2, mel_bands, sample_rate, "slaney", "slaney"
        )
        self.window = nn.Buffer(torch.hann_window(fft_size))
        self.bank = nn.Buffer(bank.T.contiguous())

    def forward(self, audio: Tensor) -> Tensor:
        """Return magnitudes, [batch, bins, frames], with one frame for each hop."""
        size = len(self.window)
        padded = F.pad(audio.float(), ((size - self.hop) // 2,) * 2, mode="reflect")
        spectrum = torch.stft(
            padded, size, self.hop, window=self.window, center=False, return_complex=True
        )
        real, imaginary = torch.view_as_real(spectrum).unbind(dim=-1)
        return (real.square() + imaginary.square() + _POWER_FLOOR).sqrt()

    def log_mel(self, magnitudes: Tensor) -> Tensor:
        return (self.bank @ magnitudes).clamp(min=_MEL_FLOOR).log()


def discriminator_loss(real_then_fake: list[FeatureMaps]) -> Tensor:
    """Return the least-squares loss of one batch whose first half is real."""
    scores = (maps[-1].float().chunk(2) for maps in real_then_fake)
    return _sum_of_means((1 - real).square() + fake.square() for real, fake in scores)


def adversarial_loss(fake: list[FeatureMaps]) -> Tensor:
    return _sum_of_means((1 - maps[-1].float()).square() for maps in fake)


def feature_loss(real: list[FeatureMaps], fake: list[FeatureMaps]) -> Tensor:
    return _FEATURE_WEIGHT * _sum_of_means(
        (real_map.float() - fake_map.float()).abs()
        for real_maps, fake_maps in zip(real, fake, strict=True)
        for real_map, fake_map in zip(real_maps, fake_maps, strict=True)
    )


def mel_loss(real: Tensor, fake: Tensor) -> Tensor:
    return MEL_WEIGHT * (real - fake).abs().mean()


def kl_loss(flowed: Tensor, posterior: Gaussian, prior: Gaussian, mask: Tensor) -> Tensor:
    """Estimate the KL divergence per frame from one posterior sample, taken through the flow."""
    squared_error = (flowed.float() - prior.mean).square() * (-2 * prior.log_deviation).exp() / 2
    divergence = prior.log_deviation - posterior.log_deviation - 0.5 + squared_error
    return (divergence * mask).sum() / mask.sum()


def _sum_of_means(errors: Iterable[Tensor]) -> Tensor:
    return torch.stack([error.mean() for error in errors]).sum()
