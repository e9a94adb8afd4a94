"""Make a cover: sing a song's vocals in a voice, and mix them with its band."""

import math
from dataclasses import dataclass, replace

import numpy as np

from infer.audio.loudness import hop_power
from infer.audio.waveform import Audio
from infer.convert.clip import sung_by
from infer.convert.stem_cache import Stem, StemCache
from infer.effects.key_shift import shift_key
from infer.effects.limiter import match_loudness
from infer.effects.metering import lufs
from infer.effects.mix import mix_backing
from infer.effects.reverb import add_reverb
from infer.effects.tuning import pitch_range, sings_above, whole_octaves
from infer.engines.protocol import Engine
from infer.engines.warnings import HOLDS_MUSIC
from infer.features.contour import contour_of
from infer.separation.stems import without
from infer.song_options import CoverOptions
from infer.voice import PitchRange
from runtime.files.rows import mapped
from runtime.progress import Meter


@dataclass(frozen=True, kw_only=True)
class Cover:
    mix: Audio
    # The two that were mixed, in the cover's key. The vocals have no reverb yet.
    vocals: Stem
    backing: Audio


def make_cover(
    song: Audio,
    model: Audio,
    sung: Audio,
    voice: Stem,
    options: CoverOptions,
    cache: StemCache,
    meter: Meter,
) -> Cover:
    """Replace the vocals `sung` by `voice`, and make the mix as loud as `model`."""
    shifting, mixing = meter.split([3 * bool(options.key_shift), 2])
    backing = band = without(song, sung)
    if options.key_shift:
        shifted = cache.of("backing", options.key_shift)
        backing = shifted.get(lambda: Stem(shift_key(band, options.key_shift, shifting))).audio
    mixing.tick(0)
    old, backing = _in_stereo(sung), _in_stereo(backing)
    dry = match_loudness(_panned_like(voice.audio, old), old)
    wet = add_reverb(dry, options.reverb)
    gain_db = options.vocal_db + _lufs(dry) - _lufs(wet)
    mixing.tick(0.5)
    mix = mix_backing(wet.scaled(10 ** (gain_db / 20)), backing)
    mix = match_loudness(mix, model, is_voice=False)
    return Cover(mix=mix, vocals=replace(voice, audio=dry), backing=backing)


def suited_shift(singer: PitchRange | None, voice: PitchRange | None) -> int | None:
    """Return the least change of key that, with whole octaves, reaches the voice's pitch."""
    if not (singer and voice):
        return None
    if sings_above(singer, voice):  # Its singing range is wider than an octave.
        return 0
    return (round(12 * math.log2(voice.median_hz / singer.median_hz)) + 6) % 12 - 6


def sing(sung: Audio, engine: Engine, options: CoverOptions, meter: Meter) -> Stem:
    mono = Audio(mapped(sung.samples, lambda block, _: block.mean(axis=1)), sung.sample_rate)
    singer, voice = pitch_range(contour_of(mono).tracks), engine.header.pitch_range
    octaves = options.octave or 0
    if options.octave is None and singer and voice:
        octaves = whole_octaves(singer, voice, options.key_shift)
    engine.options = replace(options._for_engine(), pitch=options.key_shift + 12 * octaves)
    warnings: list[tuple[str, str]] = []
    made = sung_by(engine, mono, mono.sample_rate, meter, lambda *warning: warnings.append(warning))
    # Some music is always left behind the singer, and the cure for that is this very step.
    kept = [
        (problem, "Try a key shift or another octave")
        for problem, _ in warnings
        if problem != HOLDS_MUSIC
    ]
    return Stem(made, kept, singer)


def _in_stereo(audio: Audio) -> Audio:
    """Put mono on both sides, at the level at which a meter reads the same."""
    return audio.with_channels(2).scaled(math.sqrt(audio.channels / 2))


def _panned_like(voice: Audio, old: Audio) -> Audio:
    power = hop_power(old.samples, old.sample_rate).mean(axis=0)
    gains = np.sqrt(power / power.mean()).astype(np.float32)
    return Audio(mapped(voice.samples, lambda block, _: block[:, None] * gains), voice.sample_rate)


def _lufs(audio: Audio) -> float:
    return lufs(audio.samples, audio.sample_rate)
