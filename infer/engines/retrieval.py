"""Pull a source's content towards the voice's own: the clip as a whole, and then each frame."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import CONTENT_RATE, FRAME_RATE, FRAMES_PER_CONTENT
from infer.audio.loudness import ACTIVE_DB
from infer.engines.enhancement import Enhancement
from infer.engines.pooling import whitener
from infer.engines.vocoder import moving_average
from infer.features.frames import Features
from infer.kernels.matmul import product
from infer.kernels.threads import SMALL_STEP_THREADS
from infer.live.running_mean import RunningMean
from runtime.files.lazy_array import LazyArray, blocks, map_blocks

_NEIGHBOURS, _CANDIDATES = 8, 48
# Few enough that their scores fit in memory that the process already holds.
_QUERY_BLOCK = 160
# Averaging neighbours and changing speaker both blur content; this restores its contrast.
_CONTRAST = 0.5
# The mean of some neighbours is this much shorter than a frame of the voice.
_SHRINKAGE = 1.3
# A match is judged over about one sound, so that the blend does not flicker.
_MATCH_FRAMES = 3
# From so many on, 8-bit scores save time. They only swap neighbours that are about equally near.
_MANY_KEYS = 4000
_PLAIN = Enhancement()
# A little of the source's own loudness always stays, so that its phrasing survives.
_LOUDNESS_SHARE = 0.875
# Means lie further apart than frames, so the nearest count more, and trust needs longer to settle.
_TEMPERATURE, _POOLED_MATCH_FRAMES = 0.07, 9

# A clip's average says as much about its words as about its speaker until it is this long.
_HALF_TRUST_FRAMES = FRAME_RATE // 2
# The most content frames that the linear map is fitted to.
_MAP_FRAMES = 2000
_BLOCK = 1000
# A stream renews its estimates after so many content frames of sound.
RENEWAL, MEMORY = 10, 20 * CONTENT_RATE


class Match(NamedTuple):
    """This is what the voice has for each query. `cosine` tells how near that is."""

    content: Tensor
    loudness_db: Tensor
    cosine: Tensor


class Retrieval:
    """This searches [n, width] frames in order of time, by cosine. Their loudness is [n, 2]."""

    def __init__(self, vectors: Tensor, loudness_db: Tensor, whitening: float = 1) -> None:
        self.vectors, self.loudness_db = vectors.float(), loudness_db.float()
        self.whiten = whitener(self.vectors, whitening)
        self.keys = F.normalize(self.vectors @ self.whiten, dim=1)

    @cached_property
    def _scores(self) -> Callable[[Tensor], Tensor]:
        if len(self.keys) < _MANY_KEYS:
            return partial(product, weight=self.keys)
        from infer.kernels.graph import QuantisedProduct  # Late: few voices have so many.

        return QuantisedProduct(self.keys, SMALL_STEP_THREADS)

    def nearest(self, queries: Tensor, context_weight: float = 0) -> Tensor:
        """Return the nearest rows. A context weight favours those whose neighbours match too."""
        whitened = F.normalize(queries @ self.whiten, dim=1)
        count = min(_CANDIDATES if context_weight else _NEIGHBOURS, len(self.keys))
        found = [self._scores(block).topk(count) for block in whitened.split(_QUERY_BLOCK)]
        scores, rows = map(torch.cat, zip(*found, strict=True))
        if not context_weight:
            return rows
        scores[1:] += context_weight * self._cosines(whitened[:-1], rows[1:] - 1)
        scores[:-1] += context_weight * self._cosines(whitened[1:], rows[:-1] + 1)
        return rows.gather(1, scores.topk(min(_NEIGHBOURS, count)).indices)

    def match(self, queries: Tensor, context_weight: float = 0) -> Match:
        rows = self.nearest(queries, context_weight)
        cosines = self._cosines(F.normalize(queries @ self.whiten, dim=1), rows).mean(dim=1)
        return Match(
            self.vectors[rows].mean(dim=1),
            self.loudness_db[rows].mean(dim=1),
            moving_average(cosines, _MATCH_FRAMES),
        )

    def _cosines(self, whitened: Tensor, rows: Tensor) -> Tensor:
        keys = F.embedding(rows.clamp(0, len(self.keys) - 1), self.keys)
        return (keys @ whitened[:, :, None])[:, :, 0]

    def spread_matcher(self, scatter: Tensor, amount: float) -> Tensor:
        """Return the matrix that makes centred content of this scatter vary more as the voice's.

        Where a speaker varies more than the voice, that is the speaker's timbre showing through.
        """
        whiten, identity = self.whiten.double(), torch.eye(len(scatter))
        spread = whiten.T @ scatter.double() @ whiten
        if amount == 0 or spread.trace() <= 0:
            return identity
        variances, axes = torch.linalg.eigh(spread / spread.diagonal().mean())
        gains = (amount * variances + 1 - amount).rsqrt()
        gains /= (gains.square() * variances).mean().sqrt()
        return (whiten @ (axes * gains) @ axes.T @ whiten.inverse()).float()

    def moments(self, sample: Tensor, settings: Enhancement) -> Tensor:
        """Return the two sums over a speaker's centred frames that `fit_map` needs."""
        found = self.match(sample)
        wanted = (_SHRINKAGE * found.content - sample) * _trust(found, settings)[:, None]
        return torch.stack([sample.T @ sample, sample.T @ wanted])

    def blend(self, features: Features, amount: float, settings: Enhancement = _PLAIN) -> Features:
        """Blend in the voice's nearest content: none at `amount` 0, and nothing else at 1."""
        if amount == 0:
            return features
        found = self.match(features.content, settings.context_weight)
        share = amount * _trust(found, settings)
        content = features.content.lerp(found.content, share[:, None])
        # How loud an S is beside a vowel belongs to the voice, not to the source.
        loudness_db = moving_average(found.loudness_db.flatten(), 3)
        loudness_share = _LOUDNESS_SHARE * share.repeat_interleave(FRAMES_PER_CONTENT)
        return replace(
            features,
            content=content * (1 + _CONTRAST * share[:, None]),
            loudness_db=features.loudness_db.lerp(loudness_db, loudness_share),
        )


