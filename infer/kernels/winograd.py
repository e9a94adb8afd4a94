"""Convolve with fewer multiplications, by the method of Toom, Cook and Winograd.

A tile of the signal and the kernel are polynomials. Evaluating both at a few points turns the
convolution into one product for each point, which over all channels is a matrix product.
Signals are [batch, time, channels], and keep their length.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from infer.kernels.matmul import add_products, products
from runtime.files.lazy_array import spans

# As fractions, so that infinity is one of them. More real points would cost too much precision.
_REAL_POINTS = ((0, 1), (1, 0), (1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2))
# Longer kernels use the unit circle, which loses none, but needs three products for two points.
_CIRCLE_POINTS = 24
KERNEL_SIZES = (3, 5, 7, 9, 11)
# Enough for an efficient matrix product, and few enough to stay in the cache.
_BLOCK_ROWS = 384


class Transforms(NamedTuple):
    signal: Tensor  # [products, tile]
    kernel: Tensor  # [products, kernel size]
    result: Tensor  # [products, outputs of a tile]


@functools.cache
def transforms(size: int) -> Transforms:
    circle = [(np.exp(2j * np.pi * n / _CIRCLE_POINTS), 1) for n in range(_CIRCLE_POINTS)]
    top, bottom = np.array(_REAL_POINTS if size <= 5 else circle, complex).T[..., None]

    def powers(count: int) -> np.ndarray:
        return top ** np.arange(count) * bottom ** np.arange(count)[::-1]

    rows = []
    evaluations = (np.linalg.inv(powers(len(top))).T, powers(size), powers(len(top) - size + 1))
    for height, x, w, y in zip(top.imag[:, 0].round(9), *evaluations, strict=True):
        if height == 0:
            rows.append((x.real, w.real, y.real))
        elif height > 0:  # It stands for its mirror image too.
            rows.append((x.real + x.imag, w.real, 2 * (y.real - y.imag)))
            rows.append((x.real, w.imag - w.real, -2 * y.imag))
            rows.append((x.imag, w.real + w.imag, -2 * y.real))
    parts = (np.array(part, np.float32) for part in zip(*rows, strict=True))
    return Transforms(*map(torch.from_numpy, parts))


def evaluated(weight: Tensor, flipped: bool = False) -> Tensor:
    """Evaluate kernels at the points: [outputs, inputs, size] to [products, outputs, inputs]."""
    kernel = transforms(weight.shape[2]).kernel
    return ((kernel.flip(1) if flipped else kernel) @ weight.flatten(0, 1).T).unflatten(
        1, weight.shape[:2]
    )


def convolve(signal: Tensor, kernels: Tensor, bias: Tensor, size: int, dilation: int) -> Tensor:
    """Convolve with `kernels` that come from `evaluated`, without a gradient."""
    into, _, back = transforms(size)
    tiles, outputs = _tiles(signal, back.shape[1], size, dilation), kernels.shape[1]
    result = signal.new_empty(*tiles.shape[1:3], back.shape[1], dilation, outputs)
    for block in _blocks(tiles):
        values = products(_at_points(into, tiles[:, *block]), kernels)
        target = result[block].permute(2, 0, 1, 3, 4)
        torch.add((back.T @ values.flatten(1)).view(target.shape), bias, out=target)
    return result.flatten(1, 3)[:, : signal.shape[1]]


class Convolution(torch.autograd.Function):
    """This finds both gradients by the same method, and keeps only the inputs for them."""

    @staticmethod
    def forward(
        context: Any, signal: Tensor, weight: Tensor, bias: Tensor, dilation: int
    ) -> Tensor:
        context.save_for_backward(signal, weight)
        context.dilation = dilation
        return convolve(signal, evaluated(weight), bias, weight.shape[2], dilation)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (signal, weight), [gradient] = context.saved_tensors, gradients
        size, dilation, wanted = weight.shape[2], context.dilation, context.needs_input_grad
        of_signal = of_weight = None
        if wanted[0]:
            kernels = evaluated(weight, flipped=True).transpose(1, 2)
            of_signal = convolve(gradient, kernels, torch.zeros(()), size, dilation)
        if wanted[1]:
            into, kernel, back = transforms(size)
            tiles = _tiles(signal, back.shape[1], size, dilation)
            errors = _tiles(gradient, back.shape[1], 1, dilation)
            total = weight.new_zeros(len(kernel), *weight.shape[:2])
            for block in _blocks(tiles):
                seen = _at_points(into, tiles[:, *block])
                missed = _at_points(back, errors[:, *block])
                add_products(total, missed.mT, seen.mT)
            of_weight = (kernel.T @ total.flatten(1)).T.reshape(weight.shape)
        return of_signal, of_weight, gradient.sum(dim=(0, 1)) if wanted[2] else None, None


def _tiles(signal: Tensor, step: int, size: int, dilation: int) -> Tensor:
    """Cut [tile, batch, tiles, dilation, channels]. Each phase of a dilation is its own signal."""
    margin, length = size // 2 * dilation, signal.shape[1]
    padded = F.pad(signal, (0, 0, margin, margin + -length % (step * dilation)))
    return (
        padded.unflatten(1, (-1, dilation)).unfold(1, step + size - 1, step).permute(4, 0, 1, 2, 3)
    )


def _blocks(tiles: Tensor) -> Iterator[tuple[slice, slice]]:
    _, batch, count, dilation, _ = tiles.shape
    most = max(1, _BLOCK_ROWS // dilation)
    for rows in spans(batch, max(1, most // count)):
        for columns in spans(count, -(-count // -(-count // most))):
            yield rows, columns


def _at_points(transform: Tensor, tiles: Tensor) -> Tensor:
    """Evaluate tiles at the points, as [products, rows, channels]."""
    return (transform @ tiles.flatten(1)).view(len(transform), -1, tiles.shape[-1])
