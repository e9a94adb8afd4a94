"""Build the trainer of either engine."""

from typing import Any

import torch

from infer.voice_header import FULL
from train.compact import CompactTrainer
from train.compute import Compute
from train.corpus import Corpus
from train.full.trainer import FullTrainer


def make_trainer(
    engine: str,
    settings: dict[str, Any],
    corpus: Corpus,
    compute: Compute,
    *,
    batch_size: int,
    median_f0_hz: float,
    seed: int,
) -> CompactTrainer | FullTrainer:
    """The same seed gives the same starting weights on every device."""
    torch.manual_seed(seed)
    sized = settings | {"training": settings["training"] | {"batch_size": batch_size}}
    if engine == FULL:
        return FullTrainer(sized, corpus, compute)
    return CompactTrainer(sized, corpus, median_f0_hz, compute)
