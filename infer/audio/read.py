"""Read any common audio or video file, by its content and not its name."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soundfile
from av.container import InputContainer
from av.stream import Disposition

from infer.audio.channels import downmix
from infer.audio.container import (
    Piece,
    check_decoded_size,
    check_length,
    check_rate,
    check_stated_size,
    choose_track,
    has_picture,
    is_cut_short,
    lacks_its_index,
    no_such_track,
    on_time,
    open_container,
    origin_seconds,
    track_seconds,
)
from infer.audio.grid import Samples
from infer.audio.waveform import Audio
from runtime.files.lazy_array import concatenate, joined, map_blocks
from runtime.messages import UNREPORTED, Flaw, Message, Notify, Reporter, UnusableAudio

_EXPORT_AGAIN = Message("Export it again as WAV, FLAC or MP3")
_COPY_AGAIN = Message("Copy it again from the original")
_APPLE_DOUBLE = b"\x00\x05\x16\x07"
_AMR_PACKETS_PER_SECOND = 50
_SOUNDFILE_BLOCK = 1 << 16
_SOUNDFILE_DEPTHS = {"PCM_U8": "u8", "PCM_24": "s24", "PCM_32": "s32", "FLOAT": "f32"}


@dataclass(frozen=True, kw_only=True)
class Picture:
    """This is an album's cover, as it is stored."""

    codec: str
    width: int
    height: int
    content: bytes


@dataclass(frozen=True, kw_only=True)
class Origin:
    """This says where in its file a sound lay, and how it was stored."""

    track: int = 1
    tracks: int = 1
    # FFmpeg's name for samples of this depth, without the byte order.
    depth: str = "s16"
    layout: str | None = None
    is_video: bool = False
    decoder: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    picture: Picture | None = None


@dataclass(frozen=True)
class Decoded:
    name: str
    audio: Audio
    # The same sound as [time, channels].
    unmixed: Audio
    # What was repaired or lost on the way.
    flaws: list[Flaw]
    origin: Origin
    dropped_channels: list[int]


@dataclass
class _Decoding:
    """This collects what is learnt about a file while its samples are decoded."""

    file: BinaryIO
    name: str
    reporter: Reporter
    track: int | None
    keeps_time: bool
    origin: Origin = field(default_factory=Origin)
    seconds: float = 0.0
    decoded_bytes: int = 0
    stated_seconds: float | None = None
    all_finite: bool = True
    damage: list[av.FFmpegError] = field(default_factory=list)

    def gather(self, pieces: Iterator[Samples], sample_rate: int) -> Audio:
        size = os.fstat(self.file.fileno()).st_size
        check_rate(self.name, sample_rate)

        def check_pieces() -> Iterator[Samples]:
            for piece in pieces:
                self.decoded_bytes += piece.nbytes
                check_decoded_size(self.name, self.decoded_bytes, size)
                second, self.seconds = int(self.seconds), self.seconds + len(piece) / sample_rate
                if int(self.seconds) > second:
                    check_length(self.name, self.seconds)  # Its header may have said less.
                    self.reporter.tick(self.file.tell() / size)
                if not np.isfinite(piece).all():
                    self.all_finite, piece = False, _finite(piece)
                yield piece

        return Audio(concatenate(check_pieces()), sample_rate)


def decode(path: Path, notify: Notify, reporter: Reporter = UNREPORTED) -> Audio:
    """Read a file as mono and tell `notify` of any repair, or raise `UnusableAudio`."""
    decoded = read_recording(path, reporter)
    for flaw in decoded.flaws:
        notify(str(flaw))
    return decoded.audio


