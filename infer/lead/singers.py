"""Tell which singer has the lead when."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from infer.audio.grid import FRAME_RATE
from infer.audio.waveform import Audio
from infer.speakers.diarisation import Labels, diarise
from infer.speakers.frames import STRIDE, runs_of
from infer.speakers.network import listen

# A turn begins with a breath. The rest of a pause goes with the turn before, whose reverb it holds.
_BREATH_SECONDS = 0.25


def find_singers(lead: Audio) -> Audio:
    """Return the number of the singer whose turn it is, for each frame."""
    [timeline] = diarise([listen(lead)], sing=True)
    owners = timeline.owners(_BREATH_SECONDS)
    if not len(known := np.flatnonzero(owners > 0)):
        owners, known = np.ones_like(owners), np.zeros(1, int)
    latest = known[(np.searchsorted(known, np.arange(len(owners)), "right") - 1).clip(0)]
    return Audio(owners[latest].repeat(STRIDE), FRAME_RATE)


@dataclass(frozen=True)
class Singers:
    """Every frame of a song belongs to one of them."""

    labels: Labels

    @property
    def numbers(self) -> list[int]:
        return [int(each) for each in np.unique(self.labels)]

    def at(self, frames: NDArray[np.integer]) -> Labels:
        return self.labels[np.minimum(frames, len(self.labels) - 1)]

    def turns(self, start: int, stop: int) -> list[tuple[int, int, int]]:
        """Return the first frame, the one after the last, and the singer of each turn in those."""
        own = self.at(np.arange(start, stop))
        runs = ((run, number) for number in self.numbers for run in runs_of(own == number))
        return sorted((start + first, start + last, number) for (first, last), number in runs)
