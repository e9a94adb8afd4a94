"""Estimate, as speech arrives, what conversion of a file measures over the whole clip."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from infer.audio.loudness import REFERENCE_DBFS
from infer.audio.rates import FRAME_RATE, Samples

# So many voiced frames make an estimate, which follows a speaker who moves or hands over.
_VOICED_FRAMES = 15 * FRAME_RATE
# The loud parts of a clip lie at about this percentile of its voiced frames.
_LOUD_PERCENTILE = 92
# Until so many voiced frames have come, the level is partly a guess.
_GUESS_DBFS, _GUESS_FRAMES = -22.0, 3
# The networks hear the loudest of this many latest voiced frames within these dB of the reference.
_PHRASE_FRAMES, _PHRASE_DB = 25, (-14.0, 8.0)


class RunningMean:
    """This averages vectors or matrices. It starts from a prior, and slowly forgets."""

    def __init__(self, prior: Tensor, prior_count: float, memory: float) -> None:
        self.value, self.count, self.memory = prior, prior_count, memory

    def add(self, total: Tensor, count: float) -> None:
        if count:
            self.count = min(self.count + count, max(self.memory, count))
            self.value = self.value + (total - count * self.value) / self.count

    def add_rows(self, rows: Tensor) -> None:
        self.add(rows.sum(dim=0), len(rows))


class RunningPercentile:
    def __init__(self, percentile: float) -> None:
        self.percentile, self.values = percentile, deque[float](maxlen=_VOICED_FRAMES)
        self.value: float | None = None

    def add(self, values: Samples) -> None:
        if len(values):
            self.values.extend(values.tolist())
            rank = round((len(self.values) - 1) * self.percentile / 100)
            self.value = float(np.partition(np.fromiter(self.values, "f"), rank)[rank])


class RunningLevel:
    """This finds the gain that levels a speaker. Only voiced frames count, so a room does not."""

    def __init__(self) -> None:
        self.loud = RunningPercentile(_LOUD_PERCENTILE)
        self.phrase = deque[float](maxlen=_PHRASE_FRAMES)

    def add(self, voiced_dbfs: Samples) -> None:
        self.loud.add(voiced_dbfs)
        self.phrase.extend(voiced_dbfs.tolist())

    @property
    def gain_db(self) -> float:
        trust = len(self.loud.values) / (len(self.loud.values) + _GUESS_FRAMES)
        # A shout must not set the level of the soft words after it, nor the other way round.
        latest, (least, most) = max(self.phrase, default=0), _PHRASE_DB
        loud = min(max(self.loud.value or 0, latest - most), latest - least)
        return REFERENCE_DBFS - trust * loud - (1 - trust) * _GUESS_DBFS


def last(rows: Tensor, count: int) -> Tensor:
    """Return the last rows. Unlike `rows[-count:]`, it gives none for a count of 0."""
    return rows[max(0, len(rows) - count) :]


def slide(rows: Tensor, new: Tensor) -> Tensor:
    """Append rows, and drop as many from the start."""
    return last(torch.cat([rows, new]), len(rows))
