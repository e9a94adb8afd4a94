"""Separate songs into a folder, and cover them if there is a voice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from infer import separation
from infer.audio.formats import OUTPUT_FORMATS, USUAL_FORMAT
from infer.audio.grid import ANALYSIS_RATE
from infer.audio.read import Origin
from infer.audio.sources import BACKING_TAG, CONVERTED_TAG, VOCALS_TAG, Mark
from infer.audio.waveform import Audio
from infer.convert.batch import Batch, Source, recipe_of
from infer.convert.cast_batch import CastBatch
from infer.convert.clip import format_for
from infer.convert.cover import in_key, make_cover
from infer.convert.edits import Edit
from infer.convert.results import BACKING, BACKING_SINGERS, CONVERTED_VOCALS, VOCALS, Converted
from infer.convert.singing import Casting, suited_shift
from infer.convert.song import Lead, Song, cache_for
from infer.convert.stems import Stem, StemCache
from infer.engines.loading import load_voice
from infer.lead.report import listed_times
from infer.options import CoverOptions
from infer.pretrained.store import WeightStore
from infer.voice import VoiceHeader
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import writing
from runtime.messages import Message, Monitor, Reporter

_TAGS = {VOCALS: VOCALS_TAG, CONVERTED_VOCALS: CONVERTED_TAG}
_TAGS |= dict.fromkeys((BACKING, BACKING_SINGERS), BACKING_TAG)
# A singer this many semitones from the voice's pitch is worth a word.
_NOTABLE_SHIFT = 3
_SEPARATING = Message("Separating")
# These options do not change the converted vocals.
_OF_THE_FILE = ("format", "sample_rate", "like_source", "keep_folders", "device", "backend")


@dataclass(frozen=True, kw_only=True)
class SongBatch(CastBatch):
    """This covers songs as a `Casting` says. Without a voice, it only separates them."""

    lacking = Message("There is no song that can be used.")

    options: CoverOptions
    cache: Path
    octaves: dict[int, int] = field(default_factory=dict)
    notes: tuple[tuple[float, str | None], ...] = ()
    # With this, it only puts the converted vocals into the cache.
    only_sings: bool = False

    def run(self, monitor: Monitor) -> None:
        if not self.voices:
            self.for_each(self._separate, _SEPARATING, monitor)
            return
        with writing(self.out), spooling_in(self.out):
            casting = Casting(
                **{name: getattr(self, name) for name in ("voice", "options", "people", "spans")},
                octaves=self.octaves,
                takes=self.read_takes(monitor.notify),
                notes=dict(self.notes),
            )
        stage = Message("Making the cover")
        self.for_each(partial(self._cover, casting), stage, monitor, *self.takes)

    def part_for_card(self, monitor: Monitor) -> Batch | None:
        """Separate the songs, and leave to the card only the vocals that are still to convert."""
        if not self.voices:
            return None
        unsung: list[Path] = []

        def separate(source: Source) -> None:
            separating, listening = source.reporter.split([3, 1])
            song = self._read(source, separating)
            if song.sung is not None and not self._vocals_cache(song).path.exists():
                song.lead(listening)
                unsung.append(source.shown)

        self.for_each(separate, _SEPARATING, monitor)
        if not (given := tuple(file for file in self.files if file in unsung)):
            return None
        self.fetch(monitor)
        return replace(self, files=given, only_sings=True)

    @property
    def ingredients(self) -> list[object]:
        return [*super().ingredients, *sorted(self.octaves.items()), *self.notes]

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

    def _cover(self, casting: Casting, source: Source) -> Converted | None:
        options, store = self.options, WeightStore(self.models, source.monitor)
        separating, listening, singing, mixing, saving = source.reporter.split([9, 3, 14, 3, 2])
        song = self._read(source, separating)
        lead, rate = song.lead(listening), song.whole.sample_rate
        edits, load = casting.edits(song, lead), partial(load_voice, store=store, plan=self.plan)
        sung = self._vocals_cache(song).get(lambda: casting.sing(lead, edits, rate, load, singing))
        if self.only_sings:
            return None
        cover = make_cover(song, lead.parts, edits, sung.audio, options, mixing)
        shift = self._remark_on(lead, edits, sung, source.reporter)
        recipe = recipe_of(source.file, *self.voices, options, *self.ingredients)
        origin = song.decoded.origin
        kind = OUTPUT_FORMATS[format_for(options, origin)]
        mix = cover.mix.resampled(options.sample_rate or kind.rate_for(rate))
        done = replace(source.save(mix, origin, options, recipe, saving), suggested_key_shift=shift)
        if not options.stems:
            return done
        stems, after = {VOCALS: song.vocals, BACKING: cover.backing}, saving.part(1, 1)
        if singers := lead.parts.backing_singers:
            cache = song.cache.of("backing singers")
            stems[BACKING_SINGERS] = in_key(singers, options.key_shift, cache, after)
        stems[CONVERTED_VOCALS] = cover.vocals
        paths = _save_stems(source, stems, done.result, recipe, after, CoverOptions())
        return replace(done, stems=paths)

    def _remark_on(
        self, lead: Lead, edits: Sequence[Edit], sung: Stem, reporter: Reporter
    ) -> int | None:
        """Say what could be better, and return the key shift that suits the voice."""
        for warning in sung.warnings:
            reporter.warn(*warning)
        anew = [(e.start / ANALYSIS_RATE, e.stop / ANALYSIS_RATE) for e in edits if not e.take]
        rough = lead.parts.rough()
        if rough := [
            (a, b) for a, b in rough if any(a < stop and start < b for start, stop in anew)
        ]:
            problem = Message(
                "has a lead that is hard to follow at {times}, where the cover may be rough",
                times=listed_times(rough),
            )
            reporter.warn(problem, Message("Correct single notes there, or give a take as a span"))
        if (count := len(lead.singers.numbers)) > 1 and not (self.people or self.spans):
            problem = Message("seems to have {count} lead singers", count=count)
            reporter.warn(problem, Message("Each can have a voice of their own, or be left alone"))
        if count > 1 or len(self.voices) > 1:  # One key cannot be chosen for several.
            return None
        own = VoiceHeader.read(edits[0].voice).pitch_of(self.options.speaker)
        shift = suited_shift(sung.singer, own)
        if shift is not None and abs(shift) >= _NOTABLE_SHIFT and not self.options.key_shift:
            problem = Message(
                "is sung {count} semitones from where this voice is at home", count=abs(shift)
            )
            hint = Message("A key shift of {shift} would suit it better", shift=f"{shift:+d}")
            reporter.warn(problem, hint)
        return shift

    def _read(self, source: Source, reporter: Reporter) -> Song:
        reading, separating = reporter.split([1, 8])
        decoded, store = (
            source.read(self.options, reading),
            WeightStore(self.models, source.monitor),
        )
        cache = cache_for(source.file, self.cache)
        return Song.separated(decoded, cache, self.options, store, self.plan, separating)

    def _vocals_cache(self, song: Song) -> StemCache:
        options = self.options
        sound = {name: value for name, value in options.shared.items() if name not in _OF_THE_FILE}
        pitch = options.key_shift, options.octave
        return song.cache.sung_by(self.voices).of(sound, pitch, recipe_of(*self.ingredients))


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
