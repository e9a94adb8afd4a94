"""Give a converted voice its source's levels and loudness, and limit the peaks."""

from collections.abc import Iterator

import numpy as np
import scipy
from scipy import ndimage

from infer.audio.filters import Stage, filtered
from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE, VOICED, Samples, plan_chunks
from infer.audio.loudness import FLOOR_DB, frame_dbfs, hop_power
from infer.audio.waveform import Audio, apply_envelope
from infer.features.analysis import Mask, SourceAnalysis
from runtime.files.lazy_array import LazyArray, concatenate, peak_of

# How closely the level is followed: over a standard deviation in frames, and to within some dB.
# The stress of each syllable is part of a voice, and so is how loud an S is beside a vowel.
_PHRASE_FRAMES, _SYLLABLE_FRAMES, _SYLLABLE_DB = 30.0, 5.0, 3.0
# A phrase ends where the sound stays below this for this many frames.
_SOUNDING_DB, _BREAK_FRAMES = -30.0, 15
# A held note has no stress, and the networks flutter in it, so it is followed exactly.
_CLOSE_FRAMES, _HELD_FRAMES, _HELD_DB = 1.5, 21, 2.5
_ROUNDS, _HELD_ROUNDS, _MAX_GAIN_DB = 2, 6, 60.0
# How much louder than in the source a consonant and a pause may be.
_CONSONANT_DB, _PAUSE_DB = 15.0, -12.0
_OPENING_DB = (FLOOR_DB, FLOOR_DB + 15)
_LEEWAY_DB = 1.5

CEILING = 0.97
_MAX_MATCHING_DB = 20.0
_ATTACK_SECONDS, _CHUNK_SECONDS = 0.001, 10
# Compact's pulses are sharper than a throat's, and no limiter can raise what lies between them.
_SMEAR_FROM, _SMEAR_SECONDS, _SMEAR_HZ = 1.4, 0.006, 2000.0
# The level that limiting takes is given back where it was taken, so soft passages stay as they are.
_LIMITER_ROUNDS, _MAKE_UP_FRAMES, _MAX_MAKE_UP, _CLOSE_ENOUGH = 6, 8.0, 4.0, 0.97

# ITU-R BS.1770's weighting: a shelf that stands for the head, and a high-pass.
_SHELF_HZ, _SHELF_GAIN, _SHELF_Q, _LOW_CUT_HZ = 1682.0, 10 ** (4 / 20), 0.7072, 38.1
_LUFS_OFFSET, _GATE_LUFS, _RELATIVE_GATE = -0.691, -70.0, 0.1


def follow_level(
    result: Audio, source: LazyArray, analysis: SourceAnalysis, own: float = 0
) -> Audio:
    """Make the result rise and fall as the source does, which lies on the analysis grid.

    `own`, from 0 to 1, is the share of the voice's own dynamics that stays.
    """
    features, pauses = analysis.features, analysis.pauses
    source_db = frame_dbfs(source)
    result_db = frame_dbfs(result.on_grid(ANALYSIS_RATE))
    result_db = np.pad(result_db, (0, len(source_db)), "edge")[: len(source_db)]
    voiced = features.voicing.numpy() >= VOICED

    gain_db = -analysis.auto_gain_db
    for _ in range(_ROUNDS):
        lacking_db = _gap_db(source_db, result_db + gain_db, _PHRASE_FRAMES, ~pauses)
        gain_db += _across(pauses, lacking_db)
    for _ in range(_ROUNDS):
        lacking_db = _gap_db(source_db, result_db + gain_db, _SYLLABLE_FRAMES, voiced)
        beyond_db = lacking_db - lacking_db.clip(-_SYLLABLE_DB, _SYLLABLE_DB)
        gain_db += ndimage.gaussian_filter1d(beyond_db * voiced, _CLOSE_FRAMES)
    sounding = ~pauses & (features.loudness_db.numpy() > _SOUNDING_DB)
    gain_db += _phrase_gap_db(source_db, result_db + gain_db, sounding)
    held = _held(source_db, voiced)
    for _ in range(_HELD_ROUNDS):
        gain_db += held * _gap_db(source_db, result_db + gain_db, _CLOSE_FRAMES)
    if own:
        usual_db = np.average(gain_db, weights=10 ** (source_db / 10))
        leeway_db = _LEEWAY_DB * own / (1 - own) if own < 1 else np.inf
        gain_db += np.clip(own * (usual_db - gain_db), -leeway_db, leeway_db)

    allowed_db = ndimage.gaussian_filter1d(np.where(pauses, _PAUSE_DB, _CONSONANT_DB), 1.5)
    excess_db = _gap_db(result_db + gain_db, source_db, _CLOSE_FRAMES) - allowed_db
    gain_db -= ndimage.gaussian_filter1d(excess_db.clip(min=0) * ~voiced, 1)
    gate = np.interp(features.loudness_db.numpy(), _OPENING_DB, (0, 1))
    at = np.arange(len(gate)) * result.sample_rate / FRAME_RATE
    shaped = apply_envelope(result.samples, at, gate * 10 ** (gain_db / 20))
    return Audio(shaped, result.sample_rate)


