"""Resample, filter and scale audio of any length, also with gains that change over time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import fft

from infer.audio import grid
from infer.audio.filters import Stage, filtered, hann
from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE, RUMBLE_HZ, Samples, plan_chunks
from infer.audio.loudness import levelling_gain
from runtime.files import lazy_array
from runtime.files.lazy_array import LazyArray

WINDOW_HOPS = 4
CHUNK_FRAMES, _CONTEXT_FRAMES = 10 * FRAME_RATE, 20
_BUTTERWORTH, _FILTER_SECONDS = 2 * np.cos(np.pi * np.array([1, 3]) / 8), 3

Spectrum = NDArray[np.complex64]
# From magnitudes, [frames, bins], and the number of their first frame, to gains of that shape.
Gains = Callable[[Samples, int], NDArray[np.floating]]


@dataclass(frozen=True)
class Audio:
    """Audio is mono, unless a function says that it takes [time, channels]."""

    samples: LazyArray
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    @property
    def channels(self) -> int:
        return (*self.samples.shape, 1)[1]

    def length_at(self, sample_rate: int) -> int:
        return round(len(self.samples) * sample_rate / self.sample_rate)

    def excerpt(self, start_seconds: float, seconds: float) -> Audio:
        start, length = (round(each * self.sample_rate) for each in (start_seconds, seconds))
        return Audio(self.samples[start : start + length], self.sample_rate)

    def part(self, start: int, stop: int) -> Audio:
        return Audio(lazy_array.part_of(self.samples, start, stop), self.sample_rate)

    def with_length(self, length: int) -> Audio:
        """Cut the audio to that many samples, or pad it with silence."""
        return Audio(lazy_array.pad_or_trim(self.samples, length), self.sample_rate)

    def map_blocks(self, change: Callable[[Samples, int], Samples]) -> Audio:
        """Apply `change(block, first_sample)` as the samples are read."""
        return Audio(lazy_array.map_blocks(self.samples, change), self.sample_rate)

    def scaled(self, gain: float) -> Audio:
        factor = np.float32(gain)
        return self.map_blocks(lambda block, _: block * factor)

    def with_channels(self, count: int) -> Audio:
        """Return [time, count]: the same channels, or else their mean on each."""

        def spread(block: Samples, start: int) -> Samples:
            own = block.reshape(len(block), self.channels)
            return own if self.channels == count else own.mean(1, keepdims=True).repeat(count, 1)

        return self.map_blocks(spread)

    def without_rumble(self, below_hz: float = RUMBLE_HZ) -> Audio:
        """Remove any constant offset, and what lies below the lowest voice."""
        # Counting from the first sample keeps an offset from ringing.
        first = self.samples[:1]
        centred = self.map_blocks(lambda block, _: block - first).samples
        stages = [Stage(below_hz, (1, 0, 0), (1, damping, 1)) for damping in _BUTTERWORTH]
        passed = filtered(centred, self.sample_rate, stages, _FILTER_SECONDS * self.sample_rate)
        return Audio(lazy_array.concatenate(passed), self.sample_rate)

    def resampled(self, sample_rate: int) -> Audio:
        """Return the audio at another rate. It may have any number of channels."""
        return Audio(self._resample(sample_rate), sample_rate).with_length(
            self.length_at(sample_rate)
        )

    def on_grid(self, sample_rate: int) -> LazyArray:
        """Resample, and pad with silence to a whole number of content frames."""
        frames = grid.frames_covering(len(self.samples), self.sample_rate)
        return lazy_array.pad_or_trim(
            self._resample(sample_rate), frames * sample_rate // FRAME_RATE
        )

    def for_analysis(self) -> tuple[LazyArray, float]:
        """Return levelled samples on the analysis grid, and the gain that levelled them."""
        resampled = Audio(self.on_grid(ANALYSIS_RATE), ANALYSIS_RATE)
        gain = levelling_gain(resampled.samples)
        return resampled.scaled(gain).samples, gain

    def _resample(self, sample_rate: int) -> LazyArray:
        if sample_rate == self.sample_rate or not len(self.samples):
            return self.samples
        stream = soxr.ResampleStream(self.sample_rate, sample_rate, self.channels)

        def resample_blocks() -> Iterator[Samples]:
            for block in lazy_array.blocks(self.samples):
                yield stream.resample_chunk(np.ascontiguousarray(block, np.float32))
            yield stream.resample_chunk(np.zeros((0, *self.samples.shape[1:]), "f"), last=True)

        return lazy_array.concatenate(resample_blocks())


def apply_envelope(
    samples: LazyArray, at: NDArray[np.number], envelope: NDArray[np.floating]
) -> LazyArray:
    """Multiply every channel by a curve that passes through `envelope` at the samples `at`."""
    at, envelope = at.astype(np.float64), envelope.astype(np.float64)  # Once, not for each block.

    def shape(block: Samples, start: int) -> Samples:
        curve = np.interp(np.arange(start, start + len(block)), at, envelope)
        return (block.T * curve).T.astype(np.float32)

    return lazy_array.map_blocks(samples, shape)


def spectra(samples: Samples, hop: int) -> Spectrum:
    """Return the STFT, [frames, bins]. Frame `t` is centred on sample `t * hop`."""
    window = _window(hop)
    padded = np.pad(samples, (len(window) // 2, len(window) // 2 + -len(samples) % hop))
    return fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, len(window))[::hop] * window)


def apply_gains(audio: Audio, gains: Gains) -> Audio:
    def change(spectrum: Spectrum, first_frame: int) -> Spectrum:
        spectrum *= gains(np.abs(spectrum), first_frame)
        return spectrum

    return transform(audio, change)


def transform(audio: Audio, change: Callable[[Spectrum, int], Spectrum]) -> Audio:
    """Pass the STFT through `change`, a chunk at a time, with the number of its first frame."""
    hop = audio.sample_rate // FRAME_RATE

    def pieces() -> Iterator[Samples]:
        for chunk in plan_chunks(-(-len(audio.samples) // hop), CHUNK_FRAMES, _CONTEXT_FRAMES):
            samples = audio.samples[chunk.times(hop).context]
            spectrum = change(spectra(samples, hop), chunk.context_start)
            yield _overlap_add(spectrum, hop)[: len(samples)][chunk.times(hop).kept]

    return Audio(lazy_array.concatenate(pieces()), audio.sample_rate)


def _window(hop: int) -> Samples:
    return hann(WINDOW_HOPS * hop)


def _overlap_add(spectrum: Spectrum, hop: int) -> Samples:
    window, frames = _window(hop), len(spectrum)
    parts = (fft.irfft(spectrum) * window).reshape(frames, WINDOW_HOPS, hop)
    total, weight = np.zeros((2, frames + WINDOW_HOPS - 1, hop), np.float32)
    for index, share in enumerate(np.square(window).reshape(WINDOW_HOPS, hop)):
        total[index : index + frames] += parts[:, index]
        weight[index : index + frames] += share
    return np.asarray(total / weight.clip(min=1e-6), np.float32).ravel()[len(window) // 2 :]
