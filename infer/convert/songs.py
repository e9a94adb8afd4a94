"""Separate songs into a folder, and cover them if there is a voice."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from infer.audio.formats import OUTPUT_FORMATS
from infer.audio.read import Decoded, Origin, read_recording
from infer.audio.tags import BACKING_TAG, CONVERTED_TAG, VOCALS_TAG
from infer.audio.waveform import Audio
from infer.convert import files
from infer.convert.cover import make_cover, suited_shift
from infer.convert.files import Source, each_source, report_flaws
from infer.convert.opening import open_converter
from infer.convert.saving import Saving
from infer.convert.stem_cache import Stem, StemCache
from infer.convert.task import BACKING, CONVERTED_VOCALS, VOCALS, Converted, SongTask
from infer.effects.leaks import without_leaks
from infer.pretrained.store import WeightStore
from infer.separation.opening import find_separator, load_separator
from infer.separation.stems import song_of, vocals_of, without
from infer.voice import VoiceHeader
from runtime.bundled import our_version
from runtime.errors import UnusableAudio
from runtime.files.storage import sha256_of, version_of
from runtime.hardware.devices import analysis_device
from runtime.progress import Meter, Monitor

_TAGS = {VOCALS: VOCALS_TAG, BACKING: BACKING_TAG, CONVERTED_VOCALS: CONVERTED_TAG}
# A singer this many semitones from the voice's pitch is worth a word.
_NOTABLE_SHIFT = 3


def run(task: SongTask, monitor: Monitor) -> None:
    stage = "Making the cover" if task.voice else "Separating"
    each_source(task, monitor, stage, _Songs(task, monitor).work_on)


def fetch_weights(task: SongTask, monitor: Monitor) -> None:
    """Download what the task needs, without loading it."""
    store = WeightStore(task.models, monitor)
    find_separator(task.song.separator, store)
    if task.voice:
        files.fetch_for(task.voice, task.options, store)


class _Songs:
    def __init__(self, task: SongTask, monitor: Monitor) -> None:
        self.task, self.notify = task, monitor.notify
        self.store = WeightStore(task.models, monitor)
        # Found only once a file has proved usable, because that may be a download.
        self.separator = functools.cache(lambda: find_separator(task.song.separator, self.store))

    def work_on(self, source: Source) -> Converted:
        task, options = self.task, self.task.song
        reading, separating, singing, writing = source.meter.split([1, 8, 20 * bool(task.voice), 2])
        decoded = read_recording(source.file, reading, options.track, keep_time=True)
        song, found = _checked_song(decoded, source, task), self.separator()
        cache = StemCache(task.cache, (our_version(), sha256_of(source.file), options.track, found))

        def separate() -> Stem:
            separator = load_separator(found, analysis_device(task.plan))
            return Stem(vocals_of(song, separator, separating))

        vocals = cache.get(separate).audio
        sung = without_leaks(vocals, song)
        saving = Saving(source.file, decoded.origin, task.options, source.taken, self.notify)
        done = Converted(source=source.shown, result=source.wanted, sample_rate=song.sample_rate)
        stems = {VOCALS: vocals, BACKING: without(song, vocals)}
        if task.voice is None:
            if sung is None:
                source.warn("seems to have no singing", "Its vocals are nearly silent")
            paths = self._save_stems(stems, source, saving, writing)
            return replace(done, result=paths[VOCALS], stems=paths)
        if sung is None:
            cure = (
                "Give a song with a singer, or convert a recording of one with this as its backing"
            )
            raise UnusableAudio(source.file.name, "no-singing", "has no singing to cover", cure)

        voice = task.voice
        converter = functools.partial(open_converter, voice, task.options, self.store, task.plan)
        caches = cache, cache.of(version_of(voice))
        cover = make_cover(song, sung, converter, options, caches, singing)
        for warning in cover.vocals.warnings:
            source.warn(*warning)
        shift = suited_shift(cover.vocals.median_pitch_hz, VoiceHeader.read(voice).pitch_range)
        if shift is not None and abs(shift) >= _NOTABLE_SHIFT and not options.key_shift:
            problem = f"is sung {abs(shift)} semitones from where this voice is at home"
            source.warn(problem, f"A key shift of {shift:+d} would suit it better")

        rate = OUTPUT_FORMATS[options.format].rate_for(song.sample_rate)
        done = replace(done, result=saving.save(cover.mix.resampled(rate), source.wanted, writing))
        if options.stems:
            stems[CONVERTED_VOCALS] = cover.vocals.audio
            if options.key_shift:
                stems[BACKING] = cover.backing
            source.claim(done.result)
            done = replace(done, stems=self._save_stems(stems, source, saving, writing.part(1, 1)))
        return replace(done, sample_rate=rate, suggested_key_shift=shift)

    def _save_stems(
        self, stems: Mapping[str, Audio], source: Source, saving: Saving, meter: Meter
    ) -> dict[str, Path]:
        """Write floats, because a loud song's backing exceeds full scale and must still add up."""
        paths = {}
        for name, audio in stems.items():
            wanted = source.wanted.with_name(f"{source.file.stem} ({name}).wav")
            paths[name] = saving.save_as(audio, wanted, _TAGS[name], Origin(depth="f32"), meter)
            source.claim(paths[name])
        return paths


def _checked_song(decoded: Decoded, source: Source, task: SongTask) -> Audio:
    report_flaws(replace(decoded, dropped_channels=[]), task.options, source.warn)
    if (channels := decoded.unmixed.channels) > 2:
        problem = f"has {channels} channels, which are mixed into one"
        source.warn(problem, "To keep its sides apart, export it in stereo")
    return song_of(decoded)
