"""Compute short-time transforms with cheap gradients. torch's took a third of a training step.

Spectra are [batch, frames, bins]. A window is of even length, and a whole number of hops.
"""

from typing import Any

import torch
from torch import Tensor


def spectra(audio: Tensor, window: Tensor, hop: int) -> Tensor:
    """Return the spectra of the windows that lie wholly inside the audio."""
    return torch.fft.rfft(audio.unfold(-1, len(window), hop) * window)


def powers(audio: Tensor, window: Tensor, hop: int) -> Tensor:
    """Return the squared magnitudes of `spectra`."""
    return _Powers.apply(audio, window, hop)


def waveform(spectrum: Tensor, window: Tensor, hop: int) -> Tensor:
    """Invert spectra to one hop of audio per frame, starting at the centre of the first."""
    frames = spectrum.shape[1]
    kept = slice(len(window) // 2, len(window) // 2 + frames * hop)
    weight = overlap_added(window.square().expand(1, frames, -1), hop)
    return _OverlapAdd.apply(torch.fft.irfft(spectrum) * window, hop)[:, kept] / weight[:, kept]


def overlap_added(windows: Tensor, hop: int) -> Tensor:
    """Add up [batch, frames, samples] windows that lie one hop apart."""
    parts = windows.unflatten(-1, (-1, hop))
    batch, frames, hops, _ = parts.shape
    total = windows.new_zeros(batch, frames + hops - 1, hop)
    for index in range(hops):
        total[:, index : index + frames] += parts[:, :, index]
    return total.flatten(1)


class _OverlapAdd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, windows: Tensor, hop: int) -> Tensor:
        context.size, context.hop = windows.shape[-1], hop
        return overlap_added(windows, hop)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0].unfold(-1, context.size, context.hop), None


class _Powers(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, audio: Tensor, window: Tensor, hop: int) -> Tensor:
        spectrum = spectra(audio, window, hop)
        context.save_for_backward(spectrum, window)
        context.length, context.hop = audio.shape[-1], hop
        squares = torch.view_as_real(spectrum).square()
        return squares[..., 0] + squares[..., 1]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        spectrum, window = context.saved_tensors
        weighted = spectrum * gradients[0]
        # The inverse transform counts every bin twice, but for the first and the last.
        weighted[..., 0] *= 2
        weighted[..., -1] *= 2
        total = overlap_added(torch.fft.irfft(weighted, norm="forward") * window, context.hop)
        return torch.nn.functional.pad(total, (0, context.length - total.shape[-1])), None, None
