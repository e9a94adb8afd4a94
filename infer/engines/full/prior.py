"""The prior maps content and pitch to a distribution over the latent, for any speaker."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.loudness import REFERENCE_DBFS
from infer.engines.full.config import FullConfig
from infer.engines.full.convolution import Conv

_MASKED_SCORE = -1e4
_USUAL_VOLUME = 0.01
PITCH_BINS = 256
_LOWEST_MEL, _HIGHEST_MEL = (math.log1p(hz / 700) for hz in (50, 1100))
# The pitch predictor works on the mel scale, in units of 500 mel.
_PREDICTOR_SCALE = 2595 / math.log(10) / 500


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.transpose(1, 2)).transpose(1, 2)


class Attention(nn.Module):
    """This self-attention adds a learnt key and value for each distance up to `window` frames."""

    def __init__(self, channels: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.query, self.key, self.value, self.out = (Conv(channels, channels) for _ in range(4))
        if window:
            shape, scale = (1, 2 * window + 1, channels // heads), (channels // heads) ** -0.5
            self.distance_keys = nn.Parameter(torch.randn(shape) * scale)
            self.distance_values = nn.Parameter(torch.randn(shape) * scale)

    def forward(self, hidden: Tensor, visible: Tensor) -> Tensor:
        """Attend where `visible`, [batch, 1, query frame, key frame], is true."""
        query, key, value = (
            part(hidden).unflatten(1, (self.heads, -1)).transpose(2, 3)
            for part in (self.query, self.key, self.value)
        )
        query = query * query.shape[-1] ** -0.5
        scores = query @ key.transpose(2, 3)
        if self.window:
            near, exists = self._neighbours(scores)
            scores = scores.scatter_add(3, near, (query @ self.distance_keys[0].T) * exists)
        weights = scores.masked_fill(~visible, _MASKED_SCORE).softmax(dim=3)
        mixed = weights @ value
        if self.window:
            mixed = mixed + (weights.gather(3, near) * exists) @ self.distance_values[0]
        return self.out(mixed.transpose(2, 3).flatten(1, 2))

    def _neighbours(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return the frames in each frame's window, and which of them lie inside the clip."""
        frames, device = scores.shape[-1], scores.device
        offsets = torch.arange(-self.window, self.window + 1, device=device)
        wanted = torch.arange(frames, device=device)[:, None] + offsets
        near = wanted.clamp(0, frames - 1)
        return near.expand(*scores.shape[:2], -1, -1), near == wanted


