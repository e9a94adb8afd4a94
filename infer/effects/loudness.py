"""Measure loudness as a broadcaster's meter does, match it, and limit the peaks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from infer.audio.loudness import hop_power
from infer.audio.rates import FRAME_RATE, Samples, plan_chunks
from infer.audio.waveform import Audio, apply_envelope
from runtime.files.lazy_array import LazyArray, blocks, concatenate, peak_of

CEILING = 0.97
_MAX_GAIN_DB = 20.0
_ATTACK_SECONDS, _CHUNK_SECONDS = 0.001, 10
# Compact's pulses are sharper than a throat's, and no limiter can raise what lies between them.
_SMEAR_FROM, _SMEAR_SECONDS, _SMEAR_HZ = 1.4, 0.006, 2000.0
# The level that limiting takes is given back where it was taken, so soft passages stay as they are.
_ROUNDS, _MAKE_UP_FRAMES, _MAX_MAKE_UP, _CLOSE_ENOUGH = 6, 8.0, 4.0, 0.97

# ITU-R BS.1770's weighting: a shelf that stands for the head, and a high-pass.
_SHELF_HZ, _SHELF_GAIN, _SHELF_Q, _LOW_CUT_HZ = 1682.0, 10 ** (4 / 20), 0.7072, 38.1
_LUFS_OFFSET, _GATE_LUFS, _RELATIVE_GATE = -0.691, -70.0, 0.1


def match_loudness(audio: Audio, model: Audio, is_voice: bool = True) -> Audio:
    """Return the audio as loud as the model, by a meter's reading of all the channels of each."""
    gain_db = lufs(model.samples, model.sample_rate) - lufs(audio.samples, audio.sample_rate)
    return limit(audio.scaled(10 ** (min(gain_db, _MAX_GAIN_DB) / 20)), is_voice)


def limit(audio: Audio, is_voice: bool = True) -> Audio:
    if (peak := peak_of(audio.samples)) <= CEILING:
        return audio
    rate = audio.sample_rate
    is_spiky = is_voice and peak > _SMEAR_FROM * CEILING  # A band's drums must stay sharp.
    if is_spiky and peak_of(smeared := concatenate(_smear(audio))) < peak:
        audio = Audio(smeared, rate)
    hop = rate // FRAME_RATE

    def envelope(samples: LazyArray) -> Samples:
        power = hop_power(samples, hop)
        return ndimage.gaussian_filter1d(power.reshape(len(power), -1).sum(1), _MAKE_UP_FRAMES)

    wanted = envelope(audio.samples) + 1e-20
    at, make_up = (np.arange(len(wanted)) + 0.5) * hop, np.ones(len(wanted))
    for _ in range(_ROUNDS):
        limited = concatenate(_hold_down(apply_envelope(audio.samples, at, make_up), rate))
        have = envelope(limited) + 1e-20
        if have.sum() > _CLOSE_ENOUGH * wanted.sum():
            break
        # Limiting takes back about half of any gain, so the amplitude rises as the power should.
        make_up = np.clip(make_up * wanted / have, 1, _MAX_MAKE_UP)
    return Audio(limited, rate)


def _smear(audio: Audio) -> Iterator[Samples]:
    """Spread each pulse over a few milliseconds, which lowers its peak and keeps its spectrum."""
    rate = audio.sample_rate
    size = 2 * (rate // FRAME_RATE)
    hz = np.fft.rfftfreq(size, 1 / rate)
    delay_seconds = _SMEAR_SECONDS * (np.exp(-hz / _SMEAR_HZ) - 0.5)
    response = np.exp(-2j * np.pi * (np.cumsum(delay_seconds) - delay_seconds[0]) * hz[1])
    taps = np.r_[np.fft.fftshift(np.fft.irfft(response)), 0].astype(np.float32)
    for chunk in plan_chunks(len(audio.samples), _CHUNK_SECONDS * rate, size):
        piece = audio.samples[chunk.context]
        shaped = taps.reshape(-1, *[1] * (piece.ndim - 1))
        yield signal.oaconvolve(piece, shaped, "same", axes=0)[chunk.kept]


def _hold_down(samples: LazyArray, rate: int) -> Iterator[Samples]:
    width = 2 * round(_ATTACK_SECONDS * rate / 2) + 1
    for chunk in plan_chunks(len(samples), _CHUNK_SECONDS * rate, 2 * width):
        piece = samples[chunk.context]
        peaks = np.abs(piece).reshape(len(piece), -1).max(axis=1)
        gain = ndimage.minimum_filter1d(CEILING / peaks.clip(min=CEILING), 2 * width - 1)
        for _ in range(2):
            gain = ndimage.uniform_filter1d(gain, width)
        yield (piece.T * gain).T[chunk.kept]


def lufs(samples: LazyArray, sample_rate: int) -> float:
    """Return the integrated loudness of BS.1770, with every channel counted alike."""
    sections, tenth = _k_weighting(sample_rate), sample_rate // 10
    state, tenths = np.zeros((len(sections), 2, *samples.shape[1:])), []
    for block in blocks(samples, 50 * tenth):
        weighted, state = signal.sosfilt(sections, block, axis=0, zi=state)
        tenths.append(hop_power(weighted.reshape(len(block), -1), tenth).sum(axis=1))
    power = np.concatenate(tenths)[: max(1, len(samples) // tenth)]
    power = np.convolve(power, np.full(4, 0.25), "valid") + 1e-30
    if (audible := power > 10 ** ((_GATE_LUFS - _LUFS_OFFSET) / 10)).any():
        power = power[audible]
    return _LUFS_OFFSET + 10 * float(np.log10(power[power > _RELATIVE_GATE * power.mean()].mean()))


def _k_weighting(sample_rate: int) -> NDArray[np.float64]:
    shelf_hz = min(_SHELF_HZ, 0.4 * sample_rate)
    shelf = [_SHELF_GAIN, _SHELF_GAIN**0.5 / _SHELF_Q, 1], [1, 1 / _SHELF_Q, 1]
    stages = ((shelf, shelf_hz), (([1, 0, 0], [1, 2, 1]), _LOW_CUT_HZ))
    return np.array(
        [
            np.concatenate(signal.bilinear(*analog, 0.5 / np.tan(np.pi * hz / sample_rate)))
            for analog, hz in stages
        ]
    )
