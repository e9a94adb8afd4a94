"""Rearrange a content encoder's convolutions for a processor. The result is the same."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from infer.kernels.matmul import product

# Larger tensors come fresh from the system each time, which has to clear them page by page.
_TILE_FRAMES = 125


class Front(nn.Module):
    """This runs the convolutions as matrix products on short tiles, with the norm folded in."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        first, *others = plain.conv_layers
        self.first, self.norm = first.conv, first.layer_norm
        self.later = [_Strided(layer.conv) for layer in others]
        self.hop, self.span = self.reach([layer.conv for layer in others])

    @staticmethod
    def reach(later: Sequence[nn.Conv1d]) -> tuple[int, int]:
        """Return the frames' spacing and length, in outputs of the first layer."""
        hop, span = 1, 1
        for layer in later:
            hop, span = hop * layer.stride[0], span + (layer.kernel_size[0] - 1) * hop
        return hop, span

    @staticmethod
    def fits(config: Any) -> bool:
        layout = (config.feat_extract_norm, config.feat_extract_activation, config.conv_bias)
        return layout == ("group", "gelu", False)

    def forward(self, samples: Tensor) -> Tensor:
        """Map [1, samples] to [1, channels, frames]."""
        windows = samples[0].unfold(0, self.first.kernel_size[0], self.first.stride[0])
        precise = windows.double()
        statistics = precise.mean(dim=0), precise.T.cov(correction=0)
        weight, bias = fold_norm(self.first, self.norm, *statistics)
        step, reach = _TILE_FRAMES * self.hop, (_TILE_FRAMES - 1) * self.hop + self.span
        starts = range(0, len(windows) - self.span + 1, step)
        tiles = (product(windows[n : n + reach].contiguous(), weight, bias) for n in starts)
        return torch.cat([self._later_layers(tile) for tile in tiles]).T[None]

    def _later_layers(self, first: Tensor) -> Tensor:
        """Run the layers after the first, from [windows, channels] to [frames, channels]."""
        hidden = torch.ops.aten.gelu_(first)
        for layer in self.later:
            hidden = torch.ops.aten.gelu_(layer(hidden))
        return hidden


def fold_norm(
    first: nn.Conv1d, norm: nn.GroupNorm, mean: Tensor, covariance: Tensor
) -> tuple[Tensor, Tensor]:
    """Fold the norm into the first layer. It is linear, so its windows give the statistics."""
    weight = first.weight[:, 0].double()
    variance = (weight @ covariance * weight).sum(dim=1)
    weight = weight * (norm.weight / (variance + norm.eps).sqrt())[:, None]
    return weight.float(), (norm.bias - weight @ mean).float()


class _Strided:
    """This convolves [time, channels], viewing each stride's taps as a matrix without a copy."""

    def __init__(self, plain: nn.Conv1d) -> None:
        self.taps, self.stride = plain.kernel_size[0], plain.stride[0]
        parts = plain.weight.split(self.stride, dim=2)
        self.weights = [part.mT.flatten(1).contiguous() for part in parts]

    def __call__(self, hidden: Tensor) -> Tensor:
        count, step = (len(hidden) - self.taps) // self.stride + 1, self.stride * hidden.shape[1]
        parts = (
            product(hidden.view(-1)[n * step :].unfold(0, weight.shape[1], step)[:count], weight)
            for n, weight in enumerate(self.weights)
        )
        return functools.reduce(Tensor.add_, parts)


class Positions(nn.Module):
    """This is the transformer's convolution, with its weight norm folded and its channels last."""

    def __init__(self, plain: nn.Conv1d) -> None:
        super().__init__()
        self.kernel = plain.weight[:, :, None].contiguous(memory_format=torch.channels_last)
        self.bias, self.padding, self.groups = plain.bias, int(plain.padding[0]), plain.groups

    @functools.cached_property
    def by_tap(self) -> Tensor:
        """Return the kernel as matrices, [groups, taps x inputs, outputs]."""
        grouped = self.kernel[:, :, 0].unflatten(0, (self.groups, -1))
        return grouped.permute(0, 3, 2, 1).flatten(1, 2).contiguous()

    def forward(self, hidden: Tensor) -> Tensor:
        image, padding = hidden[:, :, None], (0, self.padding)
        return torch.conv2d(image, self.kernel, self.bias, 1, padding, 1, self.groups)[:, :, 0]
