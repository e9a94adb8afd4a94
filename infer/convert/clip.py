"""Convert one clip: run the engine, apply the effects, and restore the source's form."""

import math
from dataclasses import replace
from pathlib import Path

from infer.audio.channels import place
from infer.audio.formats import OUTPUT_FORMATS, USUAL_FORMAT, format_like
from infer.audio.loudness import loudness_db
from infer.audio.rates import rate_at_least
from infer.audio.read import Decoded, Origin, read_recording
from infer.audio.waveform import Audio
from infer.effects.denoise import denoise
from infer.effects.formants import shift_formants
from infer.effects.limiter import match_loudness
from infer.effects.mix import mix_backing, splice
from infer.effects.room_tone import with_room_tone
from infer.effects.tuning import pitch_range, semitones_for
from infer.engines.protocol import Engine
from infer.engines.warnings import Warn
from infer.features.contour import contour_of
from infer.options import PREVIEW_SECONDS, ConvertOptions, pitch_setting
from runtime.errors import UnusableAudio
from runtime.files.rows import pad_or_trim, peak_of
from runtime.hardware.recovery import WRONG_RESULTS, Fault
from runtime.progress import UNWATCHED, Meter


def read_clip(file: Path, options: ConvertOptions, meter: Meter = UNWATCHED) -> Decoded:
    source = read_recording(file, meter, options.track, keep_time=True)
    start, stop = span_of(source.audio, options)
    if start >= stop:
        problem = f"is {source.audio.seconds:.1f} seconds long, so it has no sound in that span"
        raise UnusableAudio(file.name, "too-short", problem, "Give an earlier start")
    return source


def convert_clip(
    source: Decoded,
    converter: Engine,
    options: ConvertOptions,
    backing: Audio | None,
    meter: Meter,
    warn: Warn,
) -> Audio:
    """Return the finished result. It has the source's channels if `keeps_form` says so."""
    start, stop = span_of(source.audio, options)
    converter.options = options
    if options.preview:
        contour = contour_of(source.audio.part(start, stop))
        # Transposed as the whole clip would be, or the preview would mislead.
        ranges = pitch_range(contour.tracks), converter.header.pitch_range
        converter.options = replace(options, pitch=semitones_for(pitch_setting(options), *ranges))
        start += round(contour.first_sound_seconds * source.audio.sample_rate)
        stop = min(stop, start + PREVIEW_SECONDS * source.audio.sample_rate)
    mono, unmixed = source.audio.part(start, stop), source.unmixed.part(start, stop)
    start_seconds = start / mono.sample_rate

    kind = OUTPUT_FORMATS[format := format_for(options, source.origin)]
    own_rate = max(converter.header.sample_rate, backing.sample_rate if backing else 0)
    own_rate = mono.sample_rate if keeps_form(options) else own_rate
    rate = options.sample_rate or kind.rate_for(own_rate)
    voice = sung_by(converter, mono, rate, meter, warn)
    if not len(voice.samples):
        return voice

    apart = keeps_form(options) and unmixed.channels > 1
    if apart and unmixed.channels > kind.max_channels:
        problem = f"has {unmixed.channels} channels, too many for {format}, so it gets one"
        warn(problem, "Choose the format wav to keep them")
        apart = False
    if backing and not apart:  # The mix puts the voice on both sides, where it was.
        voice = match_loudness(voice, mono)
    else:
        voice = match_loudness(place(voice, mono, unmixed, apart), unmixed)

    if options.preview:
        has_begun = backing and backing.seconds > start_seconds
        backing = backing.excerpt(start_seconds, mono.seconds) if backing and has_begun else None
    elif has_span(options):
        whole = (source.unmixed if apart else source.audio).resampled(rate)
        first = round(start_seconds * rate)
        voice = splice(whole, with_room_tone(voice, whole, first), first)
    return mix_backing(voice, backing) if backing else voice


def sung_by(engine: Engine, mono: Audio, rate: int, meter: Meter, warn: Warn) -> Audio:
    """Return mono audio in the engine's voice, at that rate and exactly as long."""
    voice = engine.convert(_denoised(mono, engine.options.denoise_db), meter, warn)
    if not math.isfinite(peak_of(voice.samples)):
        raise Fault(WRONG_RESULTS, "the audio is not finite")
    if len(voice.samples):
        voice = shift_formants(voice, engine.options.formant_shift).resampled(rate)
    return Audio(pad_or_trim(voice.samples, mono.length_at(rate)), rate)


def format_for(options: ConvertOptions, origin: Origin) -> str:
    if not options.format and options.like_source and not origin.is_video:
        return format_like(origin.decoder, options.sample_rate)
    return options.format or USUAL_FORMAT


def has_span(options: ConvertOptions) -> bool:
    return options.start is not None or options.end is not None


def keeps_form(options: ConvertOptions) -> bool:
    """Tell whether the source's rate, channels and depth stay, as they must around a span."""
    return options.like_source or has_span(options)


def span_of(audio: Audio, options: ConvertOptions) -> tuple[int, int]:
    """Return the first sample to convert, and the one after the last."""
    start, end = (round(float(t or 0) * audio.sample_rate) for t in (options.start, options.end))
    return start, min(len(audio.samples), end if options.end else len(audio.samples))


def _denoised(audio: Audio, max_db: float) -> Audio:
    if not max_db:
        return audio
    rate = rate_at_least(audio.sample_rate)
    analysed, _ = audio.without_rumble().for_analysis()
    quieter = denoise(Audio(audio.on_grid(rate), rate), loudness_db(analysed), max_db)
    return quieter.part(0, audio.length_at(rate))
