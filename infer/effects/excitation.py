"""Drive a result's own resonances with noise or with pulses, where its network chose wrongly.

A voice has rarely whispered in its recordings, so its network rings or buzzes there. A network
that makes its own waveform may also miss a note that lies far from any that it has sung.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE, Samples, plan_chunks
from infer.audio.waveform import Audio, Spectrum, spectra, transform
from infer.features.analysis import Mask

# From the power of some STFT frames, each bin's Hz and the frames' numbers, to their new spectrum.
_Source = Callable[[Samples, Samples, NDArray[np.intp]], Spectrum]

# A resonance narrower than this rings long enough to have a pitch.
_BANDWIDTH_HZ = 130.0
# An open glottis gives little below this.
_LOW_CUT_HZ = 600.0
_FADE_FRAMES, _NOISE_FRAMES = 5, 499
# Overlapping frames with unrelated phases add up to this much less.
_OVERLAP_LOSS = 2.0
# A note is there if the sound repeats this well at its period, and clearly worse at a shorter one.
_REPEATS, _CLEARLY = 0.7, 0.2
_NOTE_FRAMES, _CHUNK_FRAMES = 15, 10 * FRAME_RATE
# From this pitch up, singers put a resonance on the fundamental.
_TUNED_HZ = 300.0


def unvoice(audio: Audio, frames: Mask) -> Audio:
    """Replace those frames by noise with their own, broadened spectrum."""

    def noise(power: Samples, hz: Samples, numbers: NDArray[np.intp]) -> Spectrum:
        envelope = _envelope(power * hz**4 / (hz**4 + _LOW_CUT_HZ**4), hz)
        return np.asarray(_OVERLAP_LOSS * envelope * _phases(len(hz))[numbers % _NOISE_FRAMES])

    return _replace(audio, frames, noise)


def restore_notes(audio: Audio, f0_hz: Samples, doubtful: Mask, top_hz: float = np.inf) -> Audio:
    """Put the wanted pitch into the doubtful frames that lack it, or lie above `top_hz`."""
    if not (doubtful := ndimage.binary_opening(doubtful, np.ones(_NOTE_FRAMES))).any():
        return audio
    lacking = ndimage.binary_opening(
        doubtful & (~_has_pitch(audio, f0_hz) | (f0_hz > top_hz)), np.ones(_NOTE_FRAMES // 2)
    )
    # A note is replaced whole, because the two sounds would beat where they meet.
    frames = ndimage.binary_propagation(lacking, mask=doubtful)
    rate, cycles = audio.sample_rate, np.cumsum(f0_hz, dtype=np.float64) / FRAME_RATE
    hop, grid = rate // FRAME_RATE, np.arange(len(f0_hz), dtype=np.float64)

    def pulses(power: Samples, hz: Samples, numbers: NDArray[np.intp]) -> Spectrum:
        first = numbers[0] - 2
        at = np.arange(first * hop, (numbers[-1] + 3) * hop) * FRAME_RATE / rate
        pitch_hz = np.interp(at, grid, f0_hz)
        angle = np.pi * (np.interp(at - 0.5, grid, cycles) % 1).clip(1e-9, 1 - 1e-9)
        train = np.sin((2 * (rate / 2 // pitch_hz) + 1) * angle) / np.sin(angle) - 1
        source = spectra(train.astype(np.float32), hop)[numbers - first]
        note_hz, envelope = pitch_hz[(numbers - first) * hop, None], _envelope(power, hz)
        tuned = (note_hz > _TUNED_HZ) & (hz < 1.5 * note_hz)
        made = source * np.where(tuned, 2 * envelope.max(axis=1, keepdims=True), envelope)
        gain = np.sqrt(power.sum(axis=1) / (np.square(np.abs(made)).sum(axis=1) + 1e-20))
        return np.asarray(made * gain[:, None])

    return _replace(audio, frames, pulses)


def _has_pitch(audio: Audio, f0_hz: Samples) -> Mask:
    samples, found = audio.on_grid(ANALYSIS_RATE), np.ones(len(f0_hz), bool)
    length = min(len(f0_hz), len(samples) // ANALYSIS_HOP)
    for chunk in plan_chunks(length, _CHUNK_FRAMES, _NOTE_FRAMES):
        piece = samples[chunk.times(ANALYSIS_HOP).context]
        at = np.arange(len(piece))
        period = ANALYSIS_RATE / f0_hz[chunk.context].repeat(ANALYSIS_HOP)
        products = [piece * np.interp(at - period / n, at, piece) for n in (np.inf, 1, 2, 3)]
        by_frame = np.reshape(products, (4, -1, ANALYSIS_HOP)).sum(axis=2)
        power, whole, *shorter = ndimage.uniform_filter1d(by_frame, _FADE_FRAMES)
        repeats = (whole > _REPEATS * power) & (np.max(shorter, axis=0) < whole - _CLEARLY * power)
        found[chunk.start : chunk.stop] = repeats[chunk.kept]
    return found


def _replace(audio: Audio, frames: Mask, source: _Source) -> Audio:
    if not frames.any():
        return audio
    amount = ndimage.uniform_filter1d(frames.astype(np.float32), _FADE_FRAMES)
    # The STFT's hop is a whole number of samples, which at some rates is a little under a frame.
    pace = audio.sample_rate // FRAME_RATE * FRAME_RATE / audio.sample_rate

    def change(spectrum: Spectrum, first: int) -> Spectrum:
        numbers = first + np.arange(len(spectrum))
        shares = amount[np.minimum((numbers * pace).astype(int), len(amount) - 1)].clip(0, 1)
        if len(rows := np.flatnonzero(shares > 0.01)):
            hz = np.linspace(0, audio.sample_rate / 2, spectrum.shape[1], dtype=np.float32)
            made = source(np.square(np.abs(spectrum[rows])), hz, numbers[rows])
            share = shares[rows, None]
            spectrum[rows] = np.sqrt(1 - share) * spectrum[rows] + np.sqrt(share) * made
        return spectrum

    return transform(audio, change)


def _envelope(power: Samples, hz: Samples) -> Samples:
    return np.sqrt(ndimage.gaussian_filter1d(power, _BANDWIDTH_HZ / hz[1]))


@functools.lru_cache(maxsize=1)
def _phases(bins: int) -> Spectrum:
    turns = np.random.default_rng(0).random((_NOISE_FRAMES, bins))
    return np.exp(2j * np.pi * turns).astype(np.complex64)
