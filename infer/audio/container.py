"""Learn from a file's container how long it is, which track plays, and when each piece does."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from infer.audio.grid import SOURCE_RATES, Samples
from runtime.environment import current_limits
from runtime.messages import Message, UnusableAudio

HOUR_SECONDS = 3600
MAX_FILE_SECONDS = 6 * HOUR_SECONDS
# Decoded audio takes four bytes a sample. Sound expands a few hundred times at most, even from a
# lossy codec. Only digital silence goes further, and a small file of it could fill a disk.
MAX_DECODED_BYTES, MAX_EXPANSION, _HARMLESS_BYTES = 20 * 10**9, 2000, 250 * 10**6
# A playlist names other files and addresses; the decoder must open none of them.
_NO_OTHER_SOURCES = {"protocol_whitelist": "none"}
# These formats' length can be a guess from the first frames' bit rate, and many times too high.
_GUESSED_FORMATS = ("mp3", "aac")
# A recorder that cannot go back to its header leaves the length at one of these.
_UNSET_SIZES = range(0x7FFF0000, 0x100000000)
_MAX_MISSING_SECONDS, _MAX_MISSING_SHARE = 0.25, 0.02

# Timestamps are rounded, and some codecs' wobble, so a jump counts only if it lasts.
_TOLERANCE_SECONDS, _LOOK_AHEAD = 0.005, 16
# A clock that jumps further than this was reset, as where two recordings were glued together.
_MAX_GAP_SECONDS, _MAX_OVERLAP_SECONDS = 3600.0, 0.5
# What opening a file that is not audio can raise.
NOT_AUDIO = (av.FFmpegError, ValueError, OSError)


def open_container(file: BinaryIO, **options: str) -> av.container.InputContainer:
    # Without the file's name, a wrong extension cannot mislead the decoder.
    nameless = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)
    options |= _NO_OTHER_SOURCES
    return av.open(nameless, "r", container_options=options, metadata_errors="ignore")


@contextmanager
def opened(path: Path, **options: str) -> Iterator[InputContainer]:
    with path.open("rb") as file, open_container(file, **options) as container:
        yield container


def track_seconds(track: av.AudioStream) -> float | None:
    return float(track.duration * track.time_base) if track.duration and track.time_base else None


def stated_seconds(path: Path, number: int | None = None) -> float:
    """Return the length that the file states, or 0 if it states none or is not audio."""
    with suppress(*NOT_AUDIO, UnusableAudio), opened(path) as container:
        return _seconds_of(container, choose_track(container, number))
    return 0.0


def _seconds_of(container: InputContainer, track: av.AudioStream) -> float:
    seconds = track_seconds(track) or (container.duration or 0) / av.time_base
    if seconds <= (most := max_file_seconds()) or container.format.name not in _GUESSED_FORMATS:
        return seconds
    counted = 0.0
    for packet in container.demux(track):
        counted += float((packet.duration or 0) * (track.time_base or 0))
        if counted > most:
            break
    return counted


def max_file_seconds() -> float:
    return min(MAX_FILE_SECONDS, current_limits().audio_seconds)


def in_words(seconds: float) -> str:
    if seconds >= HOUR_SECONDS:
        return f"{round(seconds / HOUR_SECONDS, 1):g} hours"
    return f"{round(seconds / 60, 1):g} minutes"


def check_length(name: str, seconds: float) -> None:
    if seconds > (most := max_file_seconds()):
        problem = f"is longer than {in_words(most)}, the most for a file"
        raise UnusableAudio(name, "too-long", problem, "Cut it into shorter files")


def check_stated_size(path: Path, number: int | None = None) -> None:
    """Refuse a file whose headers state more than the limits, before any of it is decoded."""
    with suppress(*NOT_AUDIO, AttributeError), opened(path) as container:
        track = choose_track(container, number, path.name)
        check_length(path.name, seconds := _seconds_of(container, track))
        codec = track.codec_context
        decoded_bytes = 4 * seconds * codec.sample_rate * codec.layout.nb_channels
        check_decoded_size(path.name, decoded_bytes, path.stat().st_size)


def check_decoded_size(name: str, decoded_bytes: float, file_bytes: int) -> None:
    most = min(MAX_DECODED_BYTES, max(_HARMLESS_BYTES, MAX_EXPANSION * file_bytes))
    if decoded_bytes > most:
        problem = f"would decode to more than {most / 1e9:.2g} GB, the most for a file of its size"
        hint = "Cut out its long silences, or export it in mono or stereo at 48 kHz"
        raise UnusableAudio(name, "too-large", problem, hint)


def check_rate(name: str, sample_rate: int) -> None:
    if not SOURCE_RATES[0] <= sample_rate <= SOURCE_RATES[1]:
        problem = "states a sample rate of {} Hz, outside {} to {}".format(
            sample_rate, *SOURCE_RATES
        )
        raise UnusableAudio(name, "not-audio", problem, "Export it again at 48 kHz")


def lacks_its_index(file: BinaryIO) -> bool:
    """Tell whether a file that will not open is an MP4, which is lost without its final index."""
    file.seek(4)
    return file.read(4) == b"ftyp"


def is_cut_short(file: BinaryIO, stated_seconds: float | None, decoded_seconds: float) -> bool:
    file.seek(0)
    head = file.read(12)
    if head.startswith((b"RIFF", b"RIFX", b"FORM")):
        stated = int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
        missing = stated + 8 - file.seek(0, os.SEEK_END)
        return stated not in _UNSET_SIZES and missing > 0.001 * stated + 64
    if stated_seconds is None or not _states_its_length(file, head):
        return False
    allowed = max(_MAX_MISSING_SECONDS, _MAX_MISSING_SHARE * stated_seconds)
    return stated_seconds - decoded_seconds > allowed


def _states_its_length(file: BinaryIO, head: bytes) -> bool:
    """Tell whether the header holds a length. If not, the decoder guesses from the bit rate."""
    if head.startswith((b"fLaC", b"RF64", b"\x1a\x45\xdf\xa3")) or head[4:8] == b"ftyp":
        return True
    tag_size = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
    file.seek(tag_size if head.startswith(b"ID3") else 0)
    first_frame = file.read(200)
    return any(mark in first_frame for mark in (b"Xing", b"Info", b"VBRI"))


@dataclass(frozen=True)
class Piece:
    samples: Samples  # [time, channels]
    sample_rate: int
    seconds: float | None


def choose_track(container: InputContainer, number: int | None, name: str = "") -> av.AudioStream:
    """Return the sound track of that number, from 1, or else the one that a player would play."""
    if not (tracks := container.streams.audio):
        hint = Message("Choose a file that has sound")
        raise UnusableAudio(name, "no-audio-track", Message("has no sound track"), hint)
    if number is None:
        return next((t for t in tracks if t.disposition & Disposition.default), tracks[0])
    if number > len(tracks):
        raise no_such_track(name, number, len(tracks))
    return tracks[number - 1]


def no_such_track(name: str, number: int, count: int) -> UnusableAudio:
    hint = f"Choose a track from 1 to {count}" if count > 1 else "It has only one, so choose none"
    return UnusableAudio(name, "no-audio-track", f"has no sound track {number}", hint)


def has_picture(container: InputContainer) -> bool:
    """Tell whether the file is a video. An album's cover does not make it one."""
    return any(not each.disposition & Disposition.attached_pic for each in container.streams.video)


