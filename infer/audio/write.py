"""Write audio of any length to a file, turned down as a whole if it would otherwise clip."""

import base64
import io
import struct
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np
import soundfile
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from infer.audio.channels import layout_for
from infer.audio.formats import OUTPUT_FORMATS, OutputFormat
from infer.audio.read import Origin, Picture
from infer.audio.sources import Mark
from infer.audio.waveform import Audio
from runtime.files.lazy_array import peak_of, spans
from runtime.files.storage import atomic_path
from runtime.messages import UNREPORTED, Reporter

_PEAK_LIMIT = 0.99
_BLOCK, _FRONT_COVER = 1 << 16, 3
# A little more than was measured, since the next encoding will overshoot in other places.
_LOSSY_MARGIN = 0.97
# The encoders refuse more bits than this for each sample.
_MAX_BITS_PER_SAMPLE = 4
# A plain WAV ends at 4 GB. PyAV lets FFmpeg's own writer of M4A take no cover.
_WRITER_OPTIONS = {"wav": {"rf64": "auto"}, "mp4": {"brand": "M4A "}}
# FFmpeg would misread the length of a short sound on a single page.
_WRITER_OPTIONS["ogg"] = {"page_duration": "100000"}

# This is Vorbis's quality 7.
_VORBIS_COMPRESSION = 0.3
# Vorbis has the centre second, and the subwoofer last.
_VORBIS_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}


def write_audio(path: Path, audio: Audio) -> None:
    """Write finite mono or [time, channels] audio in the format that the extension names."""
    with atomic_path(path) as temporary:
        encode_audio(temporary, audio, OUTPUT_FORMATS[path.suffix[1:]])


def write_sample(path: Path, sound: Audio) -> None:
    """Write mono sound at the usual level, for the user to listen to."""
    levelled = sound.scaled(sound.for_analysis()[1])
    write_audio(path, levelled.scaled(safe_gain(levelled)))


def encode_audio(
    file: Path,
    audio: Audio,
    kind: OutputFormat,
    mark: Mark | None = None,
    reporter: Reporter = UNREPORTED,
    like: Origin | None = None,
) -> None:
    """Fill a file that is not in its place yet.

    `like` gives the depth, the channels' layout, the tags and the cover, and lets samples reach
    full scale as a source's may.
    """
    tags = mark.added_to(like.tags if like else {}) if mark else {}
    gain, finishing = safe_gain(audio, 1 if like else _PEAK_LIMIT), reporter.part(1, 1)
    if like and like.depth.startswith("f") and kind.container == "wav":
        gain = 1  # Floats do not clip.
    encode = partial(_encode, file, kind=kind, like=like or Origin())
    encode(audio.scaled(gain), tags, reporter)
    # A lossy codec moves the peaks, so what counts is what a player gets back.
    while kind.rates and (peak := _decoded_peak(file)) > _PEAK_LIMIT:
        gain *= _LOSSY_MARGIN * _PEAK_LIMIT / peak
        encode(audio.scaled(gain), tags, finishing)
    if mark:  # Tags come before the sound, so the file is encoded once more.
        encode(audio.scaled(gain), mark.with_checksum(tags, kind.checksum_tag, file), finishing)


def safe_gain(audio: Audio, most: float = _PEAK_LIMIT) -> float:
    """Return the gain, at most 1, at which the audio does not clip."""
    return most / max(most, peak_of(audio.samples))


def pcm_codec(depth: str) -> str:
    return "pcm_u8" if depth == "u8" else f"pcm_{depth}le"


def packets_of(
    audio: Audio, stream: av.AudioStream, reporter: Reporter, first_sample: int = 0
) -> Iterator[av.Packet]:
    rate = audio.sample_rate
    for span in reporter.over(spans(len(audio.samples), _BLOCK)):
        interleaved = np.ascontiguousarray(audio.samples[span], np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=stream.layout.name)
        frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
        frame.pts = first_sample + span.start
        yield from stream.encode(frame)
    yield from stream.encode(None)


