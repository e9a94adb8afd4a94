"""Put a dry voice into a room, by convolving it with decaying noise."""

from collections.abc import Iterator

import numpy as np
from scipy import fft, signal

from infer.audio.chunks import plan_chunks
from infer.audio.rates import Samples
from infer.audio.waveform import Audio
from runtime.files.rows import collect

# The time in which each band dies away by 60 dB. The air takes the treble first.
_DECAY_SECONDS = {300: 1.7, 1500: 1.6, 4000: 1.1, 9000: 0.5}
# A gap before the room answers, and no bass in it, keep the words clear.
_DELAY_SECONDS, _LOW_CUT_HZ = 0.025, 150
_CHUNK_SECONDS = 20


def add_reverb(voice: Audio, amount: float) -> Audio:
    """Return stereo for [time, 2]. At an amount of 1, the room is about as loud as the voice."""
    if not amount:
        return voice
    response = amount * _response(voice.sample_rate)

    def pieces() -> Iterator[Samples]:
        for chunk in plan_chunks(
            len(voice.samples), _CHUNK_SECONDS * voice.sample_rate, len(response)
        ):
            dry = voice.samples[chunk.context_start : chunk.stop]
            wet = signal.fftconvolve(dry.mean(axis=1, keepdims=True), response, axes=0)
            yield (dry + wet[: len(dry)])[chunk.kept]

    return Audio(collect(pieces()), voice.sample_rate)


def _response(rate: int) -> Samples:
    times = np.arange(round(max(_DECAY_SECONDS.values()) * rate))[:, None] / rate
    noise = fft.rfft(np.random.default_rng(0).standard_normal((len(times), 2)), axis=0)
    hz, response = fft.rfftfreq(len(times), 1 / rate), np.zeros((len(times), 2))
    for share, seconds in zip(np.eye(len(_DECAY_SECONDS)), _DECAY_SECONDS.values(), strict=True):
        band = np.interp(hz, list(_DECAY_SECONDS), share) * (hz > _LOW_CUT_HZ)
        response += fft.irfft(noise * band[:, None], len(times), axis=0) * 1e-3 ** (times / seconds)
    response *= ((times - _DELAY_SECONDS) / _DELAY_SECONDS).clip(0, 1)
    in_speech = (hz > _LOW_CUT_HZ) & (hz < 2000)
    gain = np.sqrt(np.square(np.abs(fft.rfft(response, axis=0)[in_speech])).mean())
    return (response / gain).astype(np.float32)
