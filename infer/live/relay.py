"""Pass sound between a sound card's callback and the thread that converts it, at a fixed delay.

Each converted sample has one moment at which it can be played. One that comes later is dropped, so
the delay cannot grow, and it needs no recovery after a stall.
"""

import threading

import numpy as np

from infer.audio.rates import Samples

# Beyond its own length, a block gets this much time for its conversion.
_SPARE_MS = 20
_RING_SECONDS = 8


class Relay:
    def __init__(self, block_samples: int, sample_rate: int) -> None:
        self.block, self.lag = block_samples, 2 * block_samples + _SPARE_MS * sample_rate // 1000
        size = _RING_SECONDS * sample_rate
        self._heard, self._made = np.zeros(size, np.float32), np.zeros(size, np.float32)
        # These count samples: all that have come in, those handed out, and those played as a gap.
        self.now = self._taken = self.dropped = 0
        self._is_ready = np.zeros(size, bool)
        self._is_ready[-self.lag :] = True
        self._arrived = threading.Condition()

    def exchange(self, heard: Samples) -> Samples:
        """Take the microphone's samples, and return as many to play."""
        with self._arrived:
            coming, going = (self._places(self.now - lag, len(heard)) for lag in (0, self.lag))
            self._heard[coming], self._is_ready[coming] = heard, False
            self.now += len(heard)
            self.dropped += len(heard) - int(self._is_ready[going].sum())
            self._arrived.notify()
            return np.asarray(self._made[going] * self._is_ready[going])

    def take(self, timeout_seconds: float) -> tuple[int, Samples] | None:
        """Wait for the next block that can still be played, and return its start and samples."""
        with self._arrived:
            if not self._arrived.wait_for(
                lambda: self.now - self._taken >= self.block, timeout_seconds
            ):
                return None
            if self.now - self._taken > self.lag:
                self._taken = self.now - self.block
            start, self._taken = self._taken, self._taken + self.block
            return start, self._heard[self._places(start, self.block)]

    def give(self, start: int, converted: Samples) -> None:
        with self._arrived:
            if self.now - start < self.lag + self.block:
                places = self._places(start, self.block)
                self._made[places], self._is_ready[places] = converted, True

    def _places(self, start: int, count: int) -> np.ndarray:
        return np.arange(start, start + count) % len(self._heard)
