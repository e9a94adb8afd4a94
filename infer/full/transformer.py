"""The transformer inside the prior and the pitch predictor. Masks are [batch, 1, time]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.full.config import FullConfig
from infer.full.convolution import Conv

_HIDDEN_SCORE = -1e4


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.transpose(1, 2)).transpose(1, 2)


class Attention(nn.Module):
    """Frames up to `window` apart also get a learnt key and value for their distance."""

    def __init__(self, channels: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.query, self.key, self.value, self.out = (Conv(channels, channels) for _ in range(4))
        if window:
            shape, scale = (1, 2 * window + 1, channels // heads), (channels // heads) ** -0.5
            self.distance_keys = nn.Parameter(torch.randn(shape) * scale)
            self.distance_values = nn.Parameter(torch.randn(shape) * scale)

    def forward(self, hidden: Tensor, visible: Tensor) -> Tensor:
        """`visible` is [batch, 1, query frame, key frame]."""
        query, key, value = (
            part(hidden).unflatten(1, (self.heads, -1)).transpose(2, 3)
            for part in (self.query, self.key, self.value)
        )
        query = query * query.shape[-1] ** -0.5
        scores = query @ key.transpose(2, 3)
        if self.window:
            near, exists = self._neighbours(scores)
            scores = scores.scatter_add(3, near, (query @ self.distance_keys[0].T) * exists)
        weights = scores.masked_fill(~visible, _HIDDEN_SCORE).softmax(dim=3)
        mixed = weights @ value
        if self.window:
            mixed = mixed + (weights.gather(3, near) * exists) @ self.distance_values[0]
        return self.out(mixed.transpose(2, 3).flatten(1, 2))

    def _neighbours(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """For each frame, the frames in its window, and which of them lie inside the clip."""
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
        wide = self.widen(self._led_in(hidden * mask)).relu()
        return self.feed_forward_norm(hidden + self.narrow(self._led_in(wide * mask)) * mask)

    def _led_in(self, hidden: Tensor) -> Tensor:
        return F.pad(hidden, (self.lead_in, 0)) if self.lead_in else hidden


class Transformer(nn.ModuleList):
    def __init__(self, config: FullConfig, *, window: int = 0, causal: bool = False) -> None:
        super().__init__(Layer(config, window, causal) for _ in range(config.attention_layers))
        self.causal = causal

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        visible = (mask[..., None] * mask[:, :, None]).bool()
        if self.causal:
            visible = visible.tril()
        hidden = hidden * mask
        for layer in self:
            hidden = layer(hidden, mask, visible)
        return hidden * mask
