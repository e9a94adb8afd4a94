"""Describe a speaker by the statistics of all that the speaker network hears of them."""

import torch
from torch import Tensor

from train.engines.compact.speaker import WIDTHS


def moments(heard: list[Tensor]) -> Tensor:
    """Return the mean and the root mean square of every feature, which describe a speaker."""
    pairs = (
        (each.mean(dim=(0, 2)), (each.square().mean(dim=(0, 2)) + 1e-4).sqrt()) for each in heard
    )
    return torch.cat([part for pair in pairs for part in pair])


def distance(made: Tensor, person: Tensor) -> Tensor:
    """Return the relative error of some moments, in which each layer counts the same."""
    sizes = [2 * width for width in WIDTHS]
    layers = zip((made - person).split(sizes), person.split(sizes), strict=True)
    return torch.stack([error.norm() / wanted.norm() for error, wanted in layers]).mean()


def to_analysis_rate(audio: Tensor, samples: int) -> Tensor:
    """Resample [batch, time] crops to that many samples, by dropping their top frequencies."""
    if audio.shape[1] == samples:
        return audio
    spectrum = torch.fft.rfft(audio, norm="forward")[:, : samples // 2 + 1]
    return torch.fft.irfft(spectrum, samples, norm="forward")
