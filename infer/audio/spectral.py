"""Filter audio of any length with gains that change from moment to moment."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from infer.audio.rates import FRAME_RATE, Samples, plan_chunks
from infer.audio.waveform import Audio
from runtime.files.lazy_array import concatenate

WINDOW_HOPS = 4
CHUNK_FRAMES, _CONTEXT_FRAMES = 10 * FRAME_RATE, 20

Spectrum = NDArray[np.complex64]
# From magnitudes, [frames, bins], and the number of their first frame, to gains of that shape.
Gains = Callable[[Samples, int], NDArray[np.floating]]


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

    return Audio(concatenate(pieces()), audio.sample_rate)


def _window(hop: int) -> Samples:
    return signal.get_window("hann", WINDOW_HOPS * hop).astype(np.float32)


def _overlap_add(spectrum: Spectrum, hop: int) -> Samples:
    window, frames = _window(hop), len(spectrum)
    parts = (fft.irfft(spectrum) * window).reshape(frames, WINDOW_HOPS, hop)
    total, weight = np.zeros((2, frames + WINDOW_HOPS - 1, hop), np.float32)
    for index, share in enumerate(np.square(window).reshape(WINDOW_HOPS, hop)):
        total[index : index + frames] += parts[:, index]
        weight[index : index + frames] += share
    return np.asarray(total / weight.clip(min=1e-6), np.float32).ravel()[len(window) // 2 :]
