"""Move music to another key at the same tempo: stretch it with a phase vocoder, then resample."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from infer.audio.filters import hann
from infer.audio.grid import Samples
from infer.audio.waveform import Audio
from runtime.files.lazy_array import concatenate, joined, pad_or_trim, spans
from runtime.messages import UNREPORTED, Reporter

# Long enough to tell a bass's notes apart, and short enough for drums.
_WINDOW_SECONDS, _WINDOW_HOPS = 0.07, 4
_CHUNK_FRAMES = 256


def shift_key(music: Audio, semitones: float, reporter: Reporter = UNREPORTED) -> Audio:
    """Return [time, channels] of the same length. Each instrument keeps its side."""
    if not semitones:
        return music
    rate = music.sample_rate
    faster = round(rate * 2 ** (semitones / 12))
    stretched = Audio(concatenate(_stretch(music, faster / rate, reporter)), faster)
    return stretched.resampled(rate).with_length(len(music.samples))


def _stretch(music: Audio, factor: float, reporter: Reporter) -> Iterator[Samples]:
    hop = fft.next_fast_len(round(_WINDOW_SECONDS * music.sample_rate / _WINDOW_HOPS), real=True)
    size, channels = _WINDOW_HOPS * hop, music.channels
    window = hann(size)
    # The first windows are centred before the start, so that no sample lacks any of its own.
    centres = np.arange(-1, len(music.samples) * factor // hop + _WINDOW_HOPS) * hop / factor
    lead = np.zeros((2 * size, channels), np.float32)
    starts = centres.round().astype(int) + len(lead) - size // 2
    padded = pad_or_trim(joined([lead, music.samples]), starts[-1] + size)
    last = np.zeros((channels, size // 2 + 1), np.complex64)
    carried, unwanted = np.zeros((_WINDOW_HOPS - 1, channels, hop), np.float32), size // 2 + hop
    for chunk in reporter.over(spans(len(starts), _CHUNK_FRAMES)):
        first = starts[chunk][0] - hop
        samples = padded[first : starts[chunk][-1] + size]
        windows = np.lib.stride_tricks.sliding_window_view(samples, size, axis=0)
        now, before = (
            fft.rfft(windows[starts[chunk] - first - back] * window) for back in (0, hop)
        )
        for frame, peaks in enumerate(_nearest_peaks(np.abs(now).sum(axis=1))):
            # Turn each peak, with the bins around it, so that it goes on from the last frame.
            turn = (last * before[frame].conj()).sum(axis=0)[peaks] + np.float32(1e-20)
            last = now[frame] = now[frame] * (turn / np.abs(turn))
        parts = fft.irfft(now) * window / (np.square(window).sum() / hop)
        total = np.concatenate([carried, np.zeros((len(now), channels, hop), np.float32)])
        for index, part in enumerate(np.split(parts, _WINDOW_HOPS, axis=2)):
            total[index : index + len(now)] += part
        done, carried = np.split(total, [len(now)])
        yield done.transpose(0, 2, 1).reshape(-1, channels)[unwanted:]
        unwanted = 0


def _nearest_peaks(magnitudes: Samples) -> NDArray[np.intp]:
    """Return, for [frames, bins], the bin of the peak that is nearest to each."""
    count = magnitudes.shape[1]
    around = np.pad(magnitudes, ((0, 0), (1, 1)), constant_values=-1)
    is_peak, bins = (magnitudes > around[:, :-2]) & (magnitudes >= around[:, 2:]), np.arange(count)
    below = np.maximum.accumulate(np.where(is_peak, bins, -count), axis=1)
    above = np.minimum.accumulate(np.where(is_peak, bins, 2 * count)[:, ::-1], axis=1)[:, ::-1]
    return np.where(bins - below <= above - bins, below, above)
