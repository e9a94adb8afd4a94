"""Fit the matrix that tells a sound's top octave from the bands below it."""

import torch
from torch import Tensor

from infer.audio.loudness import ACTIVE_DB
from infer.engines.compact import top_octave
from infer.engines.compact.top_octave import WIDE_RATE
from infer.engines.compact.vocoder import Vocoder
from train.base.takes import Take

# A take whose last band lies further than this below its first, in nepers, was cut off.
_MAX_FALL = 2.5
_RIDGE = 0.05


def fit_top_octave(takes: list[Take]) -> Tensor:
    vocoder, known, top = Vocoder(2, WIDE_RATE), [], []
    hz = torch.fft.rfftfreq(len(vocoder.window), 1 / WIDE_RATE)
    for example in (take.example for take in takes if take.example.hop == vocoder.hop):
        power = vocoder.spectrum(torch.as_tensor(example.audio)[None])[0].square().sum(dim=-1)
        power = power[example.features.loudness_db > ACTIVE_DB]
        below, above = (
            (power @ top_octave.band_means(hz, edges) + 1e-20).log() / 2
            for edges in (top_octave.KNOWN_EDGES_HZ, top_octave.TOP_EDGES_HZ)
        )
        if (above[:, 0] - above[:, -1]).median() < _MAX_FALL:
            known.append(top_octave.slopes(below))
            top.append(above - below[:, -1:])
    inputs, wanted = torch.cat(known), torch.cat(top)
    scatter = inputs.T @ inputs / len(inputs) + _RIDGE * torch.eye(inputs.shape[1])
    return torch.linalg.solve(scatter, inputs.T @ wanted / len(inputs)).contiguous()
