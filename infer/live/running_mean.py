"""Average what a stream has heard so far."""

from torch import Tensor

from infer.audio.grid import CONTENT_RATE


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


def speaker_mean(prior: Tensor) -> RunningMean:
    """Follow the mean of a speaker's content."""
    return RunningMean(prior, CONTENT_RATE / 2, 20 * CONTENT_RATE)
