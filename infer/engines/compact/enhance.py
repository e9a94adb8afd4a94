"""Correct the filters that the network predicts: their balance, breath and voicing."""

import torch
from torch import Tensor

from infer.audio.grid import VOICED
from infer.audio.loudness import REFERENCE_DBFS
from infer.engines.compact.network import CompactNetwork
from infer.engines.vocoder import (
    HARMONIC,
    NEPERS_PER_DB,
    NOISE,
    Vocoder,
    moving_average,
    points_hz,
    sharpen,
)
from infer.features.frames import Features
from infer.voice import PitchRange
from runtime.files.lazy_array import LazyArray, blocks

_BLOCK = 2000
_BALANCE_POINTS = 9
_MAX_BALANCE_NEPERS = 0.9
# Sounds in this range of loudness are kept as loud as they were, and louder ones at its top.
_QUIETEST_DB, _LOUDEST_DB = -30.0, -15.0
_MAX_LIFT_DB = 20.0
# The network is asked for no pitch further than this factor beyond the voice's usual range.
_REACH = 1.5
# No voice has a first formant below this, and the formant is tuned over half an octave.
_LOWEST_FORMANT_HZ, _TUNING_OCTAVES, _TUNED_WIDTH = 300.0, 0.5, 0.3
# The other harmonics of such a note, and its noise, stay this far below the resonance.
_BELOW_RESONANCE_NEPERS = (1.0, 4.0)
# Noise among the lowest harmonics is heard as hoarseness, so breath begins above them.
_BREATH_FROM_HZ, _BREATH_FULL_HZ = 300.0, 1500.0
_BREATH_DB, _BREATH_SHARE = 15.0, 0.6
_PAUSE_DB, _PAUSE_FRAMES, _MAX_PAUSE_CUT_DB = -20.0, 5, 20.0


def correct(filters: Tensor, source: Features, network: CompactNetwork) -> Tensor:
    """Make the corrections to [frames, 2, points] filters that training sees too."""
    settings = network.config.finish
    filters = sharpen(filters, source.voicing, settings)
    return lift_voiced(filters, source, network.vocoder) if settings.keeps_voicing else filters


def quieten_pauses(filters: Tensor, loudness_db: Tensor, amount: float) -> Tensor:
    """Lower the noise of the softest frames, where the source's own hiss would pass for breath."""
    below_db = (_PAUSE_DB - moving_average(loudness_db, _PAUSE_FRAMES)).clamp(0, _MAX_PAUSE_CUT_DB)
    quieter = filters.clone()
    quieter[:, NOISE] -= amount * NEPERS_PER_DB * below_db[:, None]
    return quieter


def breathe(filters: Tensor, voicing: Tensor, breathiness: float, sample_rate: int) -> Tensor:
    """Trade the pulses of voiced frames for noise, or the reverse, and keep each point's power."""
    if not breathiness:
        return filters
    hz = points_hz(filters.shape[-1], sample_rate)
    reach = ((hz - _BREATH_FROM_HZ) / (_BREATH_FULL_HZ - _BREATH_FROM_HZ)).clamp(0, 1)
    amount, changed = breathiness * voicing[:, None] * reach, filters.clone()
    noise = filters[:, NOISE] + amount * _BREATH_DB * NEPERS_PER_DB
    # A very clear voice has no noise to turn up, so some of its pulses' power becomes air.
    air = filters[:, HARMONIC] + (_BREATH_SHARE * amount).clamp(min=0).log()
    changed[:, NOISE] = torch.logaddexp(2 * noise, 2 * air) / 2
    before, after = ((2 * each).logsumexp(dim=1, keepdim=True) / 2 for each in (filters, changed))
    return changed + (before - after)


