"""Run a content encoder faster on a processor: with rearranged convolutions, or in 8 bits."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from infer.audio.grid import Samples
from infer.kernels.matmul import product
from infer.kernels.session import open_session

# Larger tensors come fresh from the system each time, which has to clear them page by page.
_TILE_FRAMES = 125

# So many frames of the first layer's output fit the processor's cache.
_QUANTISED_TILE_FRAMES = 25
_NORM_EPSILON = 1e-5


class Front(nn.Module):
    """This runs the convolutions as matrix products on short tiles, with the norm folded in."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        first, *others = plain.conv_layers
        self.first, self.normed = first.conv, with_norm(first)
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
        weight, bias = fold_norm(self.normed, *statistics)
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


def with_norm(first: Any) -> Tensor:
    """Return a row for each of the first layer's channels: its taps, scale and shift."""
    norm = first.layer_norm
    return torch.column_stack([first.conv.weight[:, 0], norm.weight, norm.bias])


def fold_norm(first: Tensor, mean: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Fold the norm into the first layer. It is linear, so its windows give the statistics."""
    weight, (scale, shift) = first[:, :-2].double(), first[:, -2:].T
    variance = (weight @ covariance * weight).sum(dim=1)
    weight = weight * (scale / (variance + _NORM_EPSILON).sqrt())[:, None]
    return weight.float(), (shift - weight @ mean).float()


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

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.kernel = weight[:, :, None].contiguous(memory_format=torch.channels_last)
        self.bias, self.padding = bias, weight.shape[2] // 2
        self.groups = len(weight) // weight.shape[1]

    @functools.cached_property
    def by_tap(self) -> Tensor:
        """Return the kernel as matrices, [groups, taps x inputs, outputs]."""
        grouped = self.kernel[:, :, 0].unflatten(0, (self.groups, -1))
        return grouped.permute(0, 3, 2, 1).flatten(1, 2).contiguous()

    def forward(self, hidden: Tensor) -> Tensor:
        image, padding = hidden[:, :, None], (0, self.padding)
        return torch.conv2d(image, self.kernel, self.bias, 1, padding, 1, self.groups)[:, :, 0]


@dataclass(frozen=True, kw_only=True)
class Layout:
    stride: int
    hop: int
    span: int
    heads: int
    depth: int


class QuantisedEncoder:
    """This runs an encoder with 8-bit products, which is twice as fast.

    Its two parts can be called by themselves, and the transformer can go on from earlier keys and
    values, so that a live stream shares this code with files.
    """

    def __init__(self, layout: Layout, tensors: dict[str, Tensor], threads: int) -> None:
        self.first, self.taps = tensors["first"], tensors["first"].shape[1] - 2
        self.stride, self.hop, self.span = layout.stride, layout.hop, layout.span
        self.positions = Positions(tensors["positions"].float(), tensors["positions_bias"])
        self.heads, self.depth, self.hidden = layout.heads, layout.depth, len(self.positions.bias)
        self._front = open_session(tensors["front"].numpy().tobytes(), 1)
        # Its steps are short, so each thread takes whole tiles instead of a share of each step.
        self._pool = ThreadPoolExecutor(threads)
        self._transformer = open_session(tensors["transformer"].numpy().tobytes(), threads)

    @staticmethod
    def fits(config: Any) -> bool:
        """Tell whether it is laid out as the base size of HuBERT and wav2vec 2.0 is."""
        has_plain_positions = not getattr(config, "conv_pos_batch_norm", False)
        is_post_norm = not config.do_stable_layer_norm and config.hidden_act == "gelu"
        return Front.fits(config) and is_post_norm and has_plain_positions

    @torch.no_grad()
    def features(self, samples: Tensor) -> Tensor:
        """Map samples to the chosen layers, [frames, width]."""
        windows = self.windows(samples)
        precise = windows.double()
        frames = self.front(windows, precise.mean(dim=0), precise.T.cov(correction=0))
        around = self.positions(frames.T[None])[0, :, : len(frames)].T
        return self.transform(frames, around, self.no_past())[0]

    def windows(self, samples: Tensor) -> Tensor:
        """Return what each output of the first layer reads."""
        return samples.unfold(0, self.taps, self.stride)

    def front(self, windows: Tensor, mean: Tensor, covariance: Tensor) -> Tensor:
        """Map windows to [frames, hidden]. Their statistics set the first layer's norm."""
        weight, bias = fold_norm(self.first, mean, covariance)
        layer = {"weight": weight.T.contiguous().numpy(), "bias": bias.numpy()}
        step = _QUANTISED_TILE_FRAMES * self.hop
        reach = (_QUANTISED_TILE_FRAMES - 1) * self.hop + self.span

        def run(start: int) -> Samples:
            tile = {"windows": windows[start : start + reach].contiguous().numpy()}
            return np.asarray(self._front.run(None, tile | layer)[0])

        starts = range(0, len(windows) - self.span + 1, step)
        frames = self._pool.map(run, starts) if len(starts) > 1 else map(run, starts)
        return torch.from_numpy(np.concatenate(list(frames)))

    def no_past(self) -> list[Samples]:
        return [np.zeros((1, self.heads, 0, self.hidden // self.heads), "f")] * (2 * self.depth)

    def transform(
        self, frames: Tensor, around: Tensor, past: Sequence[Samples]
    ) -> tuple[Tensor, list[Samples]]:
        """Return the features, and each layer's keys and values with these frames' appended.

        `around` is the positional convolution of the frames, before its activation.
        """
        given = {"hidden": (frames + nn.functional.gelu(around))[None].contiguous().numpy()}
        given |= {f"past{index}": each for index, each in enumerate(past)}
        features, *present = self._transformer.run(None, given)
        return torch.from_numpy(features[0]), present
