"""Run a content encoder block by block.

The latest frames are provisional. They are encoded again with each block, until enough has been
heard after them. Then their keys and values are kept, and they are never encoded again.
"""

import functools
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import CONTENT_RATE
from infer.features.encoder import HOP
from infer.features.hubert import load_quantised
from infer.kernels.encoder import QuantisedEncoder
from infer.kernels.threads import SMALL_STEP_THREADS
from infer.live.analysis import last, slide
from infer.live.running_mean import RunningMean
from runtime.messages import VoicewrightError

# The encoder learns the speaker from the past, so more of it keeps more words.
_PAST_FRAMES = 4 * CONTENT_RATE
# A frame reads 400 samples, from this many before its own on.
_LEAD, _READS = 120, 400
# Levelled speech has about this power, and this correlation between neighbouring samples.
_USUAL_POWER, _USUAL_CORRELATION = 0.003, 0.85
_PRIOR_FRAMES, _MEMORY_FRAMES = CONTENT_RATE / 2, 20 * CONTENT_RATE


class ContentStream:
    def __init__(
        self, encoder: QuantisedEncoder, provisional: int, projection: list[Tensor] | None = None
    ) -> None:
        self.encoder, self.provisional, self.projection = encoder, provisional, projection
        self.lead, self.past = torch.zeros(_LEAD), encoder.no_past()
        self.settled = torch.zeros(encoder.positions.padding, encoder.hidden)
        self.pending = torch.zeros(0, encoder.hidden)
        taps = torch.arange(encoder.taps, dtype=torch.float64)
        usual = _USUAL_POWER * _USUAL_CORRELATION ** (taps - taps[:, None]).abs()
        self.covariance = RunningMean(usual, _PRIOR_FRAMES, _MEMORY_FRAMES)

    def push(self, block: Tensor) -> Tensor:
        """Take levelled samples of whole frames. Return the provisional frames and the new ones."""
        samples, count = torch.cat([self.lead, block]), len(block) // HOP
        self.lead = last(samples, _LEAD)
        windows = self.encoder.windows(samples[: (count - 1) * HOP + _READS])
        self.covariance.add(count * windows.T.double().cov(correction=0), count)
        centre = torch.zeros(windows.shape[1], dtype=torch.float64)
        new = self.encoder.front(windows, centre, self.covariance.value)

        frames = torch.cat([self.pending, new])
        features, present = self.encoder.transform(frames, self._around(frames), self.past)
        self.pending = last(frames, self.provisional)
        self.settled = slide(self.settled, frames[: len(frames) - len(self.pending)])
        stop = present[0].shape[2] - len(self.pending)
        self.past = [each[:, :, max(0, stop - _PAST_FRAMES) : stop] for each in present]
        return F.linear(features, *self.projection) if self.projection else features

    def _around(self, frames: Tensor) -> Tensor:
        """Return the frames' positional convolution, without the taps that lie in the future."""
        by_tap, bias = self.encoder.positions.by_tap, self.encoder.positions.bias
        groups, channels = len(by_tap), by_tap.shape[2]
        taps = min(len(self.settled) + len(frames), by_tap.shape[1] // channels)
        padded = F.pad(torch.cat([self.settled, frames]), (0, 0, 0, taps - len(self.settled) - 1))
        grouped = padded.unflatten(1, (groups, channels)).transpose(0, 1).flatten(1)
        rows = grouped.unfold(1, taps * channels, channels).contiguous()
        return (rows @ by_tap[:, : taps * channels]).transpose(0, 1).flatten(1) + bias


@functools.lru_cache(maxsize=2)
def load_stream_encoder(
    folder: Path, layers: tuple[int, ...], cache: Path
) -> tuple[QuantisedEncoder, str]:
    if not (loaded := load_quantised(folder, layers, SMALL_STEP_THREADS, cache)):
        raise VoicewrightError(
            f"The content encoder in “{folder}” is of a kind that cannot run live. Convert files "
            "with this voice, or use a voice with one of the usual encoders."
        )
    return loaded
