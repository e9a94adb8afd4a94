"""Convert one clip in memory: run the voice on it, and restore the source's form."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from infer.audio.channels import fold_down, place
from infer.audio.formats import OUTPUT_FORMATS, USUAL_FORMAT, format_like
from infer.audio.grid import Samples
from infer.audio.read import Decoded, Origin, read_array, read_recording
from infer.audio.waveform import Audio
from infer.audio.write import safe_gain
from infer.convert.results import CONVERTING
from infer.effects.dynamics import match_loudness
from infer.effects.mix import mix_backing, splice, with_room_tone
from infer.effects.tuning import pitch_range, semitones_for
from infer.engines.base import LoadedVoice
from infer.engines.loading import load_voice
from infer.features.analysis import contour_of
from infer.options import PREVIEW_SECONDS, ConvertOptions, VoiceOptions
from infer.pretrained.store import WeightStore
from runtime.files.lazy_array import spooling_in
from runtime.hardware.plan import Plan
from runtime.messages import Monitor, Notify, Reporter, UnusableAudio, VoicewrightError
from runtime.processes.task import Task
from runtime.validation import Array

ARRAY_NAME = "the array"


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
        voice = load_voice(self.voice, WeightStore(self.models, monitor), self.plan)
        if self.samples is None:
            voice.extractor(options)
            return np.zeros(0, np.float32), voice.header.sample_rate
        reporter = monitor.reporter(CONVERTING).about(ARRAY_NAME, monitor.notify)
        with spooling_in(self.models.parent):
            source = read_array(self.samples, self.sample_rate, ARRAY_NAME)
            report_flaws(source, options, reporter)
            backing = read_backing(options, monitor.notify)
            result = convert_clip(source, voice, options, backing, reporter)
            result = result if options.keeps_form else result.scaled(safe_gain(result))
            return result.samples[:], result.sample_rate


def convert_clip(
    source: Decoded,
    voice: LoadedVoice,
    options: ConvertOptions,
    backing: Audio | None,
    reporter: Reporter,
) -> Audio:
    """Return the finished result. It has the source's channels if the options keep its form."""
    start, stop = span_of(source, options)
    if options.preview:
        contour = contour_of(source.audio.part(start, stop))
        # Transposed as the whole clip would be, or the preview would mislead.
        ranges = pitch_range(contour.tracks), voice.header.pitch_range
        options = replace(options, pitch=semitones_for(options.pitch_setting, *ranges))
        start += round(contour.first_sound_seconds * source.audio.sample_rate)
        stop = min(stop, start + PREVIEW_SECONDS * source.audio.sample_rate)
    mono, unmixed = source.audio.part(start, stop), source.unmixed.part(start, stop)
    start_seconds = start / mono.sample_rate
    kind = OUTPUT_FORMATS[format := format_for(options, source.origin)]
    own_rate = max(voice.header.sample_rate, backing.sample_rate if backing else 0)
    rate = options.sample_rate or kind.rate_for(
        mono.sample_rate if options.keeps_form else own_rate
    )

    result = voice.convert(mono, options, reporter)
    result = result.resampled(rate).with_length(mono.length_at(rate))
    if not len(result.samples):
        return result
    apart = options.keeps_form and unmixed.channels > 1
    if apart and unmixed.channels > kind.max_channels:
        problem = f"has {unmixed.channels} channels, too many for {format}, so it gets one"
        reporter.warn(problem, "Choose the format wav to keep them")
        apart = False
    if backing and not apart:  # The mix puts the voice on both sides, where it was.
        result = match_loudness(result, mono)
    else:
        result = match_loudness(place(result, mono, unmixed, apart), unmixed)
    if options.preview:
        has_begun = backing and backing.seconds > start_seconds
        backing = backing.excerpt(start_seconds, mono.seconds) if backing and has_begun else None
    elif options.has_span:
        whole = (source.unmixed if apart else source.audio).resampled(rate)
        first = round(start_seconds * rate)
        result = splice(whole, with_room_tone(result, whole, first), first)
    return mix_backing(result, backing) if backing else result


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
