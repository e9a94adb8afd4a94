"""Bring a whole clip's content near to a voice's, before each frame is retrieved."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from infer.audio.loudness import ACTIVE_DB
from infer.audio.rates import FRAME_RATE, FRAMES_PER_CONTENT
from infer.engines.compact.enhance import hold_pitch
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.retrieval import Retrieval, fit_map
from infer.features.frames import ClipFeatures
from runtime.files.rows import Rows, blocks, collect, mapped

# A clip's average says as much about its words as about its speaker until it is this long.
_HALF_TRUST_FRAMES = FRAME_RATE // 2
# The most content frames that the linear map is fitted to.
_MAP_FRAMES = 2000
_BLOCK = 1000


def trust_in(source: ClipFeatures) -> float:
    """Return how far a clip's averages describe its speaker, from 0 to 1."""
    active = int((source.loudness_db > ACTIVE_DB).sum())
    return active / (active + _HALF_TRUST_FRAMES)


def match_clip(
    source: ClipFeatures, network: CompactNetwork, retrieval: Retrieval, amount: float
) -> ClipFeatures:
    """Embed the content, remove the clip's own mean, and shape the rest more as the voice's."""
    settings, trust = network.config.finish, trust_in(source)
    content = embed_all(network, source.content)
    active = source.loudness_db[::FRAMES_PER_CONTENT] > ACTIVE_DB
    total = torch.stack([each.sum(dim=0) for each in _select_rows(content, active)]).sum(dim=0)
    centre = trust * total / active.sum().clamp(min=1)
    matrix = torch.eye(len(centre))
    if share := trust * amount * network.config.spread_matching:
        pieces = (each - centre for each in _select_rows(content, active))
        scatter = sum((each.T @ each for each in pieces), torch.zeros_like(matrix))
        matrix = retrieval.spread_matcher(scatter, share)
    if share := trust * min(1, 2 * amount) * settings.linear_map:
        sampled = active & (active.cumsum(0) % (1 + int(active.sum()) // _MAP_FRAMES) == 0)
        sample = torch.cat(list(_select_rows(content, sampled)))
        if len(sample):
            centred = (sample - centre) @ matrix
            matrix = matrix @ fit_map(retrieval.moments(centred, settings), share)
    return replace(
        source,
        content=mapped(
            content, lambda rows, _: ((torch.as_tensor(rows) - centre) @ matrix).numpy()
        ),
        f0_hz=hold_pitch(source.f0_hz, source.voicing) if settings.keeps_voicing else source.f0_hz,
    )


def embed_all(network: CompactNetwork, content: Rows) -> Rows:
    device = network.content_mean.device
    pieces = (torch.from_numpy(block).to(device).float() for block in blocks(content))
    return collect(network.embed(piece).cpu().numpy() for piece in pieces)


def _select_rows(rows: Rows, chosen: Tensor) -> Iterator[Tensor]:
    for piece, wanted in zip(blocks(rows, _BLOCK), chosen.split(_BLOCK), strict=True):
        yield torch.from_numpy(piece)[wanted]
