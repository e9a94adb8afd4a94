"""Define what is needed of a separator."""

from collections.abc import Iterator
from typing import Protocol

from infer.audio.rates import Samples
from runtime.files.rows import Rows
from runtime.progress import Meter

SEPARATION_RATE = 44_100


class Separator(Protocol):
    def vocals(self, song: Rows, meter: Meter) -> Iterator[Samples]:
        """Yield the vocals of a [time, 2] song at `SEPARATION_RATE`, in pieces of bounded size."""
