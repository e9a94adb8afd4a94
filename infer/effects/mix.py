"""Put a voice into its surroundings: a backing track, the rest of its source, or a room."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy
from scipy import fft, ndimage

from infer.audio.filters import hann
from infer.audio.grid import FRAME_RATE, Samples, plan_chunks
from infer.audio.loudness import hop_power
from infer.audio.waveform import Audio, apply_envelope
from runtime.files.lazy_array import (
    LazyArray,
    blocks,
    concatenate,
    joined,
    map_blocks,
    pad_or_trim,
    part_of,
    spans,
)

_FADE_SECONDS = 0.01

# A reverb dies away by 60 dB in its time, and each band in a share of it: the air takes the treble.
_HALL_SECONDS, _DECAY_SHARES = 1.7, {300: 1.0, 1500: 0.94, 4000: 0.65, 9000: 0.3}
# A gap before the room answers, and no bass in it, keep the words clear.
_DELAY_SECONDS, _LOW_CUT_HZ = 0.025, 150
_CHUNK_SECONDS = 20

# The room is learnt within this time of the span, from windows that are long enough to tell hum.
_REACH_SECONDS, _WINDOW_FRAMES, _MAX_WINDOWS = 30, 15, 200
# In power: a pause is this close to the quietest one, and this far below the loudest sound.
_ABOVE_QUIETEST, _BELOW_LOUDEST = 2.0, 0.06
# Digital silence, as an editor leaves it, says nothing about the room.
_BLANK_POWER = 1e-11
_DROWNING_DB = (20, 30)
_BLOCK = 1 << 18


def mix_backing(voice: Audio, backing: Audio) -> Audio:
    """Mix the two at the voice's rate. They start together, and the longer one plays out."""
    backing = backing.resampled(voice.sample_rate)
    length = max(len(voice.samples), len(backing.samples))
    sung, channels = pad_or_trim(voice.samples, length), max(voice.channels, backing.channels)

    def add_voice(block: Samples, start: int) -> Samples:
        if channels == 1:
            return np.asarray(block + sung[start : start + len(block)], np.float32)
        mixed = np.zeros((len(block), channels), np.float32)
        mixed.T[:] = sung[start : start + len(block)].T
        mixed.T[:2] += block.T  # In surround sound, these are the front left and right.
        return mixed

    return Audio(map_blocks(pad_or_trim(backing.samples, length), add_voice), voice.sample_rate)


def splice(whole: Audio, parts: Iterable[tuple[int, int, Audio]]) -> Audio:
    """Put each part in place of the samples from its start up to its stop. They come in order.

    A part fades in and out within its own length. If that is longer, what follows moves.
    """

    def pieces() -> Iterator[Samples]:
        done = 0
        for start, stop, part in parts:
            yield from blocks(part_of(whole.samples, done, start))
            yield from blocks(_faded_into(whole.part(start, stop), part))
            done = stop
        yield from blocks(part_of(whole.samples, done, len(whole.samples)))

    return Audio(concatenate(pieces()), whole.sample_rate)


def _faded_into(old: Audio, part: Audio) -> LazyArray:
    length, fade = len(part.samples), _FADE_SECONDS * part.sample_rate
    # Both of its ends meet the old sound's.
    half, extra = len(old.samples) // 2, length - len(old.samples)
    head = pad_or_trim(part_of(old.samples, 0, half), half + extra)
    under = joined([head, part_of(old.samples, half, len(old.samples))])

    def blend(block: Samples, first: int) -> Samples:
        at, below = np.arange(first, first + len(block)), under[first : first + len(block)]
        share = np.minimum(1, np.minimum(at + 1, length - at) / fade).astype(np.float32)
        return np.asarray(below + ((block - below).T * share).T)

    return map_blocks(part.samples, blend)


def add_reverb(voice: Audio, amount: float, seconds: float = _HALL_SECONDS) -> Audio:
    """Return stereo for [time, 2]. At an amount of 1, the room is about as loud as the voice."""
    if not amount:
        return voice
    response = amount * _reverb_response(voice.sample_rate, seconds)

    def pieces() -> Iterator[Samples]:
        for chunk in plan_chunks(
            len(voice.samples), _CHUNK_SECONDS * voice.sample_rate, len(response)
        ):
            dry = voice.samples[chunk.context_start : chunk.stop]
            wet = scipy.signal.fftconvolve(dry.mean(axis=1, keepdims=True), response, axes=0)
            yield (dry + wet[: len(dry)])[chunk.kept]

    return Audio(concatenate(pieces()), voice.sample_rate)


