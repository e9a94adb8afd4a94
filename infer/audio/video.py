"""Copy a video with one sound track replaced. The picture is not encoded again."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from infer.audio.channels import layout_for
from infer.audio.container import choose_track, opened, origin_seconds
from infer.audio.grid import rate_at_least
from infer.audio.read import Origin
from infer.audio.sources import Mark
from infer.audio.waveform import Audio
from infer.audio.write import packets_of, pcm_codec, safe_gain
from runtime.messages import Reporter

# FFmpeg's writers, with their extensions, by the first name of its reader.
_WRITERS = {
    "mov": {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".3gp": "3gp"},
    "matroska": {".mkv": "matroska", ".webm": "webm"},
    "mpegts": dict.fromkeys((".ts", ".mts", ".m2ts"), "mpegts"),
    "avi": {".avi": "avi"},
    "flv": {".flv": "flv"},
}
_ENCODERS = {"mp3float": "libmp3lame", "opus": "libopus", "vorbis": "libopus"}
# Any other decoder's sound, such as that of a broadcast's aac_latm, comes back as AAC.
_KEPT_CODECS = re.compile(r"e?ac3|mp2|[fa]lac|libopus|pcm_(u8|[sf]\d\d[lb]e)")
_MATROSKA = ("matroska", "webm")
# The other formats keep few kinds of tag, so there the seal ends the comment.
_CHECKSUM_TAGS = {"mp4": "description", **dict.fromkeys(_MATROSKA, "encoded_by")}
_BITS_PER_CHANNEL, _MAX_BITS_PER_SAMPLE, _MAX_BITS = 96_000, 3, 640_000

_PADDING = " " * 48
# FFmpeg would otherwise store a checksum of what is changed here.
_MATROSKA_OPTIONS = {"write_crc32": "0"}
_SEGMENT, _TRACKS, _ENTRY, _NAME, _VIDEO, _VOID, _WIDTH, _HEIGHT, _UNIT = map(
    bytes.fromhex, ("18538067", "1654ae6b", "ae", "536e", "e0", "ec", "54b0", "54ba", "54b2")
)


class NotCopied(Exception):
    """This kind of video cannot be written."""


def video_suffix(source: Path) -> str:
    """Return the extension for a copy of the video: its own, unless that is misleading."""
    with opened(source) as container:
        writers = _writers(container)
    return source.suffix if source.suffix.lower() in writers else next(iter(writers))


def write_video(
    file: Path,
    suffix: str,
    source: Path,
    audio: Audio,
    origin: Origin,
    mark: Mark,
    reporter: Reporter,
) -> int:
    """Fill a file with the sealed copy, and return how many tracks could not be carried over."""
    audio, tags = audio.scaled(safe_gain(audio, 1)), mark.added_to(origin.tags)
    for part in reporter.split([1, 1]):  # Tags come before the sound, so it is written twice.
        with opened(source) as old:
            writer = _writers(old)[suffix.lower()]
            sizes = list(filter(None, map(_stated_size, old.streams.video)))
            options = _MATROSKA_OPTIONS if sizes and writer in _MATROSKA else {}
            try:
                with av.open(f"file:{file}", "w", writer, container_options=options) as new:
                    lost = _copy(old, new, audio, origin, tags, part)
            except (av.FFmpegError, ValueError) as error:
                if isinstance(error, OSError):
                    raise
                raise NotCopied from error
        if options:
            _set_display_sizes(file, sizes)
        tags = mark.with_checksum(tags, _CHECKSUM_TAGS.get(writer, "comment"), file)
    return lost


def _writers(container: InputContainer) -> dict[str, str]:
    if (writers := _WRITERS.get(container.format.name.split(",")[0])) is None:
        raise NotCopied
    return writers


def _copy(
    old: InputContainer,
    new: OutputContainer,
    audio: Audio,
    origin: Origin,
    tags: dict[str, str],
    reporter: Reporter,
) -> int:
    replaced, copies, lost = choose_track(old, origin.track), dict[int, Stream](), 0
    for stream in old.streams:
        if stream.index == replaced.index:
            copies[stream.index] = sound = _add_sound(new, replaced, audio, origin)
        elif copy := _add_copy(new, stream):
            copies[stream.index] = copy
        else:
            lost += stream.type != "data" and not stream.disposition & Disposition.attached_pic
            continue
        copies[stream.index].metadata.update(stream.metadata)
        copies[stream.index].disposition = stream.disposition
        if isinstance(stream, av.VideoStream) and _stated_size(stream):
            _keep_shape(new, copies[stream.index], stream)
    new.metadata.update(tags)
    new.set_chapters(old.chapters())
    new.start_encoding()

    first = round(origin_seconds(old) * sound.rate)
    fresh = packets_of(audio.resampled(sound.rate), sound, reporter, first)
    reached = -math.inf
    for packet in _intact_packets(old):
        if packet.stream.index in copies and packet.stream.index != replaced.index:
            while reached < _seconds(packet) and (following := next(fresh, None)) is not None:
                reached = _seconds(following)
                new.mux(following)
            packet.stream = copies[packet.stream.index]
            new.mux(packet)
    for following in fresh:
        new.mux(following)
    return lost


def _add_sound(
    new: OutputContainer, replaced: av.AudioStream, audio: Audio, origin: Origin
) -> av.AudioStream:
    own = replaced.codec_context.name
    codec = _ENCODERS.get(own, own if _KEPT_CODECS.fullmatch(own) else "aac")
    if new.format.name == "avi":  # It has no timestamps with which to hide an encoder's delay.
        codec = pcm_codec(origin.depth)
    rates = sorted(av.Codec(codec, "w").audio_rates or [audio.sample_rate])
    rate = rate_at_least(audio.sample_rate, rates)
    stream = new.add_stream(codec, rate=rate, layout=layout_for(audio, origin.layout))
    assert isinstance(stream, av.AudioStream)
    if codec in ("flac", "alac") and origin.depth != "s16":
        stream.format = "s32" if codec == "flac" else "s32p"
    per_channel = min(_BITS_PER_CHANNEL, _MAX_BITS_PER_SAMPLE * rate)
    stream.bit_rate = min(_MAX_BITS, audio.channels * per_channel)
    stream.time_base = Fraction(1, rate)
    return stream


def _add_copy(new: OutputContainer, stream: Stream) -> Stream | None:
    if stream.type == "data" or stream.disposition & Disposition.attached_pic:
        return None
    try:
        copy = new.add_stream_from_template(stream, opaque=True)
    except ValueError:
        if stream.type == "video":
            raise
        return None
    if isinstance(stream, av.VideoStream) and new.format.name in ("mp4", "mov", "avi"):
        copy.codec_context.codec_tag = stream.codec_context.codec_tag  # Apple's players need it.
    return copy


def _stated_size(stream: av.VideoStream) -> tuple[int, int] | None:
    """Return the size at which a picture is shown, if its container overrules the picture's own."""
    shape = stream.codec_context and stream.sample_aspect_ratio
    if not shape or stream.disposition & Disposition.attached_pic:
        return None
    is_own = shape == (stream.codec_context.sample_aspect_ratio or 1)
    return None if is_own else (round(stream.width * shape), stream.height)