class Layer(nn.Module):
    def __init__(self, config: FullConfig, window: int, causal: bool) -> None:
        super().__init__()
        channels, size = config.hidden_channels, config.feed_forward_kernel
        padding, self.lead_in = (0, size - 1) if causal else (size // 2, 0)
        self.attention = Attention(channels, config.heads, window)
        self.attention_norm = ChannelNorm(channels)
        self.widen = Conv(channels, config.feed_forward_channels, size, padding=padding)
        self.narrow = Conv(config.feed_forward_channels, channels, size, padding=padding)
        self.feed_forward_norm = ChannelNorm(channels)
        with torch.no_grad():  # A new layer passes its input on almost unchanged.
            for branch in (self.attention.out, self.narrow):
                for parameter in branch.parameters():
                    parameter.mul_(0.05)

    def forward(self, hidden: Tensor, mask: Tensor, visible: Tensor) -> Tensor:
        hidden = self.attention_norm(hidden + self.attention(hidden, visible))
        wide = self.widen(self._pad_left(hidden * mask)).relu()
        return self.feed_forward_norm(hidden + self.narrow(self._pad_left(wide * mask)) * mask)

    def _pad_left(self, hidden: Tensor) -> Tensor:
        return F.pad(hidden, (self.lead_in, 0)) if self.lead_in else hidden


class Transformer(nn.ModuleList):
    def __init__(self, config: FullConfig, *, window: int = 0, causal: bool = False) -> None:
        super().__init__(Layer(config, window, causal) for _ in range(config.attention_layers))
        self.causal, self.reach = causal, config.attention_reach

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        visible = (mask[..., None] * mask[:, :, None]).bool()
        if self.causal:
            visible = visible.tril()
        if self.reach:
            visible = visible.tril(self.reach).triu(-self.reach)
        hidden = hidden * mask
        for layer in self:
            hidden = layer(hidden, mask, visible)
        return hidden * mask


@dataclass(frozen=True, kw_only=True)
class Frames:
    """This holds a Full network's input for each frame."""

    content: Tensor  # [batch, frames, width]
    f0_hz: Tensor  # [batch, frames]; RVC marks unvoiced frames with 0
    voiced: Tensor | None = None  # so-vits-svc marks them here instead
    volume: Tensor | None = None

    def apply(self, change: Callable[[Tensor], Tensor]) -> "Frames":
        return Frames(**{name: change(t) for name, t in vars(self).items() if t is not None})


class Gaussian(NamedTuple):
    mean: Tensor
    log_deviation: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_deviation.exp() * noise


def volume_of(loudness_db: Tensor) -> Tensor:
    return 10 ** ((loudness_db + REFERENCE_DBFS) / 20)


def coarse_pitch(f0_hz: Tensor) -> Tensor:
    """Quantise f0 to bins 1 to 255, whatever the input: an index out of range would crash a GPU."""
    share = (torch.log1p(f0_hz.float() / 700) - _LOWEST_MEL) / (_HIGHEST_MEL - _LOWEST_MEL)
    return (1 + (PITCH_BINS - 2) * share).nan_to_num(1).clamp(1, PITCH_BINS - 1).round().long()


class RvcPrior(nn.Module):
    noise_scale = 0.66666

    def __init__(self, config: FullConfig) -> None:
        super().__init__()
        channels = config.hidden_channels
        self.content_in = nn.Linear(config.content_width, channels)
        self.pitch_in = nn.Embedding(PITCH_BINS, channels) if config.pitched else None
        self.volume_in = nn.Linear(1, channels) if config.takes_volume else None
        self.layers = Transformer(config, window=10)
        self.out = Conv(channels, 2 * config.latent_channels)
        if self.pitch_in:  # At torch's usual size it would drown the content.
            nn.init.normal_(self.pitch_in.weight, std=0.1 / math.sqrt(channels))

    def forward(self, frames: Frames, mask: Tensor) -> Gaussian:
        hidden = self.content_in(frames.content)
        if self.pitch_in:
            hidden = hidden + self.pitch_in(coarse_pitch(frames.f0_hz))
        if self.volume_in:
            assert frames.volume is not None
            hidden = hidden + self.volume_in((frames.volume[..., None] / _USUAL_VOLUME).log10())
        hidden = F.leaky_relu(hidden * math.sqrt(hidden.shape[-1]), 0.1).transpose(1, 2)
        return Gaussian(*(self.out(self.layers(hidden, mask)) * mask).float().chunk(2, dim=1))


class PitchPredictor(nn.Module):
    """This so-vits-svc network predicts how its speaker would intone the words."""

    def __init__(self, config: FullConfig) -> None:
        super().__init__()
        channels = config.hidden_channels
        self.speaker_in = Conv(config.speaker_width, channels)
        self.contour_in = Conv(1, channels, 3)
        self.mix = Conv(channels, channels, 3)
        self.layers = Transformer(config, causal=True)
        self.out = Conv(channels, 1)

    def forward(self, hidden: Tensor, frames: Frames, speaker: Tensor) -> Tensor:
        """Return f0 in Hz, [batch, frames]."""
        assert frames.voiced is not None
        contour = torch.log1p(frames.f0_hz / 700) * _PREDICTOR_SCALE
        voiced_count = frames.voiced.sum(dim=1, keepdim=True).clamp(min=1)
        contour = contour - (contour * frames.voiced).sum(dim=1, keepdim=True) / voiced_count
        hidden = self.mix(hidden + self.speaker_in(speaker) + self.contour_in(contour[:, None]))
        predicted = self.out(self.layers(hidden, torch.ones_like(hidden[:, :1])))
        return 700 * torch.expm1(predicted[:, 0] / _PREDICTOR_SCALE)


class SovitsPrior(nn.Module):
    noise_scale = 0.4

    def __init__(self, config: FullConfig) -> None:
        super().__init__()
        channels = config.hidden_channels
        self.content_in = Conv(config.content_width, channels, 5)
        self.voiced_in = nn.Embedding(2, channels)
        self.volume_in = nn.Linear(1, channels) if config.takes_volume else None
        self.pitch_in = nn.Embedding(PITCH_BINS, channels)
        self.layers = Transformer(config, window=4)
        self.out = Conv(channels, 2 * config.latent_channels)
        self.predictor = PitchPredictor(config) if config.predicts_pitch else None

    def forward(self, frames: Frames, mask: Tensor) -> Gaussian:
        hidden = self._embed(frames) + self.pitch_in(coarse_pitch(frames.f0_hz)).transpose(1, 2)
        return Gaussian(*(self.out(self.layers(hidden, mask)) * mask).float().chunk(2, dim=1))

    def predict_f0(self, frames: Frames, speaker: Tensor) -> Tensor:
        assert self.predictor is not None
        return self.predictor(self._embed(frames), frames, speaker)

    def _embed(self, frames: Frames) -> Tensor:
        assert frames.voiced is not None
        extra = self.voiced_in(frames.voiced.long())
        if self.volume_in:
            assert frames.volume is not None
            extra = extra + self.volume_in(frames.volume[..., None])
        return self.content_in(frames.content.transpose(1, 2)) + extra.transpose(1, 2)
