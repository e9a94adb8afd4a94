"""The Compact network predicts two filters per frame, which its vocoder renders into its room."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE, FRAMES_PER_CONTENT
from infer.engines.compact.config import CompactConfig
from infer.engines.vocoder import NEPERS_PER_DB, Vocoder
from infer.features.frames import Features

ROOM_FRAMES = 12
_FIRST_REFLECTION_SECONDS, _DECAY_NEPERS = 0.001, 3.0
# The scale sets how fast the taps learn beside the network's weights.
_SCALE, _FIRST_DEVIATION = 0.25, 0.05
# Echoes of the lowest harmonics would blur a pitch that moves.
_DRY_HZ, _WET_HZ = 300, 900

_KERNEL = 7


class Room(nn.Module):
    """This learns the recordings' room as an impulse response, which no frame's filter can hold.

    A voice that was stored without taps has zeros, and so stays dry.
    """

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.taps = nn.Parameter(torch.zeros(ROOM_FRAMES * sample_rate // FRAME_RATE))
        envelope = torch.linspace(0, -_DECAY_NEPERS, len(self.taps)).exp()
        envelope[: round(_FIRST_REFLECTION_SECONDS * sample_rate)] = 0
        scale = _SCALE * (ANALYSIS_RATE / sample_rate) ** 0.5
        self.envelope = nn.Buffer(scale * envelope, persistent=False)
        hz = torch.fft.rfftfreq(len(self.taps), 1 / sample_rate)
        passed = ((hz - _DRY_HZ) / (_WET_HZ - _DRY_HZ)).clamp(0, 1)
        self.passed = nn.Buffer(passed, persistent=False)
        self.register_load_state_dict_pre_hook(zero_what_is_missing)

    @torch.no_grad()
    def open(self) -> None:
        """Give a dry room the faint reflections that training starts from, alike on every rank."""
        if not self.taps.any():
            draws = torch.Generator().manual_seed(0)
            self.taps.copy_(_FIRST_DEVIATION * torch.randn(len(self.taps), generator=draws))

    def forward(self, audio: Tensor, sample_rate: int) -> Tensor:
        """Add the reflections to [..., samples] at any rate."""
        taps, samples = ROOM_FRAMES * sample_rate // FRAME_RATE, audio.shape[-1]
        response = torch.fft.irfft(torch.fft.rfft(self.taps * self.envelope) * self.passed, taps)
        size = 1 << (samples + taps).bit_length()
        spectrum = torch.fft.rfft(audio, size) * torch.fft.rfft(response, size)
        return audio + torch.fft.irfft(spectrum, size)[..., :samples]


def zero_what_is_missing(
    module: nn.Module, stored: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    for name, own in module.state_dict().items():
        stored.setdefault(prefix + name, torch.zeros_like(own))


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
    def __init__(self, config: CompactConfig, sample_rate: int) -> None:
        super().__init__()
        self.config, self.sample_rate = config, sample_rate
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

        self.content_mean = nn.Buffer(torch.zeros(config.content_width))
        self.content_deviation = nn.Buffer(torch.ones(config.content_width))
        self.median_f0_hz = nn.Buffer(torch.tensor(150.0))
        self.vocoder, self.room = Vocoder(points, sample_rate), Room(sample_rate)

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

    def filters(self, embedded: Features) -> Tensor:
        """Predict the filters' log magnitudes, [batch, frames, harmonic and noise, points]."""
        octaves = torch.log2(embedded.f0_hz / self.median_f0_hz)
        inputs = [2 * octaves, 2 * embedded.voicing - 1, embedded.loudness_db / 15 + 1]
        prosody = self.prosody_in(torch.stack(inputs, dim=-1))
        slow_prosody = prosody.unflatten(1, (-1, FRAMES_PER_CONTENT)).mean(dim=2)
        hidden = _double_rate(self.content_blocks(embedded.content + slow_prosody)) + prosody
        filters = self.head(self.norm(self.frame_blocks(hidden))).float().unflatten(-1, (2, -1))
        return filters + (embedded.loudness_db * NEPERS_PER_DB / 2)[..., None, None]


def _double_rate(hidden: Tensor) -> Tensor:
    before = torch.cat([hidden[:, :1], hidden[:, :-1]], dim=1)
    after = torch.cat([hidden[:, 1:], hidden[:, -1:]], dim=1)
    return torch.stack([hidden.lerp(before, 0.25), hidden.lerp(after, 0.25)], dim=2).flatten(1, 2)
