"""Change only parts of a clip: some people's turns, or spans. All other samples stay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from infer.audio.channels import place
from infer.audio.grid import Samples
from infer.audio.loudness import hop_power
from infer.audio.read import Decoded
from infer.audio.waveform import Audio
from infer.convert.cast import Line
from infer.effects.dynamics import lufs, match_loudness
from infer.effects.mix import splice, with_room_tone
from infer.features.analysis import sounding_part
from infer.options import ConvertOptions, Span
from infer.tts.lines import clock
from runtime.messages import Message, Reporter, UnusableAudio

_TAKE_MARGIN_SECONDS = 0.06
# A take gets the level of what it replaces, unless that is this far below what is near it.
_NEAR_SECONDS, _PAUSE_DB = 15, 15


@dataclass(frozen=True, kw_only=True)
class Edit:
    """An edit replaces the source's samples from `start` up to `stop`, in one channel or in all."""

    start: int
    stop: int
    voice: Path
    options: ConvertOptions
    channel: int | None = None
    person: int | None = None
    # What is converted in its place, if not its own sound.
    take: Line | None = None


def edit_of_span(
    span: Span, source: Decoded, voice: Path, options: ConvertOptions, takes: Mapping[Path, Decoded]
) -> Edit:
    rate, length = source.audio.sample_rate, len(source.audio.samples)
    start, stop = (round(min(each * rate, length)) for each in span.seconds)
    if span.seconds[0] * rate > length or (start == stop and not span.take):
        problem = f"is {source.audio.seconds:.1f} seconds long, so it has no sound in that span"
        raise UnusableAudio(source.name, "too-short", problem, "Give an earlier start")
    take = None
    if span.take:
        sound = takes[Path(span.take)].audio.resampled(rate)
        first, last = sounding_part(sound, _TAKE_MARGIN_SECONDS)
        take = Line(sound.part(first, last), Path(span.take), first)
    pitch = options.pitch if span.pitch is None else span.pitch
    return Edit(
        start=start, stop=stop, voice=voice, options=replace(options, pitch=pitch), take=take
    )


def line_of(edit: Edit, source: Decoded, path: Path) -> Line:
    return edit.take or Line(_old(source, edit), path, edit.start, edit.person)


def apply_edits(
    source: Decoded, edits: Sequence[Edit], made: Sequence[Audio], whole: Audio
) -> Audio:
    """Return `whole`, the source at the result's rate, with each edit's converted line in it."""
    # People with a channel each may talk at once, so each channel is spliced by itself.
    for channel in dict.fromkeys(edit.channel for edit in edits):
        own = [n for n, edit in enumerate(edits) if edit.channel == channel]
        own.sort(key=lambda n: (edits[n].start, edits[n].stop))
        whole = splice(whole, (_fitted(made[n], edits[n], source, whole) for n in own))
    return whole


def check_lengths(
    source: Decoded, edits: Sequence[Edit], reporter: Reporter, refusal: str = ""
) -> None:
    """Warn of each take that is too long, or refuse it with that hint."""
    for edit, rate in ((each, source.audio.sample_rate) for each in edits):
        over = edit.take.sound.seconds - (edit.stop - edit.start) / rate if edit.take else 0
        if over <= 0:
            continue
        problem = Message(
            "gets a new sound at {time} that is {seconds} s longer than its span",
            time=clock(edit.start / rate),
            seconds=f"{over:.2f}",
        )
        if refusal or source.origin.is_video:
            hint = Message("A video must keep its time, so lengthen the span or shorten the sound")
            raise UnusableAudio(source.name, "too-long", problem, refusal or hint)
        reporter.warn(problem, Message("What follows it comes that much later"))


def _old(source: Decoded, edit: Edit) -> Audio:
    if edit.channel is None:
        return source.audio.part(edit.start, edit.stop)
    return _channel(source.unmixed.part(edit.start, edit.stop), edit.channel)


def _channel(audio: Audio, channel: int) -> Audio:
    return audio.map_blocks(lambda block, _: block[:, channel])


def _fitted(made: Audio, edit: Edit, source: Decoded, whole: Audio) -> tuple[int, int, Audio]:
    """Give a converted sound the level, the channels and the room of the place where it goes."""
    ratio = whole.sample_rate / source.audio.sample_rate
    start, stop = (min(round(each * ratio), len(whole.samples)) for each in (edit.start, edit.stop))
    length = max(stop - start, len(made.samples) if edit.take else 0)
    old, unmixed = _old(source, edit), source.unmixed.part(edit.start, edit.stop)
    ducks = edit.person is not None
    if (channel := edit.channel) is not None:
        own = match_loudness(made.with_length(length), old)
        own = with_room_tone(own, _channel(whole, channel), start, ducks)
        others = whole.part(start, stop)

        def put(block: Samples, first: int) -> Samples:
            block = block.copy()
            block[:, channel] = own.samples[first : first + len(block)]
            return block

        return start, stop, others.map_blocks(put)
    if edit.take:
        placed = _like(made, _model_for(edit, source), whole.channels)
    else:
        placed = match_loudness(place(made, old, unmixed, whole.channels > 1), unmixed)
    return start, stop, with_room_tone(placed.with_length(length), whole, start, ducks)


def _model_for(edit: Edit, source: Decoded) -> Audio:
    unmixed, rate = source.unmixed, source.audio.sample_rate
    old = unmixed.part(edit.start, edit.stop)
    near = unmixed.part(max(0, edit.start - _NEAR_SECONDS * rate), edit.stop + _NEAR_SECONDS * rate)
    is_pause = old.seconds < 0.1 or lufs(old.samples, rate) < lufs(near.samples, rate) - _PAUSE_DB
    return near if is_pause else old


def _like(take: Audio, model: Audio, channels: int) -> Audio:
    """Return a mono take as loud as the model is, on each of its channels."""
    if channels > 1:
        power = hop_power(model.samples, model.sample_rate).sum(axis=0) + 1e-20
        gains = np.sqrt(power / power.sum()).astype(np.float32)
        take = take.map_blocks(lambda block, _: block[:, None] * gains)
    return match_loudness(take, model)
