"""Pool a voice's frames into means of similar sounds, so that what was said cannot be recovered.

Frames would give the recordings back even when shuffled, since each is nearest to its neighbours
in time. A mean of frames from several places has no one neighbour.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.voice import VoiceHeader

VECTORS, LOUDNESS = "retrieval.vectors", "retrieval.loudness_db"
_FRAMES_PER_MEAN, _LEAST_FRAMES = 6, 3
# Long recordings repeat whole words, which small clusters would keep. So clusters grow with them.
_MEANS_PER_ROOT = 9
_ROUNDS, _KEY_WIDTH, _WHITENING, _BLOCK = 8, 192, 0.3, 2048


def pool(vectors: Tensor, *alongside: Tensor) -> list[Tensor]:
    """Return the means of [frames, width] vectors, and of other values of the same frames."""
    if not len(vectors):
        return [vectors, *alongside]
    groups = _cluster(_keys(vectors))
    sizes = groups.bincount()
    kept = sizes >= min(_LEAST_FRAMES, int(sizes.max()))
    means = [_sums(each, groups)[kept] / sizes[kept, None] for each in (vectors, *alongside)]
    # The clusters' own order follows from their seeds, whose places in time anyone can work out.
    order = means[0][:, 0].argsort(stable=True)
    return [each[order].half() for each in means]


def pooled(
    header: VoiceHeader, tensors: Mapping[str, Tensor]
) -> tuple[VoiceHeader, dict[str, Tensor]]:
    """Return the contents of a voice file of either engine, with its frames pooled."""
    names = [] if header.pooled else [name for name in (VECTORS, LOUDNESS) if name in tensors]
    means = pool(*(tensors[name] for name in names)) if names else []
    return replace(header, pooled=True), {**tensors, **dict(zip(names, means, strict=True))}


def whitener(vectors: Tensor, amount: float) -> Tensor:
    """Return the matrix that lets fine phonetic detail count as much as broad classes of sound."""
    variances, axes = torch.linalg.eigh(vectors.T @ vectors / len(vectors))
    variances = variances.clamp(min=1e-4 * float(variances[-1]) + 1e-12)
    return axes * (variances + (1 / amount - 1) * variances.mean()).rsqrt()


def _keys(vectors: Tensor) -> Tensor:
    centred = vectors.to("cpu", torch.float32, copy=True)
    centred -= centred.mean(dim=0)
    return F.normalize(centred @ whitener(centred, _WHITENING)[:, -_KEY_WIDTH:], dim=1)


def _cluster(keys: Tensor) -> Tensor:
    """Return each key's cluster, by spherical k-means."""
    count = max(1, min(len(keys) // _FRAMES_PER_MEAN, _MEANS_PER_ROOT * math.isqrt(len(keys))))
    centres = keys[torch.randperm(len(keys), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(_ROUNDS):
        groups = torch.cat([(block @ centres.T).argmax(dim=1) for block in keys.split(_BLOCK)])
        centres = F.normalize(_sums(keys, groups), dim=1)
    return groups


def _sums(values: Tensor, groups: Tensor) -> Tensor:
    total = torch.zeros(int(groups.max()) + 1, values.shape[1])
    for block, rows in zip(values.split(_BLOCK), groups.split(_BLOCK), strict=True):
        total.index_add_(0, rows, block.cpu().float())
    return total
