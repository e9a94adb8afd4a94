"""Resample block by block, with a short and constant delay. soxr's is long, and varies."""

import math

import numpy as np
from scipy import signal

from infer.audio.rates import CONTENT_RATE, Samples

DELAY_MS = 2


class Resampler:
    """Both rates, and each block, are a whole number of content frames."""

    def __init__(self, rate: int, wanted: int) -> None:
        common = math.gcd(rate, wanted)
        self.up, self.down = wanted // common, rate // common
        reach = round(rate * self.up * DELAY_MS / 1000)
        cutoff = 0.96 / max(self.up, self.down) if rate != wanted else 1 - 1e-9
        taps = signal.firwin(2 * reach + 1, cutoff, window=("kaiser", 7))
        self.taps, self.tail = (self.up * taps).astype("f"), np.zeros(rate // CONTENT_RATE, "f")

    def push(self, block: Samples) -> Samples:
        joined = np.concatenate([self.tail, block])
        self.tail = joined[-len(self.tail) :]
        start, stop = (len(each) * self.up // self.down for each in (self.tail, joined))
        return np.asarray(signal.upfirdn(self.taps, joined, self.up, self.down)[start:stop], "f")
