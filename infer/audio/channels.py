"""Mix channels down without losing any one's sound, and put a voice back where that sound was."""

import av
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from infer.audio.grid import Samples
from infer.audio.loudness import hop_power
from infer.audio.waveform import Audio
from runtime.files.lazy_array import blocks

_STEPS_PER_SECOND = 10
# A channel this far below the loudest in power may be unplugged, or carry only room tone.
_QUIET_RATIO = 0.01
# It holds more than that if its level rises this many times above its usual one.
_LIVELY_RATIO = 10
_AUDIBLE_POWER = 1e-6
# A mix with less than this share of its channels' power has cancelled itself out.
_CANCELLED_SHARE = 0.2
_PLACE_STEPS = 3
# In power, with the channels equally loud: where one leads by this, the others hold its bleed.
_LEAD_RATIO = 6
# People have a channel each if every one leads for some steps, and one does for most of the sound.
_LEAST_LEADING_STEPS, _LED_SHARE = 10, 0.5
_USUAL_LAYOUTS = dict(enumerate(("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"), 1))


def downmix(audio: Audio) -> tuple[Audio, list[int]]:
    """Average the live channels of [time, channels], flipping any that would cancel the loudest.

    Also return the channels, counted from 1, that were left out although they are not silent.
    """
    if audio.channels == 1:
        return audio.map_blocks(lambda block, _: block[:, 0]), []
    step = audio.sample_rate // _STEPS_PER_SECOND
    centred = (b - b.mean(axis=0, dtype=np.float64) for b in blocks(audio.samples, step))
    products = np.array([each.T @ each / step for each in centred], np.float32)
    powers = products.diagonal(axis1=1, axis2=2)
    power = powers.mean(axis=0)
    loud = power >= power.max() * _QUIET_RATIO
    usual = np.maximum(np.quantile(powers, 0.1, axis=0), _AUDIBLE_POWER / 100)
    live = loud | (powers.max(axis=0) > _LIVELY_RATIO * usual)

    signs = _polarity(products.mean(axis=0, keepdims=True)) * live
    mixed = np.einsum("i,tij,j->t", signs[0], products, signs[0])
    cancelled = mixed < _CANCELLED_SHARE * (powers @ live)
    weights = np.where(cancelled[:, None], _polarity(products) * live, signs) / loud.sum()

    def mix(block: Samples, start: int) -> Samples:
        if cancelled.any():
            return np.asarray((block * _curves(weights, step, start, len(block))).sum(axis=1))
        return np.asarray(block @ weights[0].astype(np.float32))

    dropped = np.flatnonzero(~live & (power > _AUDIBLE_POWER)) + 1
    return audio.map_blocks(mix), dropped.tolist()


def own_channels(audio: Audio) -> dict[int, Audio]:
    """If people take turns on channels of their own, return those, without the others' bleed."""
    if audio.channels == 1 or not len(audio.samples):
        return {}
    step = audio.sample_rate // _STEPS_PER_SECOND
    powers = hop_power(audio.samples, step)
    usual, loud = np.quantile(powers, [0.1, 0.98], axis=0)
    if len(live := np.flatnonzero(loud > np.maximum(_LIVELY_RATIO * usual, _AUDIBLE_POWER))) < 2:
        return {}
    levels = ndimage.uniform_filter1d(powers[:, live] / loud[live], _PLACE_STEPS, axis=0)
    second, first = np.sort(levels, axis=1)[:, -2:].T
    is_led = (first > _LEAD_RATIO * second) & (sounding := first > _QUIET_RATIO)
    leads = is_led[:, None] & (levels == first[:, None])
    leaders = np.flatnonzero(leads.sum(axis=0) >= _LEAST_LEADING_STEPS)
    if len(leaders) < 2 or is_led.sum() < _LED_SHARE * sounding.sum():
        return {}

    def gated(column: int) -> Audio:
        gains = (~is_led | leads[:, column]).astype(np.float32)[:, None]
        return audio.map_blocks(
            lambda block, start: (
                block[:, live[column]] * _curves(gains, step, start, len(block))[:, 0]
            )
        )

    return {int(live[column]): gated(column) for column in leaders.tolist()}


def layout_for(audio: Audio, own: str | None) -> str:
    """Return the source's layout if it names these channels, or else the usual one for them."""
    if own and not own.endswith("channels") and av.AudioLayout(own).nb_channels == audio.channels:
        return own
    return _USUAL_LAYOUTS.get(audio.channels, f"{audio.channels} channels")


def fold_down(audio: Audio, layout: str | None) -> Audio:
    """Turn surround sound into stereo. Each channel keeps its side and its power."""
    if audio.channels <= 2:
        return audio
    names = (each.name for each in av.AudioLayout(layout_for(audio, layout)).channels)
    sides = [
        (1, 0) if name.endswith(("L", "LC")) else (0, 1) if name.endswith(("R", "RC")) else (1, 1)
        for name in names
    ]
    gains = (sides / np.linalg.norm(sides, axis=1, keepdims=True)).astype(np.float32)
    return audio.map_blocks(lambda block, _: block @ gains)


def place(voice: Audio, mono: Audio, unmixed: Audio, keep_channels: bool) -> Audio:
    """Give a voice made from `mono` the level of each unmixed channel, or of all as one."""
    if unmixed.channels == 1:
        return voice
    step = mono.sample_rate // _STEPS_PER_SECOND
    apart, together = (
        ndimage.uniform_filter1d(hop_power(each.samples, step), _PLACE_STEPS, axis=0).clip(1e-20)
        for each in (unmixed, mono)
    )
    shares = np.minimum(apart / together[:, None], unmixed.channels**2)
    gains = np.sqrt(shares if keep_channels else shares.sum(axis=1, keepdims=True))
    own_step = step * voice.sample_rate / mono.sample_rate

    def spread(block: Samples, start: int) -> Samples:
        placed = block[:, None] * _curves(gains, own_step, start, len(block))
        return placed if keep_channels else placed[:, 0]

    return voice.map_blocks(spread)


def _polarity(products: NDArray[np.floating]) -> NDArray[np.integer]:
    """Return, for each matrix of products, the signs that agree with the loudest channel."""
    powers = products.diagonal(axis1=1, axis2=2)
    # Among equals, the first leads.
    leaders = np.argmax(powers >= 0.999 * powers.max(axis=1, keepdims=True), axis=1)
    return np.where(products[np.arange(len(products)), leaders] < 0, -1, 1)


def _curves(values: NDArray[np.floating], step: float, start: int, length: int) -> Samples:
    """Read [steps, channels] at each sample. A value stands for the middle of its step."""
    at = (np.arange(start, start + length) / step - 0.5).clip(0, len(values) - 1)
    below, share = at.astype(int), (at % 1)[:, None]
    above = np.minimum(below + 1, len(values) - 1)
    return (values[below] * (1 - share) + values[above] * share).astype(np.float32)
