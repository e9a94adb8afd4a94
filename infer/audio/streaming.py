"""Encode sound while it is still being made."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from infer.audio.grid import Samples
from infer.audio.sources import CONVERTED_TAG


class StreamFormat(NamedTuple):
    container: str
    codec: str
    media_type: str


STREAM_FORMATS = {
    "mp3": StreamFormat("mp3", "libmp3lame", "audio/mpeg"),
    "opus": StreamFormat("ogg", "libopus", "audio/ogg"),
    "aac": StreamFormat("adts", "aac", "audio/aac"),
    "flac": StreamFormat("flac", "flac", "audio/flac"),
    "wav": StreamFormat("wav", "pcm_s16le", "audio/wav"),
    "pcm": StreamFormat("s16le", "pcm_s16le", "audio/pcm"),
}
_BIT_RATE = 96_000
# Nothing is held back for a fuller page or buffer.
_AT_ONCE = {"flush_packets": "1", "page_duration": "100000"}


class _Sink(list[bytes]):
    def write(self, data: bytes) -> None:
        self.append(bytes(data))

    def taken(self) -> bytes:
        data, self[:] = b"".join(self), []
        return data


def encoded(pieces: Iterable[Samples], rate: int, kind: StreamFormat) -> Iterator[bytes]:
    """Yield the bytes of one mono file, after each piece. Its header cannot state its length."""
    import av  # Late: the page starts without the audio packages.

    sink, done = _Sink(), 0
    # Simple programs take a WAV's header for 44 bytes, so it gets no tags.
    is_bare = kind.container == "wav"
    options = _AT_ONCE | ({"fflags": "+bitexact"} if is_bare else {})
    with av.open(sink, "w", kind.container, container_options=options) as container:
        container.metadata.update({} if is_bare else {"comment": CONVERTED_TAG})
        stream = container.add_stream(kind.codec, rate=rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = _BIT_RATE
        for piece in pieces:
            samples = np.ascontiguousarray(piece, np.float32)[None]
            frame = av.AudioFrame.from_ndarray(samples, format="flt", layout="mono")
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), done
            done += len(piece)
            container.mux(stream.encode(frame))
            yield sink.taken()
        container.mux(stream.encode(None))
    yield sink.taken()
