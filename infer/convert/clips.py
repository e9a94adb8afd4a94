"""Convert a batch of clips, after hearing who speaks in them."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from infer.convert.batch import Batch, Source, recipe_of
from infer.convert.cast_batch import CastBatch
from infer.convert.clip import ClipConverter, read_backing
from infer.convert.results import CONVERTING, Converted
from infer.engines.loading import load_voice
from infer.options import ConvertOptions
from infer.pretrained.store import WeightStore
from infer.speakers.report import FINDING_PEOPLE
from infer.speakers.survey import each_decoded
from runtime.files.archives import is_zip
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import writing
from runtime.messages import Monitor

_FINDING_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class ClipBatch(CastBatch):
    """The fields are those of a `ClipConverter`."""

    options: ConvertOptions

    def run(self, monitor: Monitor) -> None:
        options, is_only = self.options, len(self.files) == 1 and not is_zip(self.files[0])
        if self.people or self.spans:  # As with one span, the rest keeps its form.
            options = replace(options, start=options.start or 0)
        with writing(self.out), spooling_in(self.out):
            run = ClipConverter(
                voice=self.voice,
                options=options,
                load=partial(load_voice, store=WeightStore(self.models, monitor), plan=self.plan),
                people=self.people,
                spans=self.spans,
                takes=self.read_takes(monitor.notify),
                backing=read_backing(options, monitor.notify),
            )
            if run.needs_people and not is_only:
                reporter = monitor.part(0, _FINDING_SHARE).reporter(FINDING_PEOPLE)
                for found in each_decoded(self.files, self.out, reporter, options.track):
                    run.listen_to(*found, is_only)
                monitor = monitor.part(_FINDING_SHARE, 1)

        def convert(source: Source) -> Converted:
            reading, listening, converting, saving = source.reporter.split([1, 2, 46, 1])
            clip = source.read(options, reading)
            if run.needs_people and is_only:
                run.listen_to(source.shown, clip, listening, is_only)
            # Who has which number depends on the other files too.
            turns = (
                [(n, t.start) for n, t in run.cast.survey.turns_in(source.shown)]
                if self.people
                else []
            )
            recipe = recipe_of(source.file, *self.voices, options, *self.ingredients, *turns)
            result = run.convert(source.shown, clip, converting)
            return source.save(result, clip.origin, options, recipe, saving, options.preview)

        spared = [*self.takes, *map(Path, filter(None, [options.backing]))]
        self.for_each(convert, CONVERTING, monitor, *spared)

    def part_for_card(self, monitor: Monitor) -> Batch:
        self.fetch(monitor)
        return self
