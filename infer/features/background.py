"""Find what lies behind a voice: the level of the room, hum, and music."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from infer.audio.filters import hann
from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE, VOICED, Samples, plan_chunks
from infer.audio.loudness import FLOOR_DB
from infer.audio.waveform import spectra
from runtime.files.lazy_array import LazyArray, pad_or_trim

_ROOM_SHARE, _QUIETEST_SHARE = 0.025, 0.1
_LOUDEST_ROOM_DB = -25.0
# A shorter recording may simply have no pause.
_FRAMES_WITH_A_PAUSE = 2 * FRAME_RATE
# Noise of any colour stays under 3 dB, and dense rock music lies just over 4.
_FFT_SIZE, _TONAL_BAND_HZ, _TONAL_DB = 2048, (60, 2000), 3.7
_BAND_BINS, _MAX_WINDOWS = 24, 200
_FLOOR_FRAMES, _STEADY_FRAMES = 6 * FRAME_RATE, 5

_CHUNK_FRAMES, _CONTEXT_FRAMES = 5 * FRAME_RATE, 3 * FRAME_RATE
# Half a second tells tones apart that lie a few Hz from each other.
_LONG_FRAMES, _LONG_STEP, _MIN_WINDOWS = 50, 12, 8
_HIGHEST_HZ = 2200
# A tone stands this many times above the bins around it.
_TONE_RATIO, _SURROUNDING_BINS = 10, 41
# Of the tones with this share of the strongest one's power, nearly all must last.
_MAIN_TONE_SHARE, _LASTING_SHARE = 0.02, 0.8
# Tones that make up less of the background's power than this are lost in its hiss.
_TONE_SHARE = 0.1
# A frame with less than this many times the background's power has nothing else in it.
_ALONE_RATIO = 2.5
_VOICE_RATIO, _SAME_NOTE_OCTAVES, _SAME_NOTE_SHARE = 8, 0.05, 0.6


def room_db(loudness_db: Samples) -> float:
    """Return the level of the quietest moments, relative to the loud ones."""
    return float(np.quantile(loudness_db[1:-1], _ROOM_SHARE))


def floor_db(loudness_db: Samples) -> Samples:
    """Return the lowest level within a few seconds of each frame, apart from digital silence."""
    steady_db = ndimage.maximum_filter1d(loudness_db, _STEADY_FRAMES)
    return ndimage.minimum_filter1d(np.where(is_blank(loudness_db), 0, steady_db), _FLOOR_FRAMES)


def is_blank(loudness_db: Samples) -> NDArray[np.bool_]:
    """Tell which frames touch digital silence, which says nothing about the room."""
    return ndimage.minimum_filter1d(loudness_db, _STEADY_FRAMES) <= FLOOR_DB


def is_crowded(loudness_db: Samples) -> bool:
    """Tell whether a recording never falls quiet."""
    return len(loudness_db) >= _FRAMES_WITH_A_PAUSE and room_db(loudness_db) >= _LOUDEST_ROOM_DB


def quietest_frames(loudness_db: Samples) -> NDArray[np.intp]:
    return np.flatnonzero(loudness_db <= np.quantile(loudness_db, _QUIETEST_SHARE))


def never_rests(voicing: Samples, quiet: NDArray[np.intp]) -> bool:
    """Tell whether even the quietest frames are sung, so that their notes are the singer's own."""
    return bool(voicing[quiet[quiet < len(voicing)]].mean() > 0.95)


