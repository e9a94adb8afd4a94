"""Move a clip's pitch: transpose it to a voice's range, and pull its notes to a key."""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import VOICED, Samples
from infer.audio.notes import pitch_classes
from infer.features.frames import Features
from infer.options import MAX_SEMITONES, ConvertOptions
from infer.voice import PitchRange

_F0_LIMITS_HZ = (20.0, 4000.0)
_MAX_STRETCH = 2.0
# The note is chosen over about one cycle of vibrato, so that it does not flutter between two.
_MEDIAN_FRAMES = 17
_GLIDE_FRAMES = 3
_A4_HZ, _A4_MIDI = 440.0, 69
# A held note stays within so many semitones for so many frames, once its vibrato is smoothed away.
# Of the voiced frames, about a third lie in such notes in singing, and up to an eighth in speech.
_HELD_SEMITONES, _HELD_FRAMES, _SUNG_SHARE = 0.5, 13, 0.2
# In semitones above a person's speech: where their songs usually lie, and where they can.
_USUAL_SINGING, _POSSIBLE_SINGING = 6, (-2, 16)


def pitch_range(features: Features) -> PitchRange | None:
    """Return the range of the voiced frames' pitch, or None if nothing is voiced."""
    voiced_hz = features.f0_hz[features.voicing >= VOICED].numpy()
    if len(voiced_hz) == 0:
        return None
    low, median, high = map(float, np.percentile(voiced_hz, [5, 50, 95]))
    return PitchRange(low_hz=low, median_hz=median, high_hz=high, sung=_is_sung(features))


def ranges_by(owners: np.ndarray, features: Features) -> dict[int, PitchRange | None]:
    """Return the range of each person, whose number `owners` has for each frame."""
    return {
        number: pitch_range(
            features.apply(itemgetter(torch.from_numpy(owners == number)), "content")
        )
        for number in np.unique(owners).tolist()
    }


def _is_sung(features: Features) -> bool:
    voiced = features.voicing >= VOICED
    steady = _windows(12 * features.f0_hz.log2(), _MEDIAN_FRAMES).mean(dim=1)
    lowest, highest = _windows(steady, _HELD_FRAMES).aminmax(dim=1)
    unbroken = _windows(voiced.float(), 2 * _HELD_FRAMES - 1).amin(dim=1) > 0
    return bool(
        ((highest - lowest < _HELD_SEMITONES) & unbroken).sum() > _SUNG_SHARE * voiced.sum()
    )


def sings_above(source: PitchRange | None, voice: PitchRange | None) -> bool:
    """Tell whether the source is sung, and the voice's range is only that of its speech."""
    return bool(source and voice and source.sung and not voice.sung)


def whole_octaves(source: PitchRange, voice: PitchRange, key_shift: float = 0) -> int:
    """Return the octaves by which to move a source, after a shift of its key, to suit a voice."""
    above = 12 * math.log2(source.median_hz / voice.median_hz) + key_shift
    if not sings_above(source, voice):
        return round(-above / 12)
    is_possible = _POSSIBLE_SINGING[0] <= above <= _POSSIBLE_SINGING[1]
    return 0 if is_possible else round((_USUAL_SINGING - above) / 12)


def octaves_for(singers: Sequence[PitchRange], voice: PitchRange, key_shift: float) -> list[int]:
    """Return the octaves for singers who share a voice: the same for all, if that suits each.

    What was taken for two singers may be one's verse and chorus, whose leap must stay.
    """

    def suits(singer: PitchRange, octaves: int) -> bool:
        hz = singer.median_hz * 2 ** (octaves + key_shift / 12)
        if not sings_above(singer, voice):
            return voice.low_hz <= hz <= voice.high_hz
        return _POSSIBLE_SINGING[0] <= 12 * math.log2(hz / voice.median_hz) <= _POSSIBLE_SINGING[1]

    own = [whole_octaves(each, voice, key_shift) for each in singers]
    for octaves in sorted(own, key=abs):
        if all(suits(each, octaves) for each in singers):
            return [octaves] * len(singers)
    return own


def transposed(
    source: Features,
    options: ConvertOptions,
    voice: PitchRange | None,
    bends: Samples | None = None,
) -> Features:
    """Return the features with their pitch bent, moved and then tuned, as the options say."""
    usual, f0_hz = pitch_range(source), source.f0_hz
    if bends is not None:
        f0_hz = f0_hz * 2 ** (F.pad(torch.from_numpy(bends), (0, len(f0_hz) - len(bends))) / 12)
    # A song's intervals are its melody, and a singer's range says nothing of their speech.
    if options.intonation and usual and voice and not (usual.sung or voice.sung):
        spans = [math.log(each.high_hz / each.low_hz) + 1e-3 for each in (voice, usual)]
        stretch = min(max(spans[0] / spans[1], 1 / _MAX_STRETCH), _MAX_STRETCH)
        f0_hz = usual.median_hz * (f0_hz / usual.median_hz) ** stretch**options.intonation
    semitones = semitones_for(options.pitch_setting, usual, voice)
    return replace(source, f0_hz=moved(f0_hz, semitones, options))


def moved(f0_hz: Tensor, semitones: float, options: ConvertOptions) -> Tensor:
    """Return the f0 shifted by that much, and then tuned as the options say."""
    f0_hz = (f0_hz * 2 ** (semitones / 12)).clamp(*_F0_LIMITS_HZ)
    if options.autotune:
        return autotune_notes(f0_hz, options.autotune, options.autotune_strength)
    return f0_hz


def semitones_for(pitch: str | float, source: PitchRange | None, voice: PitchRange | None) -> float:
    if not isinstance(pitch, str):
        return pitch
    if source is None or voice is None:
        return 0.0
    octaves = math.log2(voice.median_hz / source.median_hz)
    semitones = 12.0 * (whole_octaves(source, voice) if pitch == "octave" else octaves)
    return min(max(semitones, -MAX_SEMITONES), MAX_SEMITONES)


def autotune_notes(f0_hz: Tensor, key: str, strength: float) -> Tensor:
    midi = _A4_MIDI + 12 * torch.log2(f0_hz / _A4_HZ)
    notes = (12 * torch.arange(12.0)[:, None] + torch.tensor(pitch_classes(key))).flatten()
    steady = _windows(midi, _MEDIAN_FRAMES).median(dim=1).values
    nearest = notes[torch.bucketize(steady, (notes[1:] + notes[:-1]) / 2)]
    tuned = midi.lerp(_windows(nearest, _GLIDE_FRAMES).mean(dim=1), strength)
    return _A4_HZ * 2 ** ((tuned - _A4_MIDI) / 12)


def _windows(track: Tensor, width: int) -> Tensor:
    return F.pad(track[None], (width // 2, width // 2), mode="replicate")[0].unfold(0, width, 1)
