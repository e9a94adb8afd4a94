"""Read any common audio or video file as mono audio, by its content and not its name."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soundfile
import soxr

from infer.audio import Audio
from infer.errors import Flaw, Notify, UnusableAudio
from infer.rates import Samples
from infer.truncation import is_cut_short, lacks_its_index

_EXPORT_AGAIN = "Export it again as WAV, FLAC or MP3"
_COPY_AGAIN = "Copy it again from the original"
_APPLE_DOUBLE = b"\x00\x05\x16\x07"
_AMR_PACKETS_PER_SECOND = 50
# A playlist names other files and addresses; the decoder must open none of them.
_NO_OTHER_SOURCES = {"protocol_whitelist": "none"}
# A channel this far below the loudest in power is unplugged, or carries only room tone.
_DEAD_CHANNEL_RATIO = 0.01


@dataclass(frozen=True)
class Decoded:
    audio: Audio
    channels: int
    # What was repaired or lost on the way.
    flaws: list[Flaw]


@dataclass(frozen=True)
class _Stream:
    samples: Samples  # [channels, time]
    sample_rate: int
    stated_seconds: float | None = None
    damaged: bool = False


def decode(path: Path, notify: Notify) -> Audio:
    """Raise `UnusableAudio` if nothing can be recovered; tell `notify` of any repair."""
    decoded = read_recording(path)
    for flaw in decoded.flaws:
        notify(str(flaw))
    return decoded.audio


def read_recording(path: Path) -> Decoded:
    name, flaws = path.name, []
    try:
        with path.open("rb") as file:
            stream = _read_stream(file, name)
            seconds = stream.samples.shape[1] / stream.sample_rate
            cut_short = is_cut_short(file, stream.stated_seconds, seconds)
    except OSError as error:
        raise unreadable(path, error) from error
    if (channels := stream.samples).size == 0:
        raise UnusableAudio(name, "no-samples", "holds no audio samples", _EXPORT_AGAIN)
    if cut_short:
        problem = f"is cut short; its first {seconds:.1f} seconds are used"
        flaws.append(Flaw(name, "truncated", problem, _COPY_AGAIN))
    elif stream.damaged:
        problem = "is partly damaged; the parts that could be read are used"
        flaws.append(Flaw(name, "damaged", problem, _COPY_AGAIN))
    if not np.isfinite(channels).all():
        problem = "has samples that are not numbers; they are replaced by silence"
        flaws.append(Flaw(name, "non-finite-samples", problem, _EXPORT_AGAIN))
        channels = np.nan_to_num(channels, nan=0, posinf=0, neginf=0)
    return Decoded(Audio(_downmix(channels), stream.sample_rate), len(channels), flaws)


def unreadable(path: Path, error: OSError) -> UnusableAudio:
    problem = f"cannot be read ({error.strerror})"
    return UnusableAudio(path.name, "unreadable", problem, "Check that you can open it")


def _read_stream(file: BinaryIO, name: str) -> _Stream:
    if not (mark := file.read(4)):
        raise UnusableAudio(name, "empty-file", "is empty", "Copy or record it again")
    if mark == _APPLE_DOUBLE:
        problem = "is not a recording, but a note that macOS keeps beside one"
        raise UnusableAudio(name, "macos-sidecar", problem, "You can ignore it")
    # PyAV rejects some big-endian WAV and reads the rest as noise.
    if mark != b"RIFX":
        file.seek(0)
        with suppress(av.FFmpegError, ValueError, OSError):
            return _read_with_av(file, name)
    try:
        file.seek(0)
        samples, sample_rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        if lacks_its_index(file):
            problem = "is cut short, and the part that says how to play it is missing"
            raise UnusableAudio(name, "truncated", problem, _COPY_AGAIN) from error
        problem = "is not audio, or is damaged"
        raise UnusableAudio(name, "not-audio", problem, _EXPORT_AGAIN) from error
    return _Stream(samples.T, sample_rate)


class _Nameless:
    """A file without its name, so that a wrong extension cannot mislead the decoder."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def _read_with_av(file: BinaryIO, name: str) -> _Stream:
    with av.open(
        _Nameless(file), "r", container_options=_NO_OTHER_SOURCES, metadata_errors="ignore"
    ) as container:
        if not container.streams.audio:
            cure = "Choose a file that has sound"
            raise UnusableAudio(name, "no-audio-track", "has no sound track", cure)
        track, damage = container.streams.audio[0], list[av.FFmpegError]()
        stated = (
            float(track.duration * track.time_base) if track.duration and track.time_base else None
        )
        runs = list(_uniform_runs(_intact_frames(container, damage)))
    if not runs:
        raise ValueError("no frame could be decoded")
    if len(runs) == 1:
        return _Stream(*runs[0], stated, bool(damage))
    # Files glued end to end can change rate or channels part-way.
    top_rate = max(rate for _, rate in runs)
    joined = np.concatenate([soxr.resample(_downmix(run), rate, top_rate) for run, rate in runs])
    return _Stream(joined[None], top_rate, stated, bool(damage))


def _intact_frames(
    container: av.container.InputContainer, damage: list[av.FFmpegError]
) -> Iterator[av.AudioFrame]:
    track = container.streams.audio[0]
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


def _uniform_runs(frames: Iterator[av.AudioFrame]) -> Iterator[tuple[Samples, int]]:
    for (sample_rate, _), run in groupby(frames, lambda f: (f.sample_rate, f.layout.nb_channels)):
        yield np.concatenate([_as_float(frame) for frame in run], axis=1), sample_rate


def _as_float(frame: av.AudioFrame) -> Samples:
    raw = frame.to_ndarray()
    if not frame.format.is_planar:
        raw = raw.reshape(-1, frame.layout.nb_channels).T
    samples = raw.astype(np.float32)
    if raw.dtype.kind == "f":
        return samples
    full_scale = 2.0 ** (8 * raw.dtype.itemsize - 1)
    return samples / full_scale - (raw.dtype.kind == "u")


def _downmix(channels: Samples) -> Samples:
    """Average the live channels, flipping any that would cancel the loudest."""
    if len(channels) == 1:
        return channels[0]
    centred = channels - channels.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    power = products.diagonal()
    live = power >= power.max() * _DEAD_CHANNEL_RATIO
    weights = np.where(products[power.argmax()] < 0, -1, 1) * live / live.sum()
    return weights.astype(np.float32) @ channels
