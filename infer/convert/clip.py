"""Convert one clip in memory: run the voice on it, and restore the source's form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from infer.audio.channels import fold_down, place
from infer.audio.formats import OUTPUT_FORMATS, USUAL_FORMAT, format_like
from infer.audio.grid import Samples
from infer.audio.read import Decoded, Origin, read_array, read_recording
from infer.audio.waveform import Audio
from infer.audio.write import safe_gain
from infer.convert.cast import Cast, Script, with_speaker
from infer.convert.edits import Edit, apply_edits, check_lengths, edit_of_span, line_of
from infer.convert.results import CONVERTING
from infer.convert.silence import Shortened
from infer.effects.dynamics import match_loudness
from infer.effects.mix import mix_backing
from infer.engines.base import LoadedVoice
from infer.engines.loading import load_voice
from infer.features.analysis import sounding_part
from infer.options import PREVIEW_SECONDS, ConvertOptions, Span, VoiceOptions
from infer.pretrained.store import WeightStore
from infer.speakers.report import no_such_person
from infer.voice import VoiceHeader
from runtime.files.lazy_array import spooling_in
from runtime.hardware.plan import Plan
from runtime.messages import (
    UNREPORTED,
    Message,
    Monitor,
    Notify,
    Reporter,
    UnusableAudio,
    VoicewrightError,
)
from runtime.processes.task import Task
from runtime.validation import Array

ARRAY_NAME = "the array"
_LEAD_IN_SECONDS = 0.2
_STAYS = Message("It stays as it is")


@dataclass(frozen=True, kw_only=True)
class ArrayTask(Task[tuple[Array, int], None]):
    """This task converts [time, channels]. Without samples, it only loads the voice."""

    samples: Array | None = None
    sample_rate: int = 0
    voice: Path
    models: Path
    options: ConvertOptions
    plan: Plan = field(default_factory=Plan)

    def run(self, monitor: Monitor) -> tuple[Samples, int]:
        options = self.options
        load = partial(load_voice, store=WeightStore(self.models, monitor), plan=self.plan)
        if self.samples is None:
            (voice := load(self.voice)).extractor(options)
            return np.zeros(0, np.float32), voice.header.sample_rate
        reporter = monitor.reporter(CONVERTING).about(ARRAY_NAME, monitor.notify)
        with spooling_in(self.models.parent):
            source = read_array(self.samples, self.sample_rate, ARRAY_NAME)
            report_flaws(source, options, reporter)
            backing = read_backing(options, monitor.notify)
            converter = ClipConverter(voice=self.voice, options=options, load=load, backing=backing)
            if converter.needs_people:
                converter.listen_to(Path(), source, UNREPORTED, is_only=True)
            result = converter.convert(Path(), source, reporter)
            result = result if options.keeps_form else result.scaled(safe_gain(result))
            return result.samples[:], result.sample_rate


@dataclass(frozen=True, kw_only=True)
class ClipConverter:
    """This says what a run does to each clip. Without `people` or spans, all of it is converted."""

    voice: Path | None
    options: ConvertOptions
    load: Callable[[Path], LoadedVoice]
    # The voice for each person who gets one, by their number.
    people: Mapping[int, Path] = field(default_factory=dict)
    # A span's voice is the path of its file, and its words have become a take.
    spans: Sequence[Span] = ()
    takes: Mapping[Path, Decoded] = field(default_factory=dict)
    backing: Audio | None = None
    cast: Cast = field(default_factory=Cast)

    @property
    def needs_people(self) -> bool:
        pitches = [self.options.pitch if s.pitch is None else s.pitch for s in self.spans]
        return bool(self.people) or any(isinstance(p, str) for p in pitches or [self.options.pitch])

    def listen_to(self, path: Path, clip: Decoded, reporter: Reporter, is_only: bool) -> None:
        """Hear one of the run's clips. That comes before any is converted."""
        self.cast.add(path, clip, reporter, with_pitch=self.options.preview or not is_only)
        for take in self.takes.items():
            self.cast.add(*take, UNREPORTED, with_pitch=False)

    def convert(self, path: Path, source: Decoded, reporter: Reporter) -> Audio:
        """Return the finished result. It has the source's channels if the options keep its form."""
        options, backing, edits = self.options, self.backing, self._edits(path, source, reporter)
        kind = OUTPUT_FORMATS[format := format_for(options, source.origin)]
        rate = source.audio.sample_rate
        if not options.keeps_form:
            of_voice = VoiceHeader.read(edits[0].voice).sample_rate
            rate = max(of_voice, backing.sample_rate if backing else 0)
        rate = options.sample_rate or kind.rate_for(rate)
        apart = options.keeps_form and (channels := source.unmixed.channels) > 1
        if apart and channels > kind.max_channels:
            problem = f"has {channels} channels, too many for {format}, so it gets one"
            reporter.warn(problem, "Choose the format wav to keep them")
            apart, edits = False, [replace(each, channel=None) for each in edits]
        start, stop = 0, len(source.audio.samples)
        if options.preview and edits:
            start, stop, edits = _preview(source, edits)
        check_lengths(source, edits, reporter)
        lines = [self.cast.roles_in(line_of(e, source, path), e.voice, e.options) for e in edits]
        script, converted = Script(lines, rate), {}
        for role, clip, share in script.clips(reporter):
            voice, short = self.load(role.voice), Shortened(clip)
            own = self.cast.options_for(role, voice.header)
            converted[role] = short.restored(voice.convert(short.clip, own, share))
        made = script.lines(converted)
        if options.has_span:
            whole = (source.unmixed if apart else source.audio).resampled(rate)
            result = apply_edits(source, edits, made, whole)
            if options.preview:
                ratio = rate / source.audio.sample_rate
                result = result.part(round(start * ratio), round(stop * ratio))
        else:
            result = self._placed(made[0], source, edits[0], apart)
        if options.preview and backing:
            seconds = start / source.audio.sample_rate
            backing = (
                backing.excerpt(seconds, result.seconds) if backing.seconds > seconds else None
            )
        return mix_backing(result, backing) if backing and len(result.samples) else result

    def _placed(self, result: Audio, source: Decoded, edit: Edit, apart: bool) -> Audio:
        mono, unmixed = (
            each.part(edit.start, edit.stop) for each in (source.audio, source.unmixed)
        )
        if not len(result.samples):
            return result
        if self.backing and not apart:  # The mix puts the voice on both sides, where it was.
            return match_loudness(result, mono)
        return match_loudness(place(result, mono, unmixed, apart), unmixed)

    def _edits(self, path: Path, source: Decoded, reporter: Reporter) -> list[Edit]:
        if self.spans:
            voices = [Path(each.voice or "") for each in self.spans]
            return [
                edit_of_span(span, source, voice, self._options_for(voice), self.takes)
                for span, voice in zip(self.spans, voices, strict=True)
            ]
        (start, stop), rate = span_of(source, self.options), source.audio.sample_rate
        if not self.people:
            assert self.voice
            return [Edit(start=start, stop=stop, voice=self.voice, options=self.options)]
        found = self.cast.survey.people
        if unknown := self.people.keys() - {each.number for each in found if not each.is_music}:
            raise no_such_person(min(unknown), found)
        turns = (
            Edit(
                start=max(start, round(turn.start * rate)),
                stop=min(stop, round(turn.end * rate)),
                voice=self.people[number],
                options=self._options_for(self.people[number]),
                channel=turn.channel and turn.channel - 1,
                person=number,
            )
            for number, turn in self.cast.survey.turns_in(path)
            if number in self.people
        )
        if not (edits := [each for each in turns if each.start < each.stop]):
            reporter.warn(Message("has none of the people who get a voice"), _STAYS)
        return edits

    def _options_for(self, voice: Path) -> ConvertOptions:
        return with_speaker(self.options, voice, self.voice)


