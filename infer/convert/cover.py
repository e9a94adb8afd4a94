"""Mix a cover: put the new lead where the old one was, with its level, side and reverb."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from infer.audio.grid import ANALYSIS_HOP, FRAME_RATE, Samples
from infer.audio.loudness import hop_power
from infer.audio.waveform import Audio, apply_envelope
from infer.convert.edits import Edit
from infer.convert.song import Song
from infer.convert.stems import Stem, StemCache
from infer.effects.dynamics import lufs, match_loudness
from infer.effects.key_shift import shift_key
from infer.effects.mix import add_reverb, mix_backing
from infer.lead.parts import Parts
from infer.options import CoverOptions
from infer.separation import without
from runtime.messages import Reporter

_FADE_FRAMES = 3
# What was replaced is a pause, and no model for a take, if it is this far below the lead.
_PAUSE_DB = 15


@dataclass(frozen=True, kw_only=True)
class Cover:
    mix: Audio
    # The two that were mixed, in the cover's key. The vocals have no reverb yet.
    vocals: Audio
    backing: Audio


def make_cover(
    song: Song,
    parts: Parts,
    edits: Sequence[Edit],
    voice: Audio,
    options: CoverOptions,
    reporter: Reporter,
) -> Cover:
    """Replace the lead by `voice` within the edits, and make the mix as loud as the song."""
    shifting, mixing = reporter.split([3 * bool(options.key_shift), 2])
    singers, sung = parts.backing_singers, _sung_frames(edits)
    old = lead = parts.old_lead(song.whole)
    if is_partial := not sung.all() or len(sung) < int(lead.seconds * FRAME_RATE):
        old = _shaped(lead, ndimage.uniform_filter1d(np.pad(sung, (0, _FADE_FRAMES)), _FADE_FRAMES))
    band = without(song.whole, old)
    if singers and options.harmony_db:
        band = without(band, singers.scaled(1 - 10 ** (options.harmony_db / 20)))
    cache = song.cache.of("backing", options.harmony_db, [(e.start, e.stop) for e in edits])
    backing = _in_stereo(in_key(band, options.key_shift, cache, shifting))
    mixing.tick(0)
    is_pause = is_partial and _lufs(old) < _lufs(lead) - _PAUSE_DB
    model = _in_stereo(lead if is_pause else old)
    dry = match_loudness(_panned_like(voice.with_length(len(old.samples)), model, edits), model)
    wet = add_reverb(dry, *(parts.reverb if options.reverb is None else [options.reverb]))
    gain_db = options.vocal_db + (0 if wet is dry else _lufs(dry) - _lufs(wet))
    mixing.tick(0.5)
    mix = mix_backing(wet.scaled(10 ** (gain_db / 20)), backing)
    mix = match_loudness(mix, song.decoded.unmixed, is_voice=False)
    return Cover(mix=mix, vocals=dry, backing=backing)


def _sung_frames(edits: Sequence[Edit]) -> Samples:
    """Return 1 for each frame that is sung anew, and else 0, up to the last of them."""
    frames = np.zeros(edits[-1].stop // ANALYSIS_HOP, np.float32)
    for each in edits:
        frames[each.start // ANALYSIS_HOP : each.stop // ANALYSIS_HOP] = 1
    return frames


def in_key(music: Audio, semitones: int, cache: StemCache, reporter: Reporter) -> Audio:
    if not semitones:
        return music
    return cache.of(semitones).get(lambda: Stem(shift_key(music, semitones, reporter))).audio


def _shaped(audio: Audio, gains: Samples) -> Audio:
    at = (np.arange(len(gains)) + 0.5) * audio.sample_rate / FRAME_RATE
    return Audio(apply_envelope(audio.samples, at, gains.round(3)), audio.sample_rate)


def _in_stereo(audio: Audio) -> Audio:
    """Put mono on both sides, at the level at which a meter reads the same."""
    return audio.with_channels(2).scaled(math.sqrt(audio.channels / 2))


def _panned_like(voice: Audio, old: Audio, edits: Sequence[Edit]) -> Audio:
    """Give each singer the side that they had."""
    hop = old.sample_rate // FRAME_RATE
    power = hop_power(old.samples, hop)
    starts = np.array([each.start for each in edits]) / ANALYSIS_HOP * old.sample_rate / FRAME_RATE
    people = np.unique([each.person or 0 for each in edits], return_inverse=True)[1]

    def owners(samples: np.ndarray) -> np.ndarray:
        return np.asarray(people[(np.searchsorted(starts, samples, "right") - 1).clip(0)])

    # One who replaces a pause gets the side of all the others.
    sides = np.tile(power.mean(axis=0) + 1e-20, (people.max() + 1, 1))
    np.add.at(sides, owners(np.arange(len(power)) * hop), power)
    gains = np.sqrt(sides / sides.mean(axis=1, keepdims=True)).astype(np.float32)
    if len(gains) == 1:
        return voice.map_blocks(lambda block, _: block[:, None] * gains)
    return voice.map_blocks(lambda x, at: x[:, None] * gains[owners(at + np.arange(len(x)))])


def _lufs(audio: Audio) -> float:
    return lufs(audio.samples, audio.sample_rate)
