"""Take a song apart into its vocals, its lead and its singers, and report on those."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from infer import separation
from infer.audio.grid import FRAME_RATE
from infer.audio.read import Decoded, read_recording
from infer.audio.waveform import Audio
from infer.audio.write import write_sample
from infer.convert.batch import recipe_of
from infer.convert.stems import Stem, StemCache
from infer.lead.notes import find_notes
from infer.lead.parts import Parts, listen
from infer.lead.report import LISTENING, Note, SongReport
from infer.lead.singers import Singers, find_singers
from infer.options import CoverOptions
from infer.pretrained.store import WeightStore
from infer.speakers.report import Person, Turn, sample_path
from runtime.bundled import our_version
from runtime.files.lazy_array import spooling_in
from runtime.hardware.devices import analysis_device
from runtime.hardware.plan import Plan
from runtime.messages import Message, Monitor, Reporter, UnusableAudio
from runtime.processes.task import Task

_SAMPLE_SECONDS = 6


@dataclass(frozen=True, kw_only=True)
class Song:
    decoded: Decoded
    # In mono or stereo.
    whole: Audio
    vocals: Audio
    # The vocals without bleed, or None if that leaves nothing.
    sung: Audio | None
    cache: StemCache

    @classmethod
    def separated(
        cls,
        decoded: Decoded,
        cache: StemCache,
        options: CoverOptions,
        store: WeightStore,
        plan: Plan,
        reporter: Reporter,
    ) -> Self:
        # Found only once a file has proved usable, because that may be a download.
        found = separation.find_separator(options.separator, store)
        whole, cache = separation.song_of(decoded), cache.of(options.track, found)

        def separate() -> Stem:
            separator = separation.load_separator(found, analysis_device(plan))
            return Stem(separation.vocals_of(whole, separator, reporter))

        vocals = cache.get(separate).audio
        sung = separation.without_bleed(vocals, whole)
        return cls(decoded=decoded, whole=whole, vocals=vocals, sung=sung, cache=cache)

    def lead(self, reporter: Reporter) -> "Lead":
        if (sung := self.sung) is None:
            hint = Message(
                "Give a song with a singer, or convert one's recording with this as its backing"
            )
            raise UnusableAudio(
                self.decoded.name, "no-singing", Message("has no singing to cover"), hint
            )
        parts = Parts(sung, self.cache.of("lead").get(lambda: Stem(listen(sung, reporter))).audio)
        labels = self.cache.of("singers").get(lambda: Stem(find_singers(parts))).audio
        return Lead(parts, Singers(labels.samples[:].astype(np.int16)))


def cache_for(file: Path, folder: Path) -> StemCache:
    return StemCache(folder, (our_version(), recipe_of(file)))


@dataclass(frozen=True)
class Lead:
    parts: Parts
    singers: Singers

    @cached_property
    def notes(self) -> list[Note]:
        return find_notes(self.parts.lead, self.singers)

    def people(self, path: Path, seconds: float) -> list[Person]:
        turns = self.singers.turns(0, round(seconds * FRAME_RATE))
        return [
            Person(
                number=number,
                seconds=round(sum(n.end - n.start for n in self.notes if n.singer == number), 2),
                turns=tuple(
                    Turn(path=path, start=start / FRAME_RATE, end=stop / FRAME_RATE)
                    for start, stop, singer in turns
                    if singer == number
                ),
            )
            for number in self.singers.numbers
        ]


@dataclass(frozen=True, kw_only=True)
class SongCheck(Task[SongReport, None]):
    """This task reports on a song, and writes a sample of each singer into `scratch`."""

    file: Path
    scratch: Path
    cache: Path
    models: Path
    options: CoverOptions
    plan: Plan = field(default_factory=Plan)

    def run(self, monitor: Monitor) -> SongReport:
        reading, separating, listening = monitor.reporter(LISTENING).split([1, 8, 4])
        with spooling_in(self.scratch):
            decoded = read_recording(self.file, reading, self.options.track, keep_time=True)
            cache, store = cache_for(self.file, self.cache), WeightStore(self.models, monitor)
            song = Song.separated(decoded, cache, self.options, store, self.plan, separating)
            lead = song.lead(listening)
            people = lead.people(self.file, song.whole.seconds)
            for each in people:
                turn = max(each.turns, key=lambda turn: turn.end - turn.start)
                start = next(
                    (n.start for n in lead.notes if turn.start <= n.start < turn.end), turn.start
                )
                sound = lead.parts.lead.excerpt(start, min(turn.end - start, _SAMPLE_SECONDS))
                write_sample(sample_path(self.scratch, each.number), sound)
            reverb, seconds = lead.parts.reverb
            return SongReport(
                singers=tuple(people),
                notes=tuple(lead.notes),
                rough=tuple(lead.parts.rough()),
                reverb=reverb,
                reverb_seconds=seconds,
            )
