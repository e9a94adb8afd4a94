"""Make the excitation that drives the decoder: RVC's sine, or pulses that the latent has shaped."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.engines.enhancement import NARROW_FINISH
from infer.engines.full.config import FullConfig
from infer.engines.full.convolution import Conv
from infer.engines.full.prior import ChannelNorm
from infer.engines.vocoder import Vocoder, frame_phase, next_pitch, sharpen

_SINE_LEVEL, _VOICED_NOISE, _UNVOICED_NOISE = 0.1, 0.003, 0.1 / 3
_FIRST_LOG_GAIN, _HARMONICITY_POINTS, _ODDS_SCALE = -3.5, 16, 2.0
_FORMANT_POINTS, _FORMANT_EMPHASIS = 21, 0.3
# The harmonicity up to about 1 kHz carries the pitch.
_PITCH_POINTS, _CLEAR_ODDS = 4, 4.0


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

    def forward(self, f0_hz: Tensor, phase: Tensor, noise: Tensor, *_: Tensor) -> Tensor:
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


class ShapedSource(nn.Module):
    """It filters pulses and noise as the latent says, so the decoder has only to correct them.

    A processor is too slow to teach a decoder harmonics from a sine.
    """

    def __init__(self, config: FullConfig, sample_rate: int) -> None:
        super().__init__()
        channels, points = 2 * config.hidden_channels, config.filter_points
        self.norm = ChannelNorm(config.latent_channels)
        self.entry = Conv(config.latent_channels, channels)
        self.speaker_in = Conv(config.speaker_width, channels)
        self.envelope = Conv(channels, points)
        # At every point, this could fake periodicity with thin whistles.
        self.harmonicity = Conv(channels, _HARMONICITY_POINTS)
        with torch.no_grad():  # Start as a quiet, flat filter.
            for head, bias in ((self.envelope, _FIRST_LOG_GAIN), (self.harmonicity, 1.0)):
                head.weight *= 0.1
                assert head.bias is not None
                head.bias.fill_(bias)
        with torch.device("cpu"):  # No file holds its buffers, so they need values.
            self.vocoder = Vocoder(points, sample_rate)

    def frame_phase(self, f0_hz: Tensor, offsets: Tensor | None = None) -> Tensor:
        phase = frame_phase(_early(f0_hz))[..., None]
        return phase if offsets is None else (phase + offsets[:, None].float()).frac()

    def forward(
        self, f0_hz: Tensor, phase: Tensor, noise: Tensor, latent: Tensor, speaker: Tensor
    ) -> Tensor:
        hidden = F.gelu(self.entry(self.norm(latent)) + self.speaker_in(speaker)).float()
        with torch.autocast(f0_hz.device.type, enabled=False):
            envelope, odds = self.envelope(hidden).mT, _ODDS_SCALE * self.harmonicity(hidden).mT
            voiced = (f0_hz > 0).float()
            if self.training:
                filters = _filters(envelope, odds)
            else:  # What is learnt is an average: too smooth, and too noisy in a soft note.
                clear = torch.where(voiced[..., None] > 0, _with_clear_pitch(odds), odds)
                filters = sharpen(_filters(_with_peaks(envelope), clear), voiced, NARROW_FINISH)
            sound = self.vocoder(filters, _early(f0_hz), voiced, phase[..., 0], noise[..., 0])
            return sound[:, None]


def _filters(envelope: Tensor, odds: Tensor) -> Tensor:
    """Share the envelope's power out between pulses and noise, by the log odds of pulses."""
    odds = F.interpolate(odds, envelope.shape[2], mode="linear")
    return envelope[:, :, None] + F.logsigmoid(torch.stack([odds, -odds], dim=2)) / 2


def _with_peaks(envelope: Tensor) -> Tensor:
    """Stress the formants. Against a mean, and not a median, the band's edges would rise too."""
    padded = F.pad(envelope, (_FORMANT_POINTS // 2,) * 2, mode="reflect")
    return envelope.lerp(padded.unfold(2, _FORMANT_POINTS, 1).median(3).values, -_FORMANT_EMPHASIS)


def _with_clear_pitch(odds: Tensor) -> Tensor:
    low, high = odds.tensor_split([_PITCH_POINTS], dim=2)
    return torch.cat([low.clamp(min=_CLEAR_ODDS), high], dim=2)


def _early(f0_hz: Tensor) -> Tensor:
    """Begin each note a frame sooner, since its first window reaches back."""
    return torch.where(f0_hz > 0, f0_hz, next_pitch(f0_hz))