def _across(pauses: Mask, gain_db: Samples) -> Samples:
    """Give each pause the gain of the sounds around it, and not that of the source's noise."""
    if not len(sounds := np.flatnonzero(~pauses)):
        return np.zeros_like(gain_db)
    return np.interp(np.arange(len(pauses)), sounds, gain_db[sounds]).astype(np.float32)


def _phrase_gap_db(source_db: Samples, result_db: Samples, sounding: Mask) -> Samples:
    """Return what each phrase lacks as a whole. A loud neighbour outweighs it in any average."""
    phrases, count = ndimage.label(ndimage.maximum_filter1d(sounding, _BREAK_FRAMES))
    wanted, have = (
        np.bincount(phrases, sounding * 10 ** (each.astype(np.float64) / 10), count + 1) + 1e-20
        for each in (source_db, result_db)
    )
    gap_db = (10 * np.log10(wanted / have)).clip(-_MAX_GAIN_DB, _MAX_GAIN_DB)
    return ndimage.uniform_filter1d(_across(phrases == 0, gap_db[phrases]), _BREAK_FRAMES // 2)


def _held(source_db: Samples, voiced: Mask) -> Samples:
    """Return 1 where a voiced sound keeps its level for a while, fading to 0 elsewhere."""
    steady_db = _smooth_db(source_db, _CLOSE_FRAMES)
    range_db = ndimage.morphological_gradient(steady_db, _HELD_FRAMES)
    centres = (range_db < _HELD_DB) & ndimage.minimum_filter1d(voiced, _HELD_FRAMES)
    held = ndimage.maximum_filter1d(centres, _HELD_FRAMES).astype(np.float32)
    return ndimage.uniform_filter1d(held, 5)


def _gap_db(
    wanted_db: Samples, have_db: Samples, width: float, frames: Mask | bool = True
) -> Samples:
    gap_db = _smooth_db(wanted_db, width, frames) - _smooth_db(have_db, width, frames)
    return gap_db.clip(-_MAX_GAIN_DB, _MAX_GAIN_DB)


def _smooth_db(level_db: Samples, width: float, frames: Mask | bool = True) -> Samples:
    power = 10 ** (level_db.astype(np.float64) / 10) * frames
    return 10 * np.log10(ndimage.gaussian_filter1d(power, width, truncate=3) + 1e-20)


def match_loudness(audio: Audio, model: Audio, is_voice: bool = True) -> Audio:
    """Return the audio as loud as the model, by a meter's reading of all the channels of each."""
    gain_db = lufs(model.samples, model.sample_rate) - lufs(audio.samples, audio.sample_rate)
    return limit(audio.scaled(10 ** (min(gain_db, _MAX_MATCHING_DB) / 20)), is_voice)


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
    for _ in range(_LIMITER_ROUNDS):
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
        yield scipy.signal.oaconvolve(piece, shaped, "same", axes=0)[chunk.kept]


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
    tenth, shelf = sample_rate // 10, (_SHELF_GAIN, _SHELF_GAIN**0.5 / _SHELF_Q, 1)
    stages = [
        Stage(min(_SHELF_HZ, 0.4 * sample_rate), shelf, (1, 1 / _SHELF_Q, 1)),
        Stage(_LOW_CUT_HZ, (1, 0, 0), (1, 2, 1)),
    ]
    weighted = filtered(samples, sample_rate, stages, 30 * tenth)
    tenths = [hop_power(each.reshape(len(each), -1), tenth).sum(axis=1) for each in weighted]
    power = np.concatenate(tenths)[: max(1, len(samples) // tenth)]
    power = np.convolve(power, np.full(4, 0.25), "valid") + 1e-30
    if (audible := power > 10 ** ((_GATE_LUFS - _LUFS_OFFSET) / 10)).any():
        power = power[audible]
    return _LUFS_OFFSET + 10 * float(np.log10(power[power > _RELATIVE_GATE * power.mean()].mean()))
