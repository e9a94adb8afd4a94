"""Tell which singer has the lead when."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from infer.audio.grid import FRAME_RATE, Samples
from infer.audio.waveform import Audio
from infer.lead.network import RATE
from infer.lead.parts import Parts
from infer.speakers.diarisation import Labels, diarise
from infer.speakers.frames import FRAME_SECONDS, MUSIC, OVERLAP, STRIDE, VOICE, WIDTH, runs_of
from infer.speakers.network import listen
from runtime.files.lazy_array import map_blocks

# A turn begins with a breath. The rest of a pause goes with the turn before, whose reverb it holds.
_BREATH_SECONDS = 0.25
# How much a singer's register counts beside their timbre.
_REGISTER = 0.4
_SURE = 10.0  # In log odds.


def find_singers(parts: Parts) -> Audio:
    """Return the number of the singer whose turn it is, for each frame."""

    def as_sung(rows: Samples, first: int) -> Samples:
        rows, step = rows.astype(np.float32), round(FRAME_SECONDS * RATE)
        own = (np.arange(first, first + len(rows)) * step + step // 2).clip(
            0, len(parts.voiced) - 1
        )
        # The pitch goes into each embedding, as a direction that turns round in three octaves.
        turn = parts.octaves[own] * 2 * np.pi / 3
        size = _REGISTER * np.linalg.norm(rows[:, :WIDTH], axis=1)
        rows[:, 0], rows[:, 1] = size * np.cos(turn), size * np.sin(turn)
        # All that is left here is one voice, though a pure one may sound like an instrument.
        rows[:, [WIDTH + OVERLAP, WIDTH + MUSIC]] = -_SURE
        rows[parts.voiced[own] > 0.5, WIDTH + VOICE] = _SURE
        return rows

    [timeline] = diarise([map_blocks(listen(parts.lead), as_sung)], sing=True)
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
