"""Pull content towards a Full voice's own: as RVC does, or for narrow as Compact does."""

from dataclasses import replace

import torch
from torch import Tensor

from infer.audio.grid import FRAMES_PER_CONTENT
from infer.engines.enhancement import NARROW_FINISH
from infer.engines.retrieval import PooledRetrieval, RunningMap, match_clip
from infer.features.frames import Features
from infer.live.running_mean import speaker_mean
from runtime.files.lazy_array import map_blocks

_NEIGHBOURS = 8
_QUERY_BLOCK = 256


class Retrieval:
    """This searches exactly, by distance. RVC searches one list of its index, so it can miss."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors.float()
        self.half_norms = self.vectors.square().sum(dim=1) / 2

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return rows and their squared distances, [queries, neighbours], nearest first."""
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


class CentredRetrieval:
    """The student's features say much about the speaker, so a clip is first `matched` as a whole.

    That leaves it without a mean, and `blend` gives it the voice's.
    """

    def __init__(self, vectors: Tensor) -> None:
        self.vectors, self.mean = vectors, vectors.float().mean(dim=0)
        no_loudness = torch.zeros(len(vectors), FRAMES_PER_CONTENT)
        self.pooled = PooledRetrieval(vectors - self.mean, no_loudness, NARROW_FINISH.whitening)

    def matched(self, clip: Features, amount: float) -> Features:
        content = map_blocks(clip.content, lambda rows, _: rows - self.mean.numpy())
        return match_clip(replace(clip, content=content), self.pooled, amount, NARROW_FINISH)

    def blend(self, content: Tensor, amount: float) -> Tensor:
        track = torch.zeros(len(content) * FRAMES_PER_CONTENT)
        given = Features(content=content.cpu(), f0_hz=track, voicing=track, loudness_db=track)
        blended: Tensor = self.pooled.blend(given, amount, NARROW_FINISH).content
        return (blended + self.mean).to(content.device)


class StreamMatcher:
    """This does for a stream what `CentredRetrieval.matched` does for a clip."""

    def __init__(self, retrieval: CentredRetrieval) -> None:
        self.speaker = speaker_mean(retrieval.mean)
        self.map = RunningMap(retrieval.pooled, NARROW_FINISH)

    def push(self, content: Tensor, active: Tensor, amount: float) -> Tensor:
        """Learn from the first frames, which have settled, where they are `active`."""
        settled = content[: len(active)][active]
        self.speaker.add_rows(settled)
        self.map.add(settled - self.speaker.value, amount)
        return (content - self.speaker.value) @ self.map.matrix
