"""Give a converted voice the levels of the performance that it came from."""

import numpy as np
from scipy import ndimage

from infer.audio.loudness import FLOOR_DB, frame_dbfs
from infer.audio.rates import ANALYSIS_RATE, FRAME_RATE, VOICED, Samples
from infer.audio.waveform import Audio, apply_envelope
from infer.features.analysis import Mask, SourceAnalysis
from runtime.files.lazy_array import LazyArray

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
