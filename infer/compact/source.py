"""The harmonic source: a band-limited pulse train that follows f0."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.rates import FRAME_RATE


def _next_frame(f0_hz: Tensor) -> Tensor:
    return torch.cat([f0_hz[..., 1:], f0_hz[..., -1:]], dim=-1)


def frame_phase(f0_hz: Tensor) -> Tensor:
    """The phase, in cycles from 0 to 1, at the start of each frame.

    Summed in float64, and so on the CPU, because float32 drifts audibly within a minute.
    """
    precise = f0_hz.cpu().double()
    cycles = (precise + _next_frame(precise)) / (2 * FRAME_RATE)
    return F.pad(cycles.cumsum(-1)[..., :-1], (1, 0)).frac().float().to(f0_hz.device)


def pulse_train(f0_hz: Tensor, phase: Tensor, sample_rate: int) -> Tensor:
    """[..., frames] to [..., samples]: every harmonic below Nyquist, with a power near 1."""
    hop = sample_rate // FRAME_RATE
    within = torch.arange(hop, device=f0_hz.device) / hop
    start_hz, glide_hz = f0_hz[..., None], (_next_frame(f0_hz) - f0_hz)[..., None]
    cycles = phase[..., None] + (start_hz + glide_hz * within / 2) * within / FRAME_RATE
    angle = (math.pi * (cycles - cycles.round())).flatten(-2)
    per_sample = ((start_hz + glide_hz * within) / sample_rate).flatten(-2)
    # The Dirichlet kernel sums all the harmonics at once; the 1 is its constant term.
    terms = 2 * (0.5 / per_sample).floor() + 1
    kernel = torch.where(angle.abs() < 1e-6, terms, torch.sin(terms * angle) / torch.sin(angle))
    return (kernel - 1) * per_sample.sqrt()
