"""Take the vocals out of a song at its own rate. The backing is whatever is left."""

import numpy as np

from infer.audio.channels import fold_down
from infer.audio.read import Decoded
from infer.audio.waveform import Audio
from infer.separation.protocol import SEPARATION_RATE, Separator
from runtime.files.rows import collect, mapped, pad_or_trim
from runtime.progress import UNWATCHED, Meter


def song_of(decoded: Decoded) -> Audio:
    """Return [time, channels] in mono or stereo. Surround sound becomes stereo."""
    return fold_down(decoded.unmixed, decoded.origin.layout)


def vocals_of(song: Audio, separator: Separator, meter: Meter = UNWATCHED) -> Audio:
    """Return the vocals with the song's rate, length and channels."""
    stereo = song.resampled(SEPARATION_RATE).with_channels(2)
    found = Audio(collect(separator.vocals(stereo.samples, meter)), SEPARATION_RATE)
    vocals = found.with_channels(song.channels).resampled(song.sample_rate)
    return Audio(pad_or_trim(vocals.samples, len(song.samples)), song.sample_rate)


def without(song: Audio, part: Audio) -> Audio:
    rest = mapped(
        song.samples, lambda block, at: np.asarray(block - part.samples[at : at + len(block)])
    )
    return Audio(rest, song.sample_rate)
