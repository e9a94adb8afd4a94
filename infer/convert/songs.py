"""Separate songs into a folder, and cover them if there is a voice."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from infer.audio.formats import OUTPUT_FORMATS
from infer.audio.read import Decoded, Origin, read_recording
from infer.audio.tags import BACKING_TAG, CONVERTED_TAG, VOCALS_TAG, Mark
from infer.audio.waveform import Audio
from infer.convert import files
from infer.convert.clip import format_for
from infer.convert.cover import make_cover, sing, suited_shift
from infer.convert.files import Source, each_source, report_flaws
from infer.convert.opening import open_converter
from infer.convert.saving import Saving, recipe_of
from infer.convert.stem_cache import Stem, StemCache
from infer.convert.task import BACKING, CONVERTED_VOCALS, VOCALS, Converted, SongTask
from infer.effects.leaks import without_leaks
from infer.pretrained.store import WeightStore
from infer.separation.opening import find_separator, load_separator
from infer.separation.stems import song_of, vocals_of, without
from infer.voice import VoiceHeader
from runtime.bundled import our_version
from runtime.errors import UnusableAudio
from runtime.files.outputs import identity
from runtime.hardware.devices import analysis_device
from runtime.progress import Meter, Monitor

_TAGS = {VOCALS: VOCALS_TAG, BACKING: BACKING_TAG, CONVERTED_VOCALS: CONVERTED_TAG}
# A singer this many semitones from the voice's pitch is worth a word.
_NOTABLE_SHIFT = 3


def run(task: SongTask, monitor: Monitor) -> None:
    songs = _Songs(task, monitor)
    stage = "Making the cover" if task.voice else "Separating"
    each_source(task, monitor, stage, songs.only_sing if task.only_sings else songs.work_on)


def part_for_card(task: SongTask, monitor: Monitor) -> SongTask | None:
    """Separate the songs, and leave to the card only the vocals that are yet to be converted."""
    if (voice := task.voice) is None:
        return None
    songs, unsung = _Songs(task, monitor), list[Path]()

    def separate(source: Source) -> None:
        song = songs.separated(source, source.meter)
        if song.sung is not None and not songs.cache_of_voice(song, voice).path.exists():
            unsung.append(source.shown)

    each_source(task, monitor, "Separating", separate)
    if not (given := tuple(file for file in task.files if file in unsung)):
        return None
    files.fetch_for(voice, task.options, songs.store)
    return replace(task, files=given, only_sings=True)


@dataclass(frozen=True, kw_only=True)
class _Song:
    decoded: Decoded
    # In mono or stereo.
    whole: Audio
    vocals: Audio
    # The vocals without leaks, or None if that leaves nothing.
    sung: Audio | None
    cache: StemCache


class _Songs:
    def __init__(self, task: SongTask, monitor: Monitor) -> None:
        self.task, self.notify = task, monitor.notify
        self.store = WeightStore(task.models, monitor)
        # Found only once a file has proved usable, because that may be a download.
        self.separator = functools.cache(lambda: find_separator(task.song.separator, self.store))

    def separated(self, source: Source, meter: Meter) -> _Song:
        task, track, (reading, separating) = self.task, self.task.song.track, meter.split([1, 8])
        decoded = read_recording(source.file, reading, track, keep_time=True)
        report_flaws(replace(decoded, dropped_channels=[]), task.options, source.warn)
        whole, found = song_of(decoded), self.separator()
        cache = StemCache(task.cache, (our_version(), recipe_of(source.file), track, found))

        def separate() -> Stem:
            separator = load_separator(found, analysis_device(task.plan))
            return Stem(vocals_of(whole, separator, separating))

        vocals = cache.get(separate).audio
        sung = without_leaks(vocals, whole)
        return _Song(decoded=decoded, whole=whole, vocals=vocals, sung=sung, cache=cache)

    def cache_of_voice(self, song: _Song, voice: Path) -> StemCache:
        options = self.task.song
        return song.cache.sung_by(voice).of(
            options._for_engine(), options.key_shift, options.octave
        )

    def converted(self, song: _Song, sung: Audio, voice: Path, meter: Meter) -> Stem:
        def convert() -> Stem:
            engine = open_converter(voice, self.task.options, self.store, self.task.plan)
            return sing(sung, engine, self.task.song, meter)

        return self.cache_of_voice(song, voice).get(convert)

    def only_sing(self, source: Source) -> None:
        song = self.separated(source, source.meter.part(0, 0))
        if song.sung is not None and self.task.voice:
            self.converted(song, song.sung, self.task.voice, source.meter)

    def work_on(self, source: Source) -> Converted:
        task, options, voice = self.task, self.task.song, self.task.voice
        separating, singing, mixing, writing = source.meter.split(
            [9, 18 * bool(voice), 3 * bool(voice), 2]
        )
        song = self.separated(source, separating)
        decoded, sung, whole, vocals = song.decoded, song.sung, song.whole, song.vocals
        saving = Saving(source.file, decoded.origin, task.options, source.taken, self.notify)
        done = Converted(source=source.shown, result=source.wanted, sample_rate=whole.sample_rate)
        stems = {VOCALS: vocals, BACKING: without(whole, vocals)}
        if voice is None:
            if sung is None:
                source.warn("seems to have no singing", "Its vocals are nearly silent")
            recipe = recipe_of(source.file, options.separator, options.track)
            paths = self._save_stems(stems, source.wanted, recipe, saving, writing)
            return replace(done, result=paths[VOCALS], stems=paths)
        if sung is None:
            cure = (
                "Give a song with a singer, or convert a recording of one with this as its backing"
            )
            raise UnusableAudio(source.file.name, "no-singing", "has no singing to cover", cure)

        recipe = recipe_of(source.file, voice, options)
        converted = self.converted(song, sung, voice, singing)
        cover = make_cover(whole, decoded.unmixed, sung, converted, options, song.cache, mixing)
        for warning in cover.vocals.warnings:
            source.warn(*warning)
        shift = suited_shift(cover.vocals.singer, VoiceHeader.read(voice).pitch_range)
        if shift is not None and abs(shift) >= _NOTABLE_SHIFT and not options.key_shift:
            problem = f"is sung {abs(shift)} semitones from where this voice is at home"
            source.warn(problem, f"A key shift of {shift:+d} would suit it better")

        rate = OUTPUT_FORMATS[format_for(task.options, decoded.origin)].rate_for(whole.sample_rate)
        result = saving.save(cover.mix.resampled(rate), source.wanted, recipe, writing)
        done = replace(done, result=result)
        if options.stems:
            stems[CONVERTED_VOCALS] = cover.vocals.audio
            if options.key_shift:
                stems[BACKING] = cover.backing
            source.claim(result)
            paths = self._save_stems(stems, result, recipe, saving, writing.part(1, 1))
            done = replace(done, stems=paths)
        return replace(done, sample_rate=rate, suggested_key_shift=shift)

    def _save_stems(
        self, stems: Mapping[str, Audio], beside: Path, recipe: str, saving: Saving, meter: Meter
    ) -> dict[str, Path]:
        """Write floats, because a loud song's backing exceeds full scale and must still add up."""
        paths = {}
        for name, audio in stems.items():
            wanted, mark = (
                beside.with_name(f"{beside.stem} ({name}).wav"),
                Mark(_TAGS[name], recipe),
            )
            paths[name] = saving.save_as(audio, wanted, mark, Origin(depth="f32"), meter)
            saving.taken.add(identity(paths[name]))
        return paths
