"""Render sound from two filters per frame: one shapes a pulse train, and the other white noise."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.grid import FRAME_RATE
from infer.engines.enhancement import Enhancement
from infer.kernels import stft

HARMONIC, NOISE = 0, 1
WINDOW_HOPS = 4
NEPERS_PER_DB = math.log(10) / 20
# Filter points lie evenly below this and logarithmically above it, much as hearing does.
_WARP_HZ = 1500
# Below this voicing the pulses fade out, so that no harmonics leak into breaths and pauses.
_FULLY_VOICED = 0.3
_FORMANT_POINTS, _ONSET_FRAMES = 21, 7


class Vocoder(nn.Module):
    """It renders filters that were made for `filter_rate`, at that rate or a lower one."""

    def __init__(self, points: int, filter_rate: int, sample_rate: int | None = None) -> None:
        super().__init__()
        self.sample_rate = sample_rate or filter_rate
        self.hop = self.sample_rate // FRAME_RATE
        self.level = level_at(self.sample_rate, filter_rate)
        size = WINDOW_HOPS * self.hop
        warped = torch.log1p(torch.fft.rfftfreq(size, 1 / self.sample_rate) / _WARP_HZ)
        position = warped / _warped_top(filter_rate) * (points - 1)
        to_bins = (1 - (position - torch.arange(points)[:, None]).abs()).clamp(min=0)
        self.to_bins = nn.Buffer(to_bins, persistent=False)
        self.window = nn.Buffer(torch.hann_window(size), persistent=False)

    def forward(
        self, filters: Tensor, f0_hz: Tensor, voicing: Tensor, phase: Tensor, noise: Tensor
    ) -> Tensor:
        """Filter both sources, [batch, samples]. `noise` is white, with that same shape."""
        harmonic_gain, noise_gain = (
            (each @ self.to_bins).exp() for each in (filters + self.level).unbind(dim=2)
        )
        harmonic_gain = harmonic_gain * pulse_gate(voicing)[..., None]
        pulses = self.spectrum(pulse_train(f0_hz, phase, self.sample_rate))
        hiss = self.spectrum(noise)
        parts = (
            torch.addcmul(pulses[..., part] * harmonic_gain, hiss[..., part], noise_gain)
            for part in range(2)
        )
        return stft.waveform(torch.complex(*parts), self.window, self.hop)

    def crops(self, filters: Tensor, f0_hz: Tensor, voicing: Tensor) -> Tensor:
        """Render a batch of crops, each with a new phase and new noise."""
        # Drawn on the processor, so that a seed gives the same sound on every device.
        noise = torch.randn(len(f0_hz), f0_hz.shape[1] * self.hop).to(f0_hz.device)
        return self(filters, f0_hz, voicing, frame_phase(f0_hz), noise)

    def spectrum(self, audio: Tensor) -> Tensor:
        """Return the STFT, [batch, frames, bins, real and imaginary]."""
        margin = len(self.window) // 2
        centred = F.pad(audio, (margin, margin - self.hop))
        return torch.view_as_real(stft.spectra(centred, self.window, self.hop))


def sharpen(filters: Tensor, voicing: Tensor, settings: Enhancement) -> Tensor:
    """Sharpen the onsets and formants of [..., frames, 2, points] filters, and cut their noise."""
    blurred = moving_average(filters.movedim(-3, -1), _ONSET_FRAMES).movedim(-1, -3)
    sharper = filters.lerp(blurred, -settings.onset_emphasis)
    sharper = sharper.lerp(moving_average(sharper, _FORMANT_POINTS), -settings.formant_emphasis)
    sharper[..., NOISE, :] += torch.log1p(-settings.voiced_noise_cut * voicing)[..., None]
    return sharper


def moving_average(values: Tensor, width: int) -> Tensor:
    """Average along the last axis over an odd width, repeating the values at the ends."""
    rows = F.pad(values.reshape(-1, 1, values.shape[-1]), (width // 2,) * 2, mode="replicate")
    return F.avg_pool1d(rows, width, stride=1).reshape(values.shape)


def pulse_gate(voicing: Tensor) -> Tensor:
    return (voicing / _FULLY_VOICED).clamp(max=1)


def level_at(sample_rate: int, filter_rate: int) -> float:
    """Return the log gain that keeps a filter's sound. A higher rate spreads a source thinner."""
    return math.log(sample_rate / filter_rate) / 2


def frame_phase(f0_hz: Tensor) -> Tensor:
    """Return the phase, in cycles from 0 to 1, at the start of each frame.

    Summed in float64, and so on the CPU, because float32 drifts audibly within a minute.
    """
    precise = f0_hz.cpu().double()
    cycles = (precise + next_pitch(precise)) / (2 * FRAME_RATE)
    return F.pad(cycles.cumsum(-1)[..., :-1], (1, 0)).frac().float().to(f0_hz.device)


def pulse_train(f0_hz: Tensor, phase: Tensor, sample_rate: int) -> Tensor:
    """Return [..., samples] for [..., frames]: all harmonics below Nyquist, at a power near 1."""
    hop = sample_rate // FRAME_RATE
    within = torch.arange(hop, device=f0_hz.device) / hop
    start_hz, glide_hz = f0_hz[..., None], (next_pitch(f0_hz) - f0_hz)[..., None]
    cycles = phase[..., None] + (start_hz + glide_hz * within / 2) * within / FRAME_RATE
    angle = (math.pi * (cycles - cycles.round())).flatten(-2)
    per_sample = ((start_hz + glide_hz * within) / sample_rate).flatten(-2)
    # The Dirichlet kernel sums all the harmonics at once; the 1 is its constant term.
    terms = 2 * (0.5 / per_sample.clamp(min=1e-6)).floor() + 1
    kernel = torch.where(angle.abs() < 1e-6, terms, torch.sin(terms * angle) / torch.sin(angle))
    return (kernel - 1) * per_sample.sqrt()


def next_pitch(f0_hz: Tensor) -> Tensor:
    """Return each frame's successor. The pitch holds before a frame that has none."""
    following = F.pad(f0_hz[..., 1:], (0, 1))
    return torch.where(following > 0, following, f0_hz)


def points_hz(points: int, sample_rate: int) -> Tensor:
    """Return the frequency of each of a filter's points."""
    return _WARP_HZ * torch.linspace(0, _warped_top(sample_rate), points).expm1()


def between_points(known_hz: Tensor, wanted_hz: Tensor) -> Tensor:
    """Return the [wanted, known] matrix that reads a filter at other frequencies, up to its top."""
    within = wanted_hz.clamp(max=known_hz[-1])
    above = torch.bucketize(within, known_hz).clamp(1, len(known_hz) - 1)
    share = (within - known_hz[above - 1]) / (known_hz[above] - known_hz[above - 1])
    points = torch.eye(len(known_hz))
    return points[above - 1].lerp(points[above], share[:, None])


def points_at(sample_rate: int, points: int, filter_rate: int) -> int:
    """Return how many points a filter has at another rate, if they lie as close together."""
    return 1 + round((points - 1) * _warped_top(sample_rate) / _warped_top(filter_rate))


def _warped_top(sample_rate: int) -> float:
    return math.log1p(sample_rate / 2 / _WARP_HZ)