def read_recording(
    path: Path, reporter: Reporter = UNREPORTED, track: int | None = None, keep_time: bool = False
) -> Decoded:
    """Read the default sound track, or that one. `keep_time` fills its gaps with silence."""
    name, flaws = path.name, []
    check_stated_size(path, track)
    try:
        file = path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from error
    with file:
        audio, decoding = _read(_Decoding(file, name, reporter, track, keep_time))
        cut_short = is_cut_short(file, decoding.stated_seconds, audio.seconds)
    if cut_short:
        problem = Message(
            "is cut short; its first {seconds} seconds are used", seconds=f"{audio.seconds:.1f}"
        )
        flaws.append(Flaw(name, "truncated", problem, _COPY_AGAIN))
    elif decoding.damage:
        problem = Message("is partly damaged; the parts that could be read are used")
        flaws.append(Flaw(name, "damaged", problem, _COPY_AGAIN))
    return _decoded(name, audio, flaws, decoding.origin, decoding.all_finite)


def read_array(samples: Samples, sample_rate: int, name: str) -> Decoded:
    """Check and mix [time, channels] as a file's samples are."""
    if not len(samples):
        raise _no_samples(name)
    check_length(name, len(samples) / sample_rate)
    all_finite = bool(np.isfinite(samples).all())
    audio = Audio(samples if all_finite else _finite(samples), sample_rate)
    return _decoded(name, audio, [], Origin(depth="f32"), all_finite)


def _decoded(
    name: str, audio: Audio, flaws: list[Flaw], origin: Origin, all_finite: bool
) -> Decoded:
    if not all_finite:
        problem = Message("has samples that are not numbers; they are replaced by silence")
        flaws.append(Flaw(name, "non-finite-samples", problem, _EXPORT_AGAIN))
    mono, dropped = downmix(audio)
    return Decoded(name, mono, audio, flaws, origin, dropped)


def _finite(samples: Samples) -> Samples:
    return np.nan_to_num(samples, nan=0, posinf=0, neginf=0)


def _no_samples(name: str) -> UnusableAudio:
    return UnusableAudio(name, "no-samples", Message("holds no audio samples"), _EXPORT_AGAIN)


def unreadable(path: Path, error: OSError) -> UnusableAudio:
    if path.is_symlink() and not os.path.exists(path):
        hint = "Connect the disk that it points to, or remove the link"
        return UnusableAudio(path.name, "unreadable", "is a link to a file that is gone", hint)
    problem = f"cannot be read ({error.strerror})"
    return UnusableAudio(path.name, "unreadable", problem, "Check that you can open it")


def _read(fresh: _Decoding) -> tuple[Audio, _Decoding]:
    file, name = fresh.file, fresh.name
    try:
        mark = file.read(4)
    except OSError as error:
        raise unreadable(Path(name), error) from error
    if not mark:
        raise UnusableAudio(
            name, "empty-file", Message("is empty"), Message("Copy or record it again")
        )
    if mark == _APPLE_DOUBLE:
        problem = Message("is not a recording, but a note that macOS keeps beside one")
        raise UnusableAudio(name, "macos-sidecar", problem, Message("You can ignore it"))
    # PyAV rejects some big-endian WAV and reads the rest as noise.
    if mark != b"RIFX" and (audio := _read_with_av(decoding := replace(fresh, damage=[]))):
        return audio, decoding
    try:
        return _read_with_soundfile(decoding := replace(fresh, damage=[])), decoding
    except soundfile.SoundFileError as error:
        if lacks_its_index(file):
            problem = Message("is cut short, and the part that says how to play it is missing")
            raise UnusableAudio(name, "truncated", problem, _COPY_AGAIN) from error
        problem = Message("is not audio, or is damaged")
        raise UnusableAudio(name, "not-audio", problem, _EXPORT_AGAIN) from error


def _read_with_soundfile(decoding: _Decoding) -> Audio:
    decoding.file.seek(0)
    with soundfile.SoundFile(decoding.file) as sound:
        if sound.frames == 0:
            raise _no_samples(decoding.name)
        if (decoding.track or 1) > 1:
            raise no_such_track(decoding.name, decoding.track or 1, 1)
        decoding.origin = Origin(depth=_SOUNDFILE_DEPTHS.get(sound.subtype, "s16"))
        pieces = sound.blocks(_SOUNDFILE_BLOCK, dtype="float32", always_2d=True)
        return decoding.gather(pieces, sound.samplerate)


