"""Smoothing along time or frequency."""

from torch import Tensor
from torch.nn import functional as F


def moving_average(values: Tensor, width: int) -> Tensor:
    """Along the last axis, over an odd width, holding the ends."""
    rows = F.pad(values.reshape(-1, 1, values.shape[-1]), (width // 2,) * 2, mode="replicate")
    return F.avg_pool1d(rows, width, stride=1).reshape(values.shape)
