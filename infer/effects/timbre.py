"""Reshape a voice's spectrum: turn steady noise down, or move its formants and keep its pitch."""

import numpy as np
from scipy import fft, ndimage

from infer.audio.grid import FRAME_RATE, Samples, rate_at_least
from infer.audio.loudness import loudness_db
from infer.audio.waveform import WINDOW_HOPS, Audio, apply_gains, spectra

_PAUSE_SHARE, _MAX_PAUSE_FRAMES = 0.1, 1000
# Digital silence, as an editor leaves it, says nothing about the noise.
_DIGITAL_SILENCE_DB = -69.0
# The quietest moments understate the noise, and its chance peaks would be left as chirps.
_OVERSUBTRACTION = 2.0
_SMOOTHING_FRAMES, _SMOOTHING_BINS = 5, 3

# The envelope keeps ripples slower than this, so it ignores the harmonics of voices up to here.
_HIGHEST_HARMONIC_SPACING_HZ = 650
_PEAK_ROUNDS = 4
_MAX_GAIN_NEPERS = 3.0


def denoise(audio: Audio, loudness_db: Samples, max_db: float) -> Audio:
    """Turn steady noise down by up to `max_db`. `audio` must lie on the grid of `loudness_db`."""
    hop, reach = audio.sample_rate // FRAME_RATE, WINDOW_HOPS // 2
    frames = np.flatnonzero(loudness_db[reach:-reach] > _DIGITAL_SILENCE_DB) + reach
    if len(frames) == 0:
        return audio
    pauses = frames[loudness_db[frames] <= np.quantile(loudness_db[frames], _PAUSE_SHARE)]
    windows = (
        audio.samples[(frame - reach) * hop : (frame + reach) * hop]
        for frame in pauses[:: 1 + len(pauses) // _MAX_PAUSE_FRAMES]
    )
    noise = np.mean([np.square(np.abs(spectra(each, hop)[reach])) for each in windows], axis=0)

    def gains(magnitudes: Samples, first_frame: int) -> Samples:
        power = ndimage.uniform_filter(np.square(magnitudes), (_SMOOTHING_FRAMES, _SMOOTHING_BINS))
        wanted = 1 - _OVERSUBTRACTION * noise / np.maximum(power, 1e-20)
        return np.clip(wanted, 10 ** (-max_db / 20), 1)

    return apply_gains(audio, gains)


def shift_formants(audio: Audio, semitones: float) -> Audio:
    order = audio.sample_rate // _HIGHEST_HARMONIC_SPACING_HZ

    def gains(magnitudes: Samples, first_frame: int) -> Samples:
        envelope, last = _log_envelope(magnitudes, order), magnitudes.shape[1] - 1
        origin = np.minimum(np.arange(last + 1) / 2 ** (semitones / 12), last)
        below, share = np.minimum(origin.astype(int), last - 1), origin % 1
        moved = envelope[:, below] * (1 - share) + envelope[:, below + 1] * share
        gain = np.exp(np.clip(moved - envelope, -_MAX_GAIN_NEPERS, _MAX_GAIN_NEPERS))
        before, after = (np.linalg.norm(magnitudes * each, axis=1) for each in (1, gain))
        return gain * (before / (after + 1e-20))[:, None]

    return apply_gains(audio, gains) if semitones else audio


def _log_envelope(magnitudes: Samples, order: int) -> Samples:
    """Return the log spectral envelope. Each round lifts it towards the harmonics' peaks."""
    level = np.log(magnitudes + 1e-7)
    for _ in range(_PEAK_ROUNDS):
        cepstrum = fft.dct(level, type=1)
        cepstrum[:, order:] = 0
        envelope = fft.idct(cepstrum, type=1)
        level = np.maximum(level, envelope)
    return envelope


def without_noise(audio: Audio, max_db: float) -> Audio:
    """Apply `denoise` to any mono audio. The result has the next voice rate up."""
    if not max_db:
        return audio
    rate = rate_at_least(audio.sample_rate)
    analysed, _ = audio.without_rumble().for_analysis()
    quieter = denoise(Audio(audio.on_grid(rate), rate), loudness_db(analysed), max_db)
    return quieter.part(0, audio.length_at(rate))
