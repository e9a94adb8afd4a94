"""Encode Ogg Vorbis with libsndfile, because PyAV comes without a usable encoder for it."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path

import av
import soundfile
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from infer.audio.waveform import Audio
from runtime.files.rows import spans
from runtime.progress import Meter

_BLOCK = 1 << 16
# This is Vorbis's quality 7.
_COMPRESSION = 0.3
# Vorbis has the centre second, and the subwoofer last.
_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}


@contextmanager
def vorbis_packets(
    container: OutputContainer, audio: Audio, scratch: Path, meter: Meter
) -> Iterator[Iterator[av.Packet]]:
    """Add a track to the container, and yield its packets."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        file.writelines(_encoded(audio, meter))
        file.seek(0)
        with av.open(file, "r", "ogg") as plain:
            track = container.add_stream_from_template(plain.streams.audio[0], opaque=True)
            yield _moved(plain, track, len(audio.samples))


def _encoded(audio: Audio, meter: Meter) -> Iterator[bytes]:
    """Yield the bytes for us to write, since libsndfile does not say that a disk is full."""
    held, order = io.BytesIO(), _ORDERS.get(audio.channels)
    kind = {"subtype": "VORBIS", "format": "OGG", "compression_level": _COMPRESSION}
    with soundfile.SoundFile(held, "w", audio.sample_rate, audio.channels, **kind) as sound:
        for span in meter.over(spans(len(audio.samples), _BLOCK)):
            sound.write(audio.samples[span][:, order] if order else audio.samples[span])
            yield held.getvalue()
            held.truncate(held.seek(0))
    yield held.getvalue()


def _moved(plain: InputContainer, track: Stream, length: int) -> Iterator[av.Packet]:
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