def _read_with_av(decoding: _Decoding) -> Audio | None:
    """Decode the file with PyAV, or return None if that decodes nothing."""
    decoding.file.seek(0)
    try:
        container = open_container(decoding.file)
    except (av.FFmpegError, ValueError, OSError):
        return None
    runs, has_cover = list[Audio](), False
    with container, suppress(ValueError):
        track = choose_track(container, decoding.track, decoding.name)
        decoding.stated_seconds = track_seconds(track)
        has_cover = bool(container.streams.video) and not has_picture(container)
        decoding.origin = _origin_of(container, track)
        pieces: Iterator[Piece] = map(_as_piece, _intact_frames(container, track, decoding.damage))
        if decoding.keeps_time:
            pieces = on_time(
                pieces, origin_seconds(container) if decoding.origin.is_video else None
            )
        alike = groupby(pieces, lambda piece: (piece.sample_rate, piece.samples.shape[1]))
        runs = [decoding.gather((each.samples for each in run), rate) for (rate, _), run in alike]
    if has_cover:
        decoding.origin = replace(decoding.origin, picture=_cover_of(decoding.file))
    if len(runs) < 2:
        return runs[0] if runs else None
    # Files glued end to end can change rate or channels part-way.
    top_rate = max(run.sample_rate for run in runs)
    mono = joined([downmix(run)[0].resampled(top_rate).samples for run in runs])
    return Audio(map_blocks(mono, lambda block, _: block[:, None]), top_rate)


def _origin_of(container: InputContainer, track: av.AudioStream) -> Origin:
    tracks, codec = list(container.streams.audio), track.codec_context
    if codec is None:
        raise ValueError("FFmpeg has no decoder for this track")
    if stated := re.match(r"pcm_(u8|s24|s32|f32|f64)", codec.name):
        depth = stated[1]
    else:  # Lossless codecs decode 24 bits into 32. Lossy ones have no depth.
        depth = "s24" if codec.format and codec.format.name.startswith("s32") else "s16"
    return Origin(
        track=tracks.index(track) + 1,
        tracks=len(tracks),
        depth=depth,
        layout=codec.layout.name,
        is_video=has_picture(container),
        decoder=codec.name,
        # Ogg keeps its tags with the track.
        tags=(track.metadata if container.format.name == "ogg" else {}) | container.metadata,
    )


def _cover_of(file: BinaryIO) -> Picture | None:
    file.seek(0)
    with suppress(av.FFmpegError, StopIteration), open_container(file) as container:
        stream = next(
            s for s in container.streams.video if s.disposition & Disposition.attached_pic
        )
        if stream.codec_context.name in ("mjpeg", "png") and stream.width:
            content, codec = bytes(next(container.demux(stream))), stream.codec_context.name
            return Picture(codec=codec, width=stream.width, height=stream.height, content=content)
    return None


def _intact_frames(
    container: InputContainer, track: av.AudioStream, damage: list[av.FFmpegError]
) -> Iterator[av.AudioFrame]:
    try:
        for packet in container.demux(track):
            try:
                yield from (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
            except av.FFmpegError as error:
                # AMR marks a pause with packets that the decoder does not know.
                if track.codec_context.name.startswith("amr"):
                    yield _pause(track.codec_context.sample_rate)
                else:
                    damage.append(error)
    except av.FFmpegError as error:
        damage.append(error)


def _pause(sample_rate: int) -> av.AudioFrame:
    silence = np.zeros((1, sample_rate // _AMR_PACKETS_PER_SECOND), np.float32)
    frame = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
    frame.sample_rate = sample_rate
    return frame


def _as_piece(frame: av.AudioFrame) -> Piece:
    raw = frame.to_ndarray()
    raw = raw.T if frame.format.is_planar else raw.reshape(-1, frame.layout.nb_channels)
    samples = raw.astype(np.float32)
    if raw.dtype.kind != "f":
        samples = samples / 2.0 ** (8 * raw.dtype.itemsize - 1) - (raw.dtype.kind == "u")
    return Piece(samples, frame.sample_rate, frame.time)
