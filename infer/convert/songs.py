"""Separate songs into a folder, and cover them if there is a voice."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from infer import separation
from infer.audio.formats import OUTPUT_FORMATS, USUAL_FORMAT
from infer.audio.read import Decoded, Origin
from infer.audio.sources import BACKING_TAG, CONVERTED_TAG, VOCALS_TAG, Mark
from infer.audio.waveform import Audio
from infer.convert.batch import Batch, Source, fetch_for, recipe_of
from infer.convert.clip import format_for
from infer.convert.cover import Stem, StemCache, make_cover, sing, suited_shift
from infer.convert.results import BACKING, CONVERTED_VOCALS, VOCALS, Converted
from infer.engines.loading import load_voice
from infer.options import CoverOptions
from infer.pretrained.store import WeightStore
from infer.voice import VoiceHeader
from runtime.bundled import our_version
from runtime.hardware.devices import analysis_device
from runtime.messages import Message, Monitor, Reporter, UnusableAudio

_TAGS = {VOCALS: VOCALS_TAG, BACKING: BACKING_TAG, CONVERTED_VOCALS: CONVERTED_TAG}
# A singer this many semitones from the voice's pitch is worth a word.
_NOTABLE_SHIFT = 3
_SEPARATING = Message("Separating")
# These options do not change the converted vocals.
_OF_THE_FILE = ("format", "sample_rate", "like_source", "keep_folders", "device", "backend")


@dataclass(frozen=True, kw_only=True)
class _Song:
    decoded: Decoded
    # In mono or stereo.
    whole: Audio
    vocals: Audio
    # The vocals without bleed, or None if that leaves nothing.
    sung: Audio | None
    cache: StemCache


@dataclass(frozen=True, kw_only=True)
class SongBatch(Batch):
    """This covers songs. Without a voice, it only separates them."""

    lacking = Message("There is no song that can be used.")

    voice: Path | None
    options: CoverOptions
    cache: Path
    # With this, it only puts the converted vocals into the cache.
    only_sings: bool = False

    def run(self, monitor: Monitor) -> None:
        if self.voice:
            self.for_each(partial(self._cover, self.voice), Message("Making the cover"), monitor)
        else:
            self.for_each(self._separate, _SEPARATING, monitor)

    def part_for_card(self, monitor: Monitor) -> Batch | None:
        """Separate the songs, and leave to the card only the vocals that are still to convert."""
        if (voice := self.voice) is None:
            return None
        unsung: list[Path] = []

        def separate(source: Source) -> None:
            song = self._read(source, source.reporter)
            if song.sung is not None and not self._vocals_cache(song, voice).path.exists():
                unsung.append(source.shown)

        self.for_each(separate, _SEPARATING, monitor)
        if not (given := tuple(file for file in self.files if file in unsung)):
            return None
        fetch_for(voice, self.options, WeightStore(self.models, monitor))
        return replace(self, files=given, only_sings=True)

    def _separate(self, source: Source) -> Converted:
        separating, saving = source.reporter.split([9, 2])
        song = self._read(source, separating)
        if song.sung is None:
            source.reporter.warn(
                Message("seems to have no singing"), Message("Its vocals are nearly silent")
            )
        given = filter(None, [self.options.sample_rate])
        recipe = recipe_of(source.file, self.options.separator, self.options.track, *given)
        stems = {VOCALS: song.vocals, BACKING: separation.without(song.whole, song.vocals)}
        paths = _save_stems(source, stems, source.wanted, recipe, saving, self.options)
        return Converted(source=source.shown, result=paths[VOCALS], stems=paths)

    def _cover(self, voice: Path, source: Source) -> Converted | None:
        options = self.options
        separating, singing, mixing, saving = source.reporter.split([9, 18, 3, 2])
        song = self._read(source, separating)
        if (sung := song.sung) is None:
            hint = Message(
                "Give a song with a singer, or convert one's recording with this as its backing"
            )
            raise UnusableAudio(
                source.file.name, "no-singing", Message("has no singing to cover"), hint
            )
        recipe = recipe_of(source.file, voice, options)
        store = WeightStore(self.models, source.monitor)
        converted = self._vocals_cache(song, voice).get(
            lambda: sing(sung, load_voice(voice, store, self.plan), options, singing)
        )
        if self.only_sings:
            return None
        origin, warn = song.decoded.origin, source.reporter.warn
        cover = make_cover(
            song.whole, song.decoded.unmixed, sung, converted.audio, options, song.cache, mixing
        )
        for warning in converted.warnings:
            warn(*warning)
        shift = suited_shift(converted.singer, VoiceHeader.read(voice).pitch_of(options.speaker))
        if shift is not None and abs(shift) >= _NOTABLE_SHIFT and not options.key_shift:
            problem = Message(
                "is sung {count} semitones from where this voice is at home", count=abs(shift)
            )
            warn(
                problem, Message("A key shift of {shift} would suit it better", shift=f"{shift:+d}")
            )
        kind = OUTPUT_FORMATS[format_for(options, origin)]
        mix = cover.mix.resampled(options.sample_rate or kind.rate_for(song.whole.sample_rate))
        done = replace(source.save(mix, origin, options, recipe, saving), suggested_key_shift=shift)
        if not options.stems:
            return done
        backing = (
            cover.backing if options.key_shift else separation.without(song.whole, song.vocals)
        )
        stems = {VOCALS: song.vocals, BACKING: backing, CONVERTED_VOCALS: cover.vocals}
        return replace(
            done,
            stems=_save_stems(
                source, stems, done.result, recipe, saving.part(1, 1), CoverOptions()
            ),
        )

    def _read(self, source: Source, reporter: Reporter) -> _Song:
        reading, separating = reporter.split([1, 8])
        whole = separation.song_of(decoded := source.read(self.options, reading))
        # Found only once a file has proved usable, because that may be a download.
        found = separation.find_separator(
            self.options.separator, WeightStore(self.models, source.monitor)
        )
        cache = StemCache(
            self.cache, (our_version(), recipe_of(source.file), self.options.track, found)
        )

        def separate() -> Stem:
            separator = separation.load_separator(found, analysis_device(self.plan))
            return Stem(separation.vocals_of(whole, separator, separating))

        vocals = cache.get(separate).audio
        sung = separation.without_bleed(vocals, whole)
        return _Song(decoded=decoded, whole=whole, vocals=vocals, sung=sung, cache=cache)

    def _vocals_cache(self, song: _Song, voice: Path) -> StemCache:
        sound = {
            name: value for name, value in self.options.shared.items() if name not in _OF_THE_FILE
        }
        return song.cache.sung_by(voice).of(sound, self.options.key_shift, self.options.octave)


def _save_stems(
    source: Source,
    stems: Mapping[Message, Audio],
    beside: Path,
    recipe: str,
    reporter: Reporter,
    form: CoverOptions,
) -> dict[str, Path]:
    """A WAV gets floats, because a loud song's backing exceeds full scale and must still add up."""
    format, paths = form.format or USUAL_FORMAT, dict[str, Path]()
    like = Origin(depth="f32") if format == USUAL_FORMAT else None
    for name, audio in stems.items():
        rate = form.sample_rate or OUTPUT_FORMATS[format].rate_for(audio.sample_rate)
        wanted, mark = (
            beside.with_name(f"{beside.stem} ({name}).{format}"),
            Mark(_TAGS[name], recipe),
        )
        paths[name] = source.save_as(audio.resampled(rate), wanted, mark, like, reporter)
    return paths
