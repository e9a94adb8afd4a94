"""Make a cover: sing a song's vocals in a voice, and mix them with its band."""

import hashlib
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from infer.audio.loudness import hop_power
from infer.audio.waveform import Audio
from infer.convert.results import STEM, stems_prefix
from infer.effects.dynamics import lufs, match_loudness
from infer.effects.key_shift import shift_key
from infer.effects.mix import add_reverb, mix_backing
from infer.effects.tuning import pitch_range, sings_above, whole_octaves
from infer.engines.base import HOLDS_MUSIC, LoadedVoice
from infer.features.analysis import contour_of
from infer.options import ConvertOptions, CoverOptions
from infer.separation import without
from infer.voice import PitchRange
from runtime.files import tensor_file
from runtime.files.lazy_array import map_blocks
from runtime.files.storage import DamagedFile, version_of
from runtime.messages import Message, Reporter, Text


@dataclass(frozen=True)
class Stem:
    audio: Audio
    # Each problem and hint that making it has found, to be said again whenever it is used.
    warnings: list[tuple[str, str]] = field(default_factory=list)
    singer: PitchRange | None = None


@dataclass(frozen=True)
class StemCache:
    """This keeps a slow step on the disk, so that another voice or mix does not repeat it."""

    folder: Path
    # All that the stem depends on.
    key: tuple[object, ...] = ()
    prefix: str = ""

    def of(self, *more: object) -> "StemCache":
        return replace(self, key=(*self.key, *more))

    def sung_by(self, voice: Path) -> "StemCache":
        return replace(self.of(version_of(voice)), prefix=stems_prefix(voice))

    @property
    def path(self) -> Path:
        name = self.prefix + hashlib.sha256(ascii(self.key).encode()).hexdigest()
        return self.folder / f"{name[:24]}.safetensors"

    def get(self, make: Callable[[], Stem]) -> Stem:
        """Return the stem as it is stored, so that a first run gives what a later one does."""
        path = self.path
        with suppress(FileNotFoundError, DamagedFile):
            os.utime(path)  # The stems that were used longest ago are deleted first.
            return read_stem(path)
        made = make()
        header = {
            "sample_rate": made.audio.sample_rate,
            "warnings": made.warnings,
            "singer": made.singer,
        }
        samples = map_blocks(made.audio.samples, lambda block, _: np.asarray(block, np.float32))
        tensor_file.write_arrays(path, STEM, header, {"samples": samples})
        return read_stem(path)


def read_stem(path: Path) -> Stem:
    stored, rows = tensor_file.open_arrays(path, STEM)
    fields = [stored.get(name) for name in ("sample_rate", "warnings", "singer")]
    rate, warnings, singer = STEM.build(
        tuple[int, list[tuple[Text, Text]], PitchRange | None], fields, path
    )
    return Stem(Audio(rows["samples"], rate), warnings, singer)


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
    singer, own = pitch_range(contour_of(mono).tracks), voice.header.pitch_of(options.speaker)
    octaves, warnings = options.octave or 0, list[tuple[str, str]]()
    if options.octave is None and singer and own:
        octaves = whole_octaves(singer, own, options.key_shift)

    def warn(problem: str, hint: str) -> None:
        # Some music is always left behind the singer, and the cure for that is this very step.
        if problem != HOLDS_MUSIC:
            warnings.append((problem, Message("Try a key shift or another octave")))

    chosen = ConvertOptions(pitch=options.key_shift + 12 * octaves, **options.shared)
    made = voice.convert(mono, chosen, replace(reporter, warn=warn)).resampled(mono.sample_rate)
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
