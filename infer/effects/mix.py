"""Mix a converted voice with a backing track, or put it back into the rest of its source."""

import numpy as np

from infer.audio.rates import Samples
from infer.audio.waveform import Audio
from runtime.files.lazy_array import joined, map_blocks, pad_or_trim, part_of

_FADE_SECONDS = 0.01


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


def splice(whole: Audio, part: Audio, start: int) -> Audio:
    """Put the part in at that sample. It fades in and out within its own length."""
    stop = min(len(whole.samples), start + len(part.samples))
    old, fade = part_of(whole.samples, start, stop), _FADE_SECONDS * whole.sample_rate

    def blend(block: Samples, first: int) -> Samples:
        at = np.arange(first, first + len(block))
        share = np.minimum(1, np.minimum(at + 1, stop - start - at) / fade).astype(np.float32)
        return np.asarray((block.T * share + old[first : first + len(block)].T * (1 - share)).T)

    before, after = whole.part(0, start).samples, whole.part(stop, len(whole.samples)).samples
    middle = map_blocks(part.part(0, stop - start).samples, blend)
    return Audio(joined([before, middle, after]), whole.sample_rate)