def _preview(source: Decoded, edits: Sequence[Edit]) -> tuple[int, int, list[Edit]]:
    """Return the first seconds that change, and the edits cut down to those."""
    first = min(edits, key=lambda each: each.start)
    start = first.start
    if not first.take:
        start += sounding_part(source.audio.part(first.start, first.stop), _LEAD_IN_SECONDS)[0]
    stop = start + PREVIEW_SECONDS * source.audio.sample_rate
    cut = [
        replace(e, start=max(e.start, start), stop=min(e.stop, stop))
        for e in edits
        if e.start < stop
    ]
    return (
        start,
        stop if first.take else max(each.stop for each in cut),
        [e for e in cut if e.take or e.start < e.stop],
    )


def span_of(source: Decoded, options: ConvertOptions) -> tuple[int, int]:
    """Return the first sample to convert, and the one after the last."""
    audio = source.audio
    start, end = (round(float(t or 0) * audio.sample_rate) for t in (options.start, options.end))
    if start >= (stop := min(len(audio.samples), end if options.end else len(audio.samples))):
        problem = f"is {audio.seconds:.1f} seconds long, so it has no sound in that span"
        raise UnusableAudio(source.name, "too-short", problem, "Give an earlier start")
    return start, stop


def format_for(options: VoiceOptions, origin: Origin) -> str:
    if not options.format and options.like_source and not origin.is_video:
        return format_like(origin.decoder, options.sample_rate)
    return options.format or USUAL_FORMAT


def report_flaws(source: Decoded, options: VoiceOptions, reporter: Reporter) -> None:
    for flaw in source.flaws:
        reporter.warn(flaw.problem, flaw.hint)
    if (origin := source.origin).tracks > 1 and options.track is None:
        problem = f"has {origin.tracks} sound tracks, and track {origin.track} is converted"
        reporter.warn(problem, "To convert another, give its number as the track")
    if dropped := ", ".join(map(str, source.dropped_channels)):
        problem = f"has only a faint, steady sound on channel {dropped}, which is not converted"
        reporter.warn(problem, "If it is a voice, export that channel by itself")


def read_backing(options: ConvertOptions, notify: Notify) -> Audio | None:
    """Read the backing track, if there is one. Surround sound becomes stereo."""
    if options.backing is None:
        return None
    try:
        decoded = read_recording(Path(options.backing), keep_time=True)
    except UnusableAudio as error:
        raise VoicewrightError(f"The backing track {error}") from error
    for flaw in decoded.flaws:
        notify(str(flaw))
    is_mono = decoded.unmixed.channels == 1
    audio = decoded.audio if is_mono else fold_down(decoded.unmixed, decoded.origin.layout)
    return audio.scaled(10 ** (options.backing_db / 20))
