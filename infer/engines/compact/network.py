"""The Compact network predicts two filters per frame, which its vocoder renders into its room."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.grid import FRAMES_PER_CONTENT
from infer.engines.compact.config import CompactConfig
from infer.engines.room import Room
from infer.engines.vocoder import NEPERS_PER_DB, Vocoder
from infer.features.frames import Features

_KERNEL = 7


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