def _reverb_response(rate: int, seconds: float) -> Samples:
    times = np.arange(round(seconds * rate))[:, None] / rate
    noise = fft.rfft(np.random.default_rng(0).standard_normal((len(times), 2)), axis=0)
    hz, response = fft.rfftfreq(len(times), 1 / rate), np.zeros((len(times), 2))
    for weights, share in zip(np.eye(len(_DECAY_SHARES)), _DECAY_SHARES.values(), strict=True):
        band = np.interp(hz, list(_DECAY_SHARES), weights) * (hz > _LOW_CUT_HZ)
        decay = 1e-3 ** (times / (share * seconds))
        response += fft.irfft(noise * band[:, None], len(times), axis=0) * decay
    response *= ((times - _DELAY_SECONDS) / _DELAY_SECONDS).clip(0, 1)
    in_speech = (hz > _LOW_CUT_HZ) & (hz < 2000)
    gain = np.sqrt(np.square(np.abs(fft.rfft(response, axis=0)[in_speech])).mean())
    return (response / gain).astype(np.float32)


def with_room_tone(part: Audio, whole: Audio, start: int, ducks: bool = False) -> Audio:
    """Add noise like that of the whole's pauses to a part that is to lie at that sample.

    The noise is made anew, because pieces of the pauses could hold the old speaker's breath.
    If it `ducks`, it gives way to syllables that drown it, which then sound less like the old ones.
    """
    rate, length = whole.sample_rate, len(part.samples)
    first, hop = max(0, start - _REACH_SECONDS * rate), rate // FRAME_RATE
    near = whole.part(first, start + length + _REACH_SECONDS * rate).with_channels(whole.channels)
    power = hop_power(near.samples, hop).mean(axis=1)[:-1]
    if not len(pauses := _pauses(power)):
        return part
    windows = np.stack([near.samples[n * hop : (n + _WINDOW_FRAMES) * hop] for n in pauses])
    room_power = windows.var(axis=1).mean()
    # Where the source is quieter than its room, as behind a gate, so is the result.
    heard = 2 * ndimage.uniform_filter1d(power, 5) / room_power
    at = (np.arange(len(power)) + 0.5) * hop + first - start
    room = apply_envelope(concatenate(_noise_like(windows, length)), at, np.sqrt(heard.clip(0, 1)))
    if ducks and length:
        own = hop_power(part.with_channels(part.channels).samples, hop).mean(axis=1)
        above = ndimage.uniform_filter1d(own, 3).clip(1e-20) / room_power
        gains = np.interp(10 * np.log10(above), _DROWNING_DB, [1, 0])
        room = apply_envelope(room, (np.arange(len(own)) + 0.5) * hop, gains)

    def add(block: Samples, offset: int) -> Samples:
        return np.asarray(block + room[offset : offset + len(block)].reshape(block.shape))

    return part.map_blocks(add)


def _pauses(power: Samples) -> np.ndarray:
    """Return the first frames of some windows that hold nothing but the room."""
    if len(power) < _WINDOW_FRAMES:
        return np.empty(0, int)
    windows = np.lib.stride_tricks.sliding_window_view(power, _WINDOW_FRAMES)
    level = np.where(windows.min(axis=1) > _BLANK_POWER, windows.mean(axis=1), np.inf)
    most = min(_ABOVE_QUIETEST * level.min(), _BELOW_LOUDEST * power.max())
    found = np.flatnonzero(level <= most)
    return found[:: 1 + len(found) // _MAX_WINDOWS]


def _noise_like(windows: Samples, length: int) -> Iterator[Samples]:
    """Yield noise, [time, channels], with the spectrum and the width of [n, time, channels]."""
    size, channels = windows.shape[1:]
    taper = hann(size)[:, None]
    centred = windows - windows.mean(axis=1, keepdims=True)
    spectra = np.fft.rfft(centred * taper, axis=1) / np.linalg.norm(taper)
    powers, axes = np.linalg.eigh(np.einsum("nfi,nfj->fij", spectra, spectra.conj()) / len(windows))
    response = axes * np.sqrt(powers.clip(min=0))[:, None] @ axes.conj().swapaxes(1, 2)
    taps = np.fft.fftshift(np.fft.irfft(response, size, axis=0), axes=0)
    draws = np.random.default_rng(0)
    white = draws.standard_normal((size - 1, channels))
    for span in spans(length, _BLOCK):
        fresh = draws.standard_normal((span.stop - span.start, channels))
        white = np.concatenate([white[1 - size :], fresh])
        shaped = (
            scipy.signal.oaconvolve(white[:, [n]], taps[:, :, n], "valid", axes=0)
            for n in range(channels)
        )
        yield np.asarray(sum(shaped), np.float32)
