"""Pull a source's content towards frames that the voice really produced."""

import torch
from torch import Tensor
from torch.nn import functional as F

NEIGHBOURS = 8
_QUERY_BLOCK = 1024


def nearest_mean(queries: Tensor, vectors: Tensor) -> Tensor:
    """For each of [n, width] queries, the mean of its nearest vectors by cosine."""
    directions = F.normalize(vectors, dim=1)
    count = min(NEIGHBOURS, len(vectors))
    return torch.cat(
        [
            vectors[(block @ directions.T).topk(count).indices].mean(dim=1)
            for block in queries.split(_QUERY_BLOCK)
        ]
    )