class PooledRetrieval(Retrieval):
    """This searches means of frames, which have no order in time."""

    def match(self, queries: Tensor, context_weight: float = 0) -> Match:
        whitened = F.normalize(queries @ self.whiten, dim=1)
        # A mean stands for a whole sound, so it should suit the frames beside the query too.
        around = whitened.lerp(moving_average(whitened.T, 3).T, min(1, 2 * context_weight))
        count = min(_NEIGHBOURS, len(self.keys))
        found = [self._scores(block).topk(count) for block in around.split(_QUERY_BLOCK)]
        scores, rows = map(torch.cat, zip(*found, strict=True))
        weights = (scores / _TEMPERATURE).softmax(dim=1)[:, None]
        vectors = self.vectors[rows]
        content = (weights @ vectors)[:, 0]
        # Averaging means shortens them once more. Half of that is undone.
        length = (weights @ vectors.norm(dim=2, keepdim=True))[:, 0]
        content *= (length / content.norm(dim=1, keepdim=True).clamp(min=1e-6)).sqrt()
        cosines = (weights[:, 0] * self._cosines(whitened, rows)).sum(dim=1)
        return Match(
            content,
            (weights @ self.loudness_db[rows])[:, 0],
            moving_average(cosines, _POOLED_MATCH_FRAMES),
        )


def _trust(found: Match, settings: Enhancement) -> Tensor:
    """Return 1 where the voice has made such a sound, and 0 where it has nothing like it."""
    if not settings.good_match:
        return torch.ones_like(found.cosine)
    return (found.cosine / settings.good_match).clamp(0, 1)


def fit_map(moments: Tensor, amount: float) -> Tensor:
    """Return the matrix that moves a speaker's centred frames towards their nearest ones.

    One matrix for a whole clip can change who is speaking, but hardly what is said.
    """
    (scatter, wanted), identity = moments, torch.eye(moments.shape[1])
    ridge = (scatter.diagonal().mean() + 1e-6) * identity
    return identity + amount * torch.linalg.solve(scatter + ridge, wanted)


def trust_in(source: Features) -> float:
    """Return how far a clip's averages describe its speaker, from 0 to 1."""
    active = int((source.loudness_db > ACTIVE_DB).sum())
    return active / (active + _HALF_TRUST_FRAMES)


def match_clip(
    source: Features, retrieval: Retrieval, amount: float, settings: Enhancement, spread: float = 0
) -> Features:
    """Remove the clip's own mean from its content, and shape the rest more as the voice's."""
    content, trust = source.content, trust_in(source)
    active = source.loudness_db[::FRAMES_PER_CONTENT] > ACTIVE_DB
    total = torch.stack([each.sum(dim=0) for each in _select_rows(content, active)]).sum(dim=0)
    centre = trust * total / active.sum().clamp(min=1)
    matrix = torch.eye(len(centre))
    if share := trust * amount * spread:
        pieces = (each - centre for each in _select_rows(content, active))
        scatter = sum((each.T @ each for each in pieces), torch.zeros_like(matrix))
        matrix = retrieval.spread_matcher(scatter, share)
    if share := trust * min(1, 2 * amount) * settings.linear_map:
        sampled = active & (active.cumsum(0) % (1 + int(active.sum()) // _MAP_FRAMES) == 0)
        sample = torch.cat(list(_select_rows(content, sampled)))
        if len(sample):
            centred = (sample - centre) @ matrix
            matrix = matrix @ fit_map(retrieval.moments(centred, settings), share)
    mapped = map_blocks(
        content, lambda rows, _: ((torch.as_tensor(rows) - centre) @ matrix).numpy()
    )
    return replace(source, content=mapped)


class RunningMap:
    """This fits a clip's linear map to a stream, as its centred frames arrive."""

    def __init__(self, retrieval: Retrieval, settings: Enhancement) -> None:
        self.retrieval, self.settings, width = retrieval, settings, len(retrieval.whiten)
        self.moments = RunningMean(torch.zeros(2, width, width), 0, MEMORY)
        self.unmapped, self.matrix = torch.zeros(0, width), torch.eye(width)

    def add(self, settled: Tensor, amount: float) -> None:
        self.unmapped = torch.cat([self.unmapped, settled])
        if len(self.unmapped) < RENEWAL:
            return
        sample, self.unmapped = self.unmapped, self.unmapped[:0]
        if self.settings.linear_map:
            self.moments.add(self.retrieval.moments(sample, self.settings), len(sample))
            share = running_trust(self.moments) * min(1, 2 * amount) * self.settings.linear_map
            self.matrix = fit_map(self.moments.value, share)


def running_trust(estimate: RunningMean) -> float:
    return estimate.count / (estimate.count + CONTENT_RATE)


def _select_rows(rows: LazyArray, chosen: Tensor) -> Iterator[Tensor]:
    for piece, wanted in zip(blocks(rows, _BLOCK), chosen.split(_BLOCK), strict=True):
        yield torch.from_numpy(piece)[wanted]