def _keep_shape(new: OutputContainer, copy: Stream, stream: av.VideoStream) -> None:
    assert isinstance(copy, av.VideoStream)
    if new.format.name in _MATROSKA:
        copy.metadata["title"] = stream.metadata.get("title", "") + _PADDING
    elif new.format.name not in _WRITERS["mov"].values():
        raise NotCopied
    copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio


def _intact_packets(container: InputContainer) -> Iterator[av.Packet]:
    with suppress(av.error.InvalidDataError):  # Reading the sound has reported the damage.
        yield from (packet for packet in container.demux() if packet.size)


def _seconds(packet: av.Packet) -> float:
    return float((packet.dts or packet.pts or 0) * (packet.time_base or 0))


def _set_display_sizes(path: Path, sizes: list[tuple[int, int]]) -> None:
    """Give each track with a padded name the next of these widths and heights.

    PyAV has no way to tell FFmpeg a Matroska picture's shape. So the track is written with a padded
    name, whose padding then makes room, and nothing else moves.
    """
    with path.open("rb+") as file:
        _enter(file, _SEGMENT)
        length = _enter(file, _TRACKS)
        start, remaining = file.tell(), iter(sizes)
        tracks = bytearray(file.read(length))
        for kind, entry in _children(bytes(tracks)):
            if kind == _ENTRY and _PADDING.encode() in entry:
                tracks = tracks.replace(entry, _with_size(entry, *next(remaining)))
        file.seek(start)
        file.write(tracks)


def _with_size(entry: bytes, width: int, height: int) -> bytes:
    def changed(kind: bytes, body: bytes) -> bytes:
        if kind == _NAME:
            body = body.removesuffix(_PADDING.encode())
        if kind == _VIDEO:
            others = (each for each in _children(body) if each[0] not in (_WIDTH, _HEIGHT, _UNIT))
            stated = [*others, (_WIDTH, width.to_bytes(4)), (_HEIGHT, height.to_bytes(4))]
            body = b"".join(_element(*each) for each in stated)
        return _element(kind, body) if body else b""

    new = b"".join(changed(*each) for each in _children(entry))
    spare = len(entry) - len(new) - 3
    return new + _VOID + (1 << 14 | spare).to_bytes(2) + bytes(spare)


def _element(kind: bytes, body: bytes) -> bytes:
    width = (len(body) + 1).bit_length() // 7 + 1
    return kind + (1 << 7 * width | len(body)).to_bytes(width) + body


def _children(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    file = io.BytesIO(body)
    while file.tell() < len(body):
        kind, length = _head(file)
        yield kind, file.read(length)


def _enter(file: BinaryIO, wanted: bytes) -> int:
    """Go to the body of the next element of that kind, and return its length."""
    while (head := _head(file))[0] != wanted:
        file.seek(head[1], io.SEEK_CUR)
    return head[1]


def _head(file: BinaryIO) -> tuple[bytes, int]:
    """Read an element's kind and length. The leading zeros of each say how many bytes follow."""

    def number() -> bytes:
        first = file.read(1)
        return first + file.read(8 - first[0].bit_length())

    kind, length = number(), number()
    return kind, int.from_bytes(length) & (1 << 7 * len(length)) - 1
