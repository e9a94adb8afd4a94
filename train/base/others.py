"""Pack other people's content for a voice's training, as the base's first layer gives it."""

import torch
from torch import Tensor

from infer.audio.rates import FRAME_RATE, FRAMES_PER_CONTENT
from infer.engines.compact.network import CompactNetwork
from train.base.takes import Take
from train.dataset.examples import spread
from train.engines.compact.others import TRACKS

_CLIPS, _FRAMES = 160, 6 * FRAME_RATE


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
