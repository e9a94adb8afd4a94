"""Random draws that depend only on the seed and the position, so that chunks agree."""

import numpy as np
import torch
from torch import Tensor

_BLOCK_FRAMES = 100
PRIOR, SOURCE, PHASE = range(3)


class Noise:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def white(self, stream: int, frames: slice, width: int) -> Tensor:
        """[frames, width] of a standard normal."""
        first, last = frames.start // _BLOCK_FRAMES, (frames.stop - 1) // _BLOCK_FRAMES
        blocks = [
            self._generator(stream, block).standard_normal((_BLOCK_FRAMES, width), np.float32)
            for block in range(first, last + 1)
        ]
        skipped = first * _BLOCK_FRAMES
        return torch.from_numpy(np.vstack(blocks)[frames.start - skipped : frames.stop - skipped])

    def phase_offsets(self, sines: int) -> Tensor:
        """In cycles. The fundamental always starts at 0."""
        return torch.tensor([0.0, *self._generator(PHASE, 0).random(sines - 1)])

    def _generator(self, stream: int, block: int) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, stream, block])
