"""Make a cover: sing a song's vocals in a voice, and mix them with its band."""

import math
from dataclasses import dataclass

import numpy as np

from infer.audio.loudness import hop_power
from infer.audio.waveform import Audio
from infer.convert.stem_cache import Stem, StemCache
from infer.effects.key_shift import shift_key
from infer.effects.loudness import lufs, match_loudness
from infer.effects.mix import mix_backing
from infer.effects.room import add_reverb
from infer.effects.tuning import pitch_range, sings_above, whole_octaves
from infer.engines.base import HOLDS_MUSIC, LoadedVoice
from infer.features.analysis import contour_of
from infer.options import ConvertOptions, CoverOptions
from infer.separation.stems import without
from infer.voice import PitchRange
from runtime.messages import Message
from runtime.progress import Reporter


@dataclass(frozen=True, kw_only=True)
class Cover:
    mix: Audio
    # The two that were mixed, in the cover's key. The vocals have no reverb yet.
    vocals: Audio
    backing: Audio


def make_cover(
    song: Audio,
    model: Audio,
    sung: Audio,
    voice: Audio,
    options: CoverOptions,
    cache: StemCache,
    reporter: Reporter,
) -> Cover:
    """Replace the vocals `sung` by `voice`, and make the mix as loud as `model`."""
    shifting, mixing = reporter.split([3 * bool(options.key_shift), 2])
    backing = band = without(song, sung)
    if options.key_shift:
        shifted = cache.of("backing", options.key_shift)
        backing = shifted.get(lambda: Stem(shift_key(band, options.key_shift, shifting))).audio
    mixing.tick(0)
    old, backing = _in_stereo(sung), _in_stereo(backing)
    dry = match_loudness(_panned_like(voice, old), old)
    wet = add_reverb(dry, options.reverb)
    gain_db = options.vocal_db + _lufs(dry) - _lufs(wet)
    mixing.tick(0.5)
    mix = mix_backing(wet.scaled(10 ** (gain_db / 20)), backing)
    mix = match_loudness(mix, model, is_voice=False)
    return Cover(mix=mix, vocals=dry, backing=backing)


def suited_shift(singer: PitchRange | None, voice: PitchRange | None) -> int | None:
    """Return the least change of key that, with whole octaves, reaches the voice's pitch."""
    if not (singer and voice):
        return None
    if sings_above(singer, voice):  # Its singing range is wider than an octave.
        return 0
    return (round(12 * math.log2(voice.median_hz / singer.median_hz)) + 6) % 12 - 6


def sing(sung: Audio, voice: LoadedVoice, options: CoverOptions, reporter: Reporter) -> Stem:
    mono = sung.map_blocks(lambda block, _: block.mean(axis=1))
    singer, own = pitch_range(contour_of(mono).tracks), voice.header.pitch_range
    octaves, warnings = options.octave or 0, list[tuple[str, str]]()
    if options.octave is None and singer and own:
        octaves = whole_octaves(singer, own, options.key_shift)

    def warn(problem: str, hint: str) -> None:
        # Some music is always left behind the singer, and the cure for that is this very step.
        if problem != HOLDS_MUSIC:
            warnings.append((problem, Message("Try a key shift or another octave")))

    chosen = ConvertOptions(pitch=options.key_shift + 12 * octaves, **options.shared)
    made = voice.convert(mono, chosen, reporter, warn).resampled(mono.sample_rate)
    return Stem(made.with_length(len(mono.samples)), warnings, singer)


def _in_stereo(audio: Audio) -> Audio:
    """Put mono on both sides, at the level at which a meter reads the same."""
    return audio.with_channels(2).scaled(math.sqrt(audio.channels / 2))


def _panned_like(voice: Audio, old: Audio) -> Audio:
    power = hop_power(old.samples, old.sample_rate).mean(axis=0)
    gains = np.sqrt(power / power.mean()).astype(np.float32)
    return voice.map_blocks(lambda block, _: block[:, None] * gains)


def _lufs(audio: Audio) -> float:
    return lufs(audio.samples, audio.sample_rate)