def has_notes(samples: LazyArray, frames: NDArray[np.intp]) -> bool:
    """Say whether the frames have spectral peaks, as notes do and noise of any colour does not."""
    starts = frames[:: max(1, len(frames) // _MAX_WINDOWS)] * ANALYSIS_HOP - _FFT_SIZE // 2
    pieces = (samples[max(0, start) : start + _FFT_SIZE] for start in starts)
    windows = np.stack([pad_or_trim(each, _FFT_SIZE)[:] for each in pieces])
    power = np.square(np.abs(np.fft.rfft(windows * np.hanning(_FFT_SIZE))))
    low, high = (round(hz * _FFT_SIZE / ANALYSIS_RATE) for hz in _TONAL_BAND_HZ)
    bands = sliding_window_view(power[:, low:high], _BAND_BINS, axis=1)[:, :: _BAND_BINS // 2]
    peakiness = bands.mean(axis=2) / (np.median(bands, axis=2) + 1e-20)
    peakiness_db = 10 * np.log10(peakiness + 1e-20)
    weighted = np.average(peakiness_db, weights=bands.sum(axis=2) + 1e-20, axis=1)
    return bool(np.median(weighted) > _TONAL_DB)


@dataclass(frozen=True)
class _Drone:
    """This is steady sound in one chunk. It is hum for sure if a voice is heard over it."""

    power: float
    frames: NDArray[np.intp]
    is_hum: bool


def find_hum(
    samples: LazyArray, loudness_db: Samples, f0_hz: Samples, voicing: Samples
) -> NDArray[np.bool_]:
    """Find the frames that hold nothing but hum, which a pitch tracker takes for a voice.

    Hum is a set of steady tones that go on under the voice. A soft held note is steady too, but it
    ends when a loud one begins, or else the loud one is the same note.
    """
    drones, blank, voiced_hz = [], is_blank(loudness_db), f0_hz * (voicing >= VOICED)
    for chunk in plan_chunks(len(loudness_db), _CHUNK_FRAMES, _CONTEXT_FRAMES):
        piece = samples[chunk.times(ANALYSIS_HOP).context]
        if (tones := _steady_tones(piece, blank[chunk.context])) is None:
            continue
        power = ndimage.uniform_filter1d(_band_power(spectra(piece, ANALYSIS_HOP))[:-1].sum(1), 3)
        floor = float(np.quantile(power[~blank[chunk.context]], 0.03))
        if tones > _TONE_SHARE * floor:
            alone, loud = power < _ALONE_RATIO * floor, power > _VOICE_RATIO * floor
            is_hum = _differ(voiced_hz[chunk.context][alone], voiced_hz[chunk.context][loud])
            drones.append(_Drone(floor, chunk.start + np.flatnonzero(alone[chunk.kept]), is_hum))
    # In a long pause no voice is heard, so the hum is known by its level elsewhere.
    known = np.array([each.power for each in drones if each.is_hum])
    hum = np.zeros(len(loudness_db), bool)
    for drone in drones:
        hum[drone.frames] = np.any(np.abs(np.log2(known / drone.power)) < 1)
    return _carried_on(hum, loudness_db, f0_hz) if hum.any() else hum


def _carried_on(hum: NDArray[np.bool_], loudness_db: Samples, f0_hz: Samples) -> NDArray[np.bool_]:
    """Follow hum at its own pitch and level into a chunk where speech has hidden its tones."""
    same_note = np.isclose(f0_hz, np.median(f0_hz[hum]), rtol=2**_SAME_NOTE_OCTAVES - 1)
    alike = same_note & (loudness_db <= loudness_db[hum].max())
    return np.asarray(ndimage.binary_propagation(hum, mask=hum | alike))


def _steady_tones(samples: Samples, blank: NDArray[np.bool_]) -> float | None:
    """Return the power of the tones that never stop, or None if there are none."""
    if len(blank) < _LONG_FRAMES:
        return None
    whole = ~sliding_window_view(blank, _LONG_FRAMES)[::_LONG_STEP].any(axis=1)
    if whole.sum() < _MIN_WINDOWS:
        return None
    window = hann(_LONG_FRAMES * ANALYSIS_HOP)
    pieces = sliding_window_view(samples, len(window))[:: _LONG_STEP * ANALYSIS_HOP][whole]
    power = _band_power(fft.rfft(pieces * window))
    ranked, tenth = power[power.sum(axis=1).argsort()], max(2, len(power) // 10)
    quietest, loudest = (np.median(each, axis=0) for each in (ranked[:tenth], ranked[-tenth:]))
    steady = np.minimum(np.quantile(power, 0.1, axis=0), loudest)
    around = ndimage.median_filter(quietest, _SURROUNDING_BINS)
    tones = (quietest > _TONE_RATIO * around) & (quietest > _MAIN_TONE_SHARE * quietest.max())
    # Two notes may share some harmonics, but not all.
    if not tones.any() or np.mean(_TONE_RATIO * steady[tones] > quietest[tones]) < _LASTING_SHARE:
        return None
    return float(steady[tones].sum())


def _band_power(spectrum: NDArray[np.complex64]) -> Samples:
    """Return the power of the bins that a pitch can lie in, on one scale for any Hann window."""
    bins = spectrum.shape[1] - 1
    return np.square(np.abs(spectrum[:, : 2 * bins * _HIGHEST_HZ // ANALYSIS_RATE]) / bins)


def _differ(alone_hz: Samples, loud_hz: Samples) -> bool:
    """Tell whether there are loud frames, and they are not just the drone's own note, louder."""
    if len(loud_hz) < FRAME_RATE // 5:
        return False
    if not alone_hz.any():
        return True
    # A loud note an octave or a twelfth lower holds all of a soft one's harmonics too.
    octaves = np.log2(loud_hz.clip(min=1)[:, None] * (1, 2, 3) / np.median(alone_hz[alone_hz > 0]))
    return bool(np.mean(np.abs(octaves).min(axis=1) < _SAME_NOTE_OCTAVES) < _SAME_NOTE_SHARE)