def mean_spectrum(vocoder: Vocoder, audio: LazyArray, chosen: Tensor) -> Tensor:
    """Return the mean magnitude at each filter point, over the chosen frames of some audio."""
    to_points = (vocoder.to_bins / vocoder.to_bins.sum(dim=1, keepdim=True)).T
    total = torch.zeros(to_points.shape[1])
    pieces = blocks(audio, _BLOCK * vocoder.hop)
    for block, wanted in zip(pieces, chosen.split(_BLOCK), strict=True):
        piece = torch.from_numpy(block)[None].to(to_points.device)
        power = vocoder.spectrum(piece)[0].square().sum(dim=-1)
        total += (power @ to_points).sqrt().cpu()[wanted].sum(dim=0)
    return total / chosen.sum().clamp(min=1)


def balance(spectrum: Tensor, wanted: Tensor) -> Tensor:
    """Return the log gain at each point that moves a long-term spectrum towards the wanted one."""
    have, want = (moving_average(each, _BALANCE_POINTS) + 1e-6 for each in (spectrum, wanted))
    gain = (want / have).log()
    level = (want.norm() / have.norm()).log()
    return (gain - level).clamp(-_MAX_BALANCE_NEPERS, _MAX_BALANCE_NEPERS)


def hold_pitch(f0_hz: Tensor, voicing: Tensor) -> Tensor:
    """Give each unvoiced frame the pitch of the nearest voiced one.

    The pulses fade over a few frames, and a glide across the gap would be heard in those.
    """
    voiced = (voicing >= VOICED).nonzero()[:, 0]
    if not len(voiced):
        return f0_hz
    halfway = (voiced[:-1] + voiced[1:]) // 2
    return f0_hz[voiced[torch.bucketize(torch.arange(len(f0_hz)), halfway)]]


def lift_voiced(filters: Tensor, source: Features, vocoder: Vocoder) -> Tensor:
    """Raise the pulses of [frames, 2, points] filters where a voiced sound would go missing.

    The soft end of a word often retrieves the pause that follows it in the recordings.
    """
    widths = vocoder.to_bins.sum(dim=1).to(filters.device)
    power = (2 * filters[:, HARMONIC]).exp() @ (widths / widths.sum())
    loudness_db = 10 * power.log10() - REFERENCE_DBFS
    lacking_db = (source.loudness_db.clamp(max=_LOUDEST_DB) - loudness_db).clamp(0, _MAX_LIFT_DB)
    lift_db = moving_average(lacking_db * source.voicing * (source.loudness_db > _QUIETEST_DB), 3)
    raised = filters.clone()
    raised[:, HARMONIC] += NEPERS_PER_DB * lift_db[:, None]
    return raised


def known_pitch(f0_hz: Tensor, usual: PitchRange | None) -> Tensor:
    """Return the nearest pitch that the network has learnt filters for."""
    return f0_hz.clamp(usual.low_hz / _REACH, usual.high_hz * _REACH) if usual else f0_hz


def tune_formant(
    filters: Tensor, f0_hz: Tensor, usual: PitchRange | None, sample_rate: int
) -> Tensor:
    """Put a resonance on the fundamental of notes above the voice's range, as singers do.

    Such a note has so few harmonics that all of them can miss the voice's own formants.
    """
    from_hz = max(_LOWEST_FORMANT_HZ, usual.high_hz * _REACH if usual else 0)
    if not (f0_hz > from_hz).any():
        return filters
    amount = ((f0_hz / from_hz).log2() / _TUNING_OCTAVES).clamp(0, 1)[:, None]
    hz = points_hz(filters.shape[-1], sample_rate)
    distance = (hz / f0_hz[:, None] - 1).abs() / _TUNED_WIDTH
    peak = filters[:, HARMONIC].amax(dim=1, keepdim=True)
    ceilings = peak[:, None] - torch.tensor(_BELOW_RESONANCE_NEPERS)[:, None]
    tuned = filters - amount[:, None] * (filters - ceilings).clamp(min=0)
    tuned[:, HARMONIC] = tuned[:, HARMONIC].lerp(peak, amount * (2 - 2 * distance).clamp(0, 1))
    return tuned
