"""Mono audio in memory: resampling, level, and writing it out."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from scipy import signal

from infer.rates import FRAME_RATE, Samples, frames_covering
from infer.storage import atomic_path

_PEAK_LIMIT = 0.99
_RUMBLE_HZ = 40
_FILTER_BLOCK = 1 << 20


@dataclass(frozen=True)
class Audio:
    samples: Samples
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def scaled(self, gain: float) -> Audio:
        return Audio(self.samples * np.float32(gain), self.sample_rate)

    def without_rumble(self) -> Audio:
        """Remove any constant offset, and what lies below the lowest voice."""
        sections = signal.butter(4, _RUMBLE_HZ, "highpass", fs=self.sample_rate, output="sos")
        # Starting from the first sample's steady state keeps an offset from ringing.
        state = signal.sosfilt_zi(sections) * self.samples[0]
        filtered = np.empty_like(self.samples)
        for start in range(0, len(filtered), _FILTER_BLOCK):
            block = slice(start, start + _FILTER_BLOCK)
            filtered[block], state = signal.sosfilt(sections, self.samples[block], zi=state)
        return Audio(filtered, self.sample_rate)

    def on_grid(self, sample_rate: int) -> Samples:
        """Resample, and pad with silence to a whole number of content frames."""
        frames = frames_covering(len(self.samples), self.sample_rate)
        samples = self.samples
        if sample_rate != self.sample_rate:
            samples = soxr.resample(samples, self.sample_rate, sample_rate)
        length = frames * sample_rate // FRAME_RATE
        return np.pad(samples[:length], (0, max(0, length - len(samples))))


def times_envelope(
    samples: Samples, at: NDArray[np.floating], envelope: NDArray[np.floating], power: float = 1
) -> Samples:
    """Multiply by a power of a curve that passes through `envelope` at the samples `at`."""
    result = np.empty_like(samples)
    for start in range(0, len(samples), _FILTER_BLOCK):
        block = samples[start : start + _FILTER_BLOCK]
        curve = np.interp(np.arange(start, start + len(block)), at, envelope)
        result[start : start + len(block)] = block * curve**power
    return result


def write_wav(path: Path, audio: Audio) -> None:
    """Write 16-bit WAV, turned down as a whole if it would otherwise clip."""
    peak = float(np.abs(audio.samples).max(initial=_PEAK_LIMIT))
    # Through memory, because libsndfile hides why a write failed.
    encoded = io.BytesIO()
    samples = audio.samples * (_PEAK_LIMIT / peak)
    soundfile.write(encoded, samples, audio.sample_rate, "PCM_16", format="WAV")
    with atomic_path(path) as temporary:
        temporary.write_bytes(encoded.getbuffer())
