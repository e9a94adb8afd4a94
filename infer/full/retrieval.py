"""RVC's retrieval: replace each content frame by a blend of the voice's nearest ones."""

import torch
from torch import Tensor

_NEIGHBOURS = 8
_QUERY_BLOCK = 256


class Retrieval:
    """Exact search by distance. RVC searches one list of its index, which can miss the nearest."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors.float()
        self.half_norms = self.vectors.square().sum(dim=1) / 2

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Rows and their squared distances, [queries, neighbours], nearest first."""
        closeness = queries @ self.vectors.T - self.half_norms
        rows = closeness.topk(min(_NEIGHBOURS, len(self.vectors))).indices
        return rows, (self.vectors[rows] - queries[:, None]).square().sum(dim=2)

    def blend(self, content: Tensor, amount: float) -> Tensor:
        if amount == 0 or len(self.vectors) == 0:
            return content
        found = torch.cat([self._average(block) for block in content.split(_QUERY_BLOCK)])
        return content.lerp(found, amount)

    def _average(self, queries: Tensor) -> Tensor:
        rows, squared_distances = self.nearest(queries)
        # Weights go as 1/d². Through logarithms, an exact match gives 1 and not NaN.
        weights = (-2 * squared_distances.clamp(min=1e-30).log()).softmax(dim=1)
        return (weights[..., None] * self.vectors[rows]).sum(dim=1)
