"""Corrections to Compact's filters, which come out averaged and a little off for a new speaker."""

import torch
from torch import Tensor

from infer.compact.finish import Finish
from infer.compact.network import NOISE, CompactNetwork
from infer.compact.smoothing import moving_average
from infer.rows import Rows, blocks

_FORMANT_POINTS, _ONSET_FRAMES = 21, 7
_BLOCK = 2000
_BALANCE_POINTS = 9
_MOST_BALANCE_NEPERS = 0.9


def sharpen(filters: Tensor, voicing: Tensor, finish: Finish) -> Tensor:
    """Quicken the onsets of [frames, 2, points] filters, deepen their formants, clear vowels."""
    blurred = moving_average(filters.movedim(0, -1), _ONSET_FRAMES).movedim(-1, 0)
    sharper = filters.lerp(blurred, -finish.onset_emphasis)
    sharper = sharper.lerp(moving_average(sharper, _FORMANT_POINTS), -finish.formant_emphasis)
    sharper[:, NOISE] += torch.log1p(-finish.voiced_noise_cut * voicing)[:, None]
    return sharper


def mean_spectrum(network: CompactNetwork, audio: Rows, chosen: Tensor) -> Tensor:
    """The mean magnitude at each filter point, over the chosen frames of some audio."""
    to_points = (network.to_bins / network.to_bins.sum(dim=1, keepdim=True)).T
    total = torch.zeros(to_points.shape[1])
    pieces = zip(
        map(torch.from_numpy, blocks(audio, _BLOCK * network.hop)),
        chosen.split(_BLOCK),
        strict=True,
    )
    for piece, wanted in pieces:
        power = network.spectrum(piece[None].to(to_points.device))[0].square().sum(dim=-1)
        total += (power @ to_points).sqrt().cpu()[wanted].sum(dim=0)
    return total / chosen.sum().clamp(min=1)


def balance(spectrum: Tensor, wanted: Tensor) -> Tensor:
    """The log gain at each point that moves a long-term spectrum towards the wanted one."""
    have, want = (moving_average(each, _BALANCE_POINTS) + 1e-6 for each in (spectrum, wanted))
    gain = (want / have).log()
    level = (want.norm() / have.norm()).log()
    return (gain - level).clamp(-_MOST_BALANCE_NEPERS, _MOST_BALANCE_NEPERS)
