"""Read any common audio or video file as mono audio, by its content and not its name."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soundfile
import soxr

from infer.audio import Audio
from infer.errors import Notify, UnusableAudio
from infer.rates import Samples

_EXPORT_AGAIN = "Export it again as WAV, FLAC or MP3"
# A playlist names other files and addresses; the decoder must open none of them.
_NO_OTHER_SOURCES = {"protocol_whitelist": "none"}
# A channel this far below the loudest in power is unplugged, or carries only room tone.
_DEAD_CHANNEL_RATIO = 0.01


def decode(path: Path, notify: Notify) -> Audio:
    """Raise `UnusableAudio` if nothing can be recovered; tell `notify` of any repair."""
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise UnusableAudio(path.name, "is empty", "Copy or record it again")
            channels, sample_rate = _read_channels(file, path.name, notify)
    except OSError as error:
        raise unreadable(path, error) from error
    if channels.size == 0:
        raise UnusableAudio(path.name, "holds no audio samples", _EXPORT_AGAIN)
    if not np.isfinite(channels).all():
        notify(f"“{path.name}” has samples that are not numbers; they were replaced by silence.")
        channels = np.nan_to_num(channels, nan=0, posinf=0, neginf=0)
    return Audio(_downmix(channels), sample_rate)


def unreadable(path: Path, error: OSError) -> UnusableAudio:
    problem = f"cannot be read ({error.strerror})"
    return UnusableAudio(path.name, problem, "Check that you can open it")


def _read_channels(file: BinaryIO, name: str, notify: Notify) -> tuple[Samples, int]:
    """Samples as [channels, time], and their rate."""
    file.seek(0)
    # PyAV rejects some big-endian WAV and reads the rest as noise.
    if file.read(4) != b"RIFX":
        file.seek(0)
        with suppress(av.FFmpegError, ValueError, OSError):
            return _read_with_av(file, name, notify)
    try:
        file.seek(0)
        samples, sample_rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise UnusableAudio(name, "is not audio, or is damaged", _EXPORT_AGAIN) from error
    return samples.T, sample_rate


class _Nameless:
    """A file without its name, so that a wrong extension cannot mislead the decoder."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def _read_with_av(file: BinaryIO, name: str, notify: Notify) -> tuple[Samples, int]:
    with av.open(
        _Nameless(file), "r", container_options=_NO_OTHER_SOURCES, metadata_errors="ignore"
    ) as container:
        if not container.streams.audio:
            raise UnusableAudio(name, "has no sound track", "Choose a file that has sound")
        damage: list[av.FFmpegError] = []
        runs = list(_uniform_runs(_intact_frames(container, damage)))
    if not runs:
        raise ValueError("no frame could be decoded")
    if damage:
        notify(f"“{name}” is partly damaged; the parts that could be read were used.")
    if len(runs) == 1:
        return runs[0]
    # Files glued end to end can change rate or channels part-way.
    top_rate = max(rate for _, rate in runs)
    joined = np.concatenate([soxr.resample(_downmix(run), rate, top_rate) for run, rate in runs])
    return joined[None], top_rate


def _intact_frames(
    container: av.container.InputContainer, damage: list[av.FFmpegError]
) -> Iterator[av.AudioFrame]:
    try:
        for packet in container.demux(container.streams.audio[0]):
            try:
                yield from (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
            except av.FFmpegError as error:
                damage.append(error)
    except av.FFmpegError as error:
        damage.append(error)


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