def _encode(
    path: Path,
    audio: Audio,
    tags: dict[str, str],
    reporter: Reporter,
    kind: OutputFormat,
    like: Origin,
) -> None:
    options = _WRITER_OPTIONS.get(kind.container, {})
    # By path, and as "file:", FFmpeg reports a full disk as that and takes no name for an address.
    with (
        av.open(f"file:{path}", "w", kind.container, options=options) as container,
        ExitStack() as stack,
    ):
        container.metadata.update(tags)
        if kind.codec == "vorbis":
            sound = stack.enter_context(_vorbis_packets(container, audio, path.parent, reporter))
        else:
            sound = packets_of(audio, _add_sound(container, audio, kind, like), reporter)
        if like.picture and kind.container != "wav":
            _add_cover(container, like.picture)
        for packet in sound:
            container.mux(packet)
        container.start_encoding()  # Without any sound, nothing has written the header yet.


def _add_sound(
    container: OutputContainer, audio: Audio, kind: OutputFormat, like: Origin
) -> av.AudioStream:
    codec = pcm_codec(like.depth) if kind.container == "wav" else kind.codec
    # Opus and AAC take few layouts, so they get the usual one.
    layout = layout_for(audio, None if kind.rates else like.layout)
    stream = container.add_stream(codec, rate=audio.sample_rate, layout=layout)
    assert isinstance(stream, av.AudioStream)
    if codec == "flac" and like.depth not in ("u8", "s16"):
        stream.format = "s32"  # It stores 24 bits of them.
    if kind.rates:
        most = _MAX_BITS_PER_SAMPLE * audio.sample_rate
        stream.bit_rate = audio.channels * min(kind.bits_per_channel, most)
    return stream


def _add_cover(container: OutputContainer, picture: Picture) -> None:
    if container.format.name in ("ogg", "opus"):  # These hold FLAC's block for it, as a tag.
        kind = b"image/png" if picture.codec == "png" else b"image/jpeg"
        sizes = struct.pack(">6I", 0, picture.width, picture.height, 0, 0, len(picture.content))
        block = struct.pack(">2I", _FRONT_COVER, len(kind)) + kind + sizes + picture.content
        container.metadata["METADATA_BLOCK_PICTURE"] = base64.b64encode(block).decode()
        return
    stream = container.add_mux_stream(picture.codec, width=picture.width, height=picture.height)
    stream.disposition, stream.metadata["comment"] = Disposition.attached_pic, "Cover (front)"
    packet = av.Packet(picture.content)
    packet.stream, packet.pts, packet.time_base = stream, 0, Fraction(1)
    container.mux(packet)


def _decoded_peak(path: Path) -> float:
    with path.open("rb") as file, av.open(file, "r") as container:
        frames = container.decode(audio=0)
        return max((float(np.abs(frame.to_ndarray()).max()) for frame in frames), default=0.0)


@contextmanager
def _vorbis_packets(
    container: OutputContainer, audio: Audio, scratch: Path, reporter: Reporter
) -> Iterator[Iterator[av.Packet]]:
    """Add a track and yield its packets. libsndfile encodes them, since PyAV has no usable way."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        file.writelines(_vorbis_bytes(audio, reporter))
        file.seek(0)
        with av.open(file, "r", "ogg") as plain:
            track = container.add_stream_from_template(plain.streams.audio[0], opaque=True)
            yield _on_track(plain, track, len(audio.samples))


def _vorbis_bytes(audio: Audio, reporter: Reporter) -> Iterator[bytes]:
    """Yield the bytes for us to write, since libsndfile does not say that a disk is full."""
    held, order = io.BytesIO(), _VORBIS_ORDERS.get(audio.channels)
    kind = {"subtype": "VORBIS", "format": "OGG", "compression_level": _VORBIS_COMPRESSION}
    with soundfile.SoundFile(held, "w", audio.sample_rate, audio.channels, **kind) as sound:
        for span in reporter.over(spans(len(audio.samples), _BLOCK)):
            sound.write(audio.samples[span][:, order] if order else audio.samples[span])
            yield held.getvalue()
            held.truncate(held.seek(0))
    yield held.getvalue()


def _on_track(plain: InputContainer, track: Stream, length: int) -> Iterator[av.Packet]:
    """FFmpeg takes the packets of a sound that fits one page for late, and its end for longer."""
    late = None
    for packet, following in pairwise(chain((p for p in plain.demux() if p.size), [None])):
        assert packet is not None
        start, duration = packet.pts or 0, packet.duration or 0
        if late is None:  # The first packet only primes the decoder, and lies before the start.
            late = 0 if start < 0 else duration
        packet.stream, packet.pts, packet.dts = track, start - late, start - late
        if following is None:
            packet.duration = length - packet.pts
        yield packet