def origin_seconds(container: InputContainer) -> float:
    """Return the time on the file's own clock at which it begins to play."""
    starts = [
        float(stream.start_time * stream.time_base)
        for stream in (*container.streams.video, *container.streams.audio)
        if stream.start_time is not None and stream.time_base
        if not stream.disposition & Disposition.attached_pic
    ]
    return max(0.0, min(starts, default=0.0))


def on_time(pieces: Iterator[Piece], origin: float | None) -> Iterator[Piece]:
    """Fill the gaps between pieces with silence.

    With an origin, the first piece is placed too, and what overlaps is cut, as a video needs.
    """
    ahead, clock = deque(islice(pieces, _LOOK_AHEAD)), origin
    for following in chain(pieces, [None] * len(ahead)):
        piece, rate = ahead[0], ahead[0].sample_rate
        if clock is None:
            clock = piece.seconds or 0.0
        late = _lateness(ahead, clock)
        ahead.popleft()
        ahead.extend(filter(None, [following]))
        if not (-_MAX_OVERLAP_SECONDS if origin is not None else 0) <= late <= _MAX_GAP_SECONDS:
            clock, late = clock + late, 0
        gap = round(late * rate)
        for done in range(0, gap, rate):
            yield Piece(np.zeros((min(rate, gap - done), piece.samples.shape[1]), "f"), rate, None)
        kept = piece.samples[max(0, -gap) :]
        clock += (max(0, gap) + len(kept)) / rate
        yield Piece(kept, rate, None)


def _lateness(ahead: deque[Piece], clock: float) -> float:
    """Return how far all of these pieces lie after the clock, or before it."""
    offsets = []
    for piece in ahead:
        if piece.seconds is not None:
            offsets.append(piece.seconds - clock)
            if abs(offsets[-1]) <= _TOLERANCE_SECONDS:
                return 0.0
        clock += len(piece.samples) / piece.sample_rate
    if not offsets or ahead[0].seconds is None or min(offsets) < 0 < max(offsets):
        return 0.0
    return min(offsets, key=abs)
