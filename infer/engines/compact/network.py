"""The Compact network predicts two filters per frame, and applies them to pulses and noise."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.rates import FRAME_RATE, FRAMES_PER_CONTENT
from infer.engines.compact.config import CompactConfig
from infer.features.frames import BatchFeatures
from infer.kernels import stft

HARMONIC, NOISE = 0, 1
WINDOW_HOPS = 4
NEPERS_PER_DB = math.log(10) / 20
_KERNEL = 7
# Filter points lie evenly below this and logarithmically above it, much as hearing does.
_WARP_HZ = 1500
# Below this voicing the pulses fade out, so that no harmonics leak into breaths and pauses.
_FULLY_VOICED = 0.3


class Block(nn.Module):
    """This is a ConvNeXt block on [batch, time, channels]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        # As a 2-D convolution it reads this layout without a copy.
        self.mix_time = nn.Conv2d(
            channels, channels, (1, _KERNEL), padding=(0, _KERNEL // 2), groups=channels
        )
        self.norm = nn.LayerNorm(channels)
        self.widen = nn.Linear(channels, 2 * channels)
        self.narrow = nn.Linear(2 * channels, channels)

    def forward(self, hidden: Tensor) -> Tensor:
        mixed = self.mix_time(hidden.transpose(1, 2)[:, :, None])[:, :, 0].transpose(1, 2)
        return hidden + self.narrow(F.gelu(self.widen(self.norm(mixed))))


class CompactNetwork(nn.Module):
    content_mean: Tensor
    content_deviation: Tensor
    median_f0_hz: Tensor
    to_bins: Tensor
    window: Tensor

    def __init__(self, config: CompactConfig, sample_rate: int) -> None:
        super().__init__()
        self.config, self.sample_rate = config, sample_rate
        self.hop = sample_rate // FRAME_RATE
        channels, points = config.channels, config.filter_points
        self.content_in = nn.Linear(config.content_width, channels, bias=False)
        self.prosody_in = nn.Sequential(nn.Linear(3, 32), nn.GELU(), nn.Linear(32, channels))
        self.content_blocks = nn.Sequential(*map(Block, [channels] * config.content_blocks))
        self.frame_blocks = nn.Sequential(*map(Block, [channels] * config.frame_blocks))
        self.norm = nn.LayerNorm(channels)
        self.head = nn.Linear(channels, 2 * points)
        with torch.no_grad():  # Start as quiet, flat filters.
            self.head.weight *= 0.1
            self.head.bias.copy_(torch.tensor([-3.0, -5.0]).repeat_interleave(points))

        self.register_buffer("content_mean", torch.zeros(config.content_width))
        self.register_buffer("content_deviation", torch.ones(config.content_width))
        self.register_buffer("median_f0_hz", torch.tensor(150.0))
        size = WINDOW_HOPS * self.hop
        self.register_buffer(
            "to_bins", _interpolation_matrix(points, size, sample_rate), persistent=False
        )
        self.register_buffer("window", torch.hann_window(size), persistent=False)

    @property
    def context_frames(self) -> int:
        """Return how many input frames to each side a frame's filters can depend on."""
        config = self.config
        blocks = FRAMES_PER_CONTENT * config.content_blocks + config.frame_blocks
        return blocks * (_KERNEL // 2) + 2 * FRAMES_PER_CONTENT

    def embed(self, content: Tensor, dropout: float = 0.0) -> Tensor:
        """Project encoder features to this voice's own narrow ones, which retrieval searches."""
        standard = (content - self.content_mean) / self.content_deviation
        if dropout:
            standard = standard * F.dropout(torch.ones_like(standard[:, :1]), dropout)
        return self.content_in(standard)

    def filters(self, embedded: BatchFeatures) -> Tensor:
        """Predict the filters' log magnitudes, [batch, frames, harmonic and noise, points]."""
        octaves = torch.log2(embedded.f0_hz / self.median_f0_hz)
        inputs = [2 * octaves, 2 * embedded.voicing - 1, embedded.loudness_db / 15 + 1]
        prosody = self.prosody_in(torch.stack(inputs, dim=-1))
        slow_prosody = prosody.unflatten(1, (-1, FRAMES_PER_CONTENT)).mean(dim=2)
        hidden = _double_rate(self.content_blocks(embedded.content + slow_prosody)) + prosody
        filters = self.head(self.norm(self.frame_blocks(hidden))).float().unflatten(-1, (2, -1))
        return filters + (embedded.loudness_db * NEPERS_PER_DB / 2)[..., None, None]

    def render(
        self, filters: Tensor, f0_hz: Tensor, voicing: Tensor, phase: Tensor, noise: Tensor
    ) -> Tensor:
        """Filter both sources, [batch, samples]. `noise` is white, with that same shape."""
        harmonic_gain, noise_gain = ((each @ self.to_bins).exp() for each in filters.unbind(dim=2))
        harmonic_gain = harmonic_gain * (voicing / _FULLY_VOICED).clamp(max=1)[..., None]
        pulses = self.spectrum(pulse_train(f0_hz, phase, self.sample_rate))
        hiss = self.spectrum(noise)
        parts = (
            torch.addcmul(pulses[..., part] * harmonic_gain, hiss[..., part], noise_gain)
            for part in range(2)
        )
        return stft.waveform(torch.complex(*parts), self.window, self.hop)

    def spectrum(self, audio: Tensor) -> Tensor:
        """Return the STFT, [batch, frames, bins, real and imaginary]."""
        margin = len(self.window) // 2
        centred = F.pad(audio, (margin, margin - self.hop))
        return torch.view_as_real(stft.spectra(centred, self.window, self.hop))


def frame_phase(f0_hz: Tensor) -> Tensor:
    """Return the phase, in cycles from 0 to 1, at the start of each frame.

    Summed in float64, and so on the CPU, because float32 drifts audibly within a minute.
    """
    precise = f0_hz.cpu().double()
    cycles = (precise + _next_frame(precise)) / (2 * FRAME_RATE)
    return F.pad(cycles.cumsum(-1)[..., :-1], (1, 0)).frac().float().to(f0_hz.device)


def pulse_train(f0_hz: Tensor, phase: Tensor, sample_rate: int) -> Tensor:
    """Return [..., samples] for [..., frames]: all harmonics below Nyquist, at a power near 1."""
    hop = sample_rate // FRAME_RATE
    within = torch.arange(hop, device=f0_hz.device) / hop
    start_hz, glide_hz = f0_hz[..., None], (_next_frame(f0_hz) - f0_hz)[..., None]
    cycles = phase[..., None] + (start_hz + glide_hz * within / 2) * within / FRAME_RATE
    angle = (math.pi * (cycles - cycles.round())).flatten(-2)
    per_sample = ((start_hz + glide_hz * within) / sample_rate).flatten(-2)
    # The Dirichlet kernel sums all the harmonics at once; the 1 is its constant term.
    terms = 2 * (0.5 / per_sample).floor() + 1
    kernel = torch.where(angle.abs() < 1e-6, terms, torch.sin(terms * angle) / torch.sin(angle))
    return (kernel - 1) * per_sample.sqrt()


def _next_frame(f0_hz: Tensor) -> Tensor:
    return torch.cat([f0_hz[..., 1:], f0_hz[..., -1:]], dim=-1)


def _double_rate(hidden: Tensor) -> Tensor:
    before = torch.cat([hidden[:, :1], hidden[:, :-1]], dim=1)
    after = torch.cat([hidden[:, 1:], hidden[:, -1:]], dim=1)
    return torch.stack([hidden.lerp(before, 0.25), hidden.lerp(after, 0.25)], dim=2).flatten(1, 2)


def _interpolation_matrix(points: int, window_size: int, sample_rate: int) -> Tensor:
    """Return the [points, bins] matrix that interpolates warped points to the FFT's bins."""
    warped = torch.log1p(torch.fft.rfftfreq(window_size, 1 / sample_rate) / _WARP_HZ)
    position = warped / warped[-1] * (points - 1)
    return (1 - (position - torch.arange(points)[:, None]).abs()).clamp(min=0)


def points_hz(points: int, sample_rate: int) -> Tensor:
    """Return the frequency of each of a filter's points."""
    return _WARP_HZ * torch.linspace(0, math.log1p(sample_rate / 2 / _WARP_HZ), points).expm1()
