"""Work out the base's two tables from its takes: other people's content, and the top octave."""

import torch
from torch import Tensor

from infer.audio.loudness import ACTIVE_DB
from infer.audio.rates import FRAME_RATE, FRAMES_PER_CONTENT
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.vocoder import (
    KNOWN_EDGES_HZ,
    TOP_EDGES_HZ,
    WIDE_RATE,
    Vocoder,
    band_means,
    slopes,
)
from train.base.takes import Take
from train.dataset.examples import spread
from train.engines.compact.practice import TRACKS

_CLIPS, _FRAMES = 160, 6 * FRAME_RATE

# A take whose last band lies further than this below its first, in nepers, was cut off.
_MAX_FALL = 2.5
_RIDGE = 0.05


@torch.no_grad()
def pack_others(takes: list[Take], network: CompactNetwork) -> dict[str, Tensor]:
    """Return 8-bit codes, and the matrix that turns them back into the encoder's features.

    So a voice with an earlier base's first layer can use them too.
    """
    takes = [take for take in takes if take.example.features.frames >= _FRAMES]
    takes = [takes[index] for index in spread(_CLIPS, len(takes))]
    content = torch.stack([take.content[: _FRAMES // FRAMES_PER_CONTENT] for take in takes]).float()
    embedded = network.embed(content)
    codes = (127 * embedded / embedded.abs().amax(dim=(0, 1))).round()
    rows = codes.flatten(0, 1).double()
    scatter = rows.T @ rows + torch.eye(rows.shape[1])
    decoder = torch.linalg.solve(scatter, rows.T @ content.flatten(0, 1).double())
    tracks = {
        name: torch.stack([getattr(take.example.features, name)[:_FRAMES] for take in takes]).half()
        for name in TRACKS
    }
    return {"codes": codes.to(torch.int8), "decoder": decoder.float().contiguous(), **tracks}


def fit_top_octave(takes: list[Take]) -> Tensor:
    """Return the matrix that tells a sound's top octave from the bands below it."""
    vocoder, known, top = Vocoder(2, WIDE_RATE), [], []
    hz = torch.fft.rfftfreq(len(vocoder.window), 1 / WIDE_RATE)
    for example in (take.example for take in takes if take.example.hop == vocoder.hop):
        power = vocoder.spectrum(torch.as_tensor(example.audio)[None])[0].square().sum(dim=-1)
        power = power[example.features.loudness_db > ACTIVE_DB]
        below, above = (
            (power @ band_means(hz, edges) + 1e-20).log() / 2
            for edges in (KNOWN_EDGES_HZ, TOP_EDGES_HZ)
        )
        if (above[:, 0] - above[:, -1]).median() < _MAX_FALL:
            known.append(slopes(below))
            top.append(above - below[:, -1:])
    inputs, wanted = torch.cat(known), torch.cat(top)
    scatter = inputs.T @ inputs / len(inputs) + _RIDGE * torch.eye(inputs.shape[1])
    return torch.linalg.solve(scatter, inputs.T @ wanted / len(inputs)).contiguous()
