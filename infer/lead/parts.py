"""Share a song's vocals out between the lead singer, the backing singers and the reverb."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from infer.audio.grid import ANALYSIS_RATE, SEPARATION_RATE, Chunk, Samples, plan_chunks
from infer.audio.loudness import levelling_gain
from infer.audio.waveform import Audio
from infer.kernels.stft import waveform
from infer.kernels.threads import parallel_map
from infer.lead import network
from infer.lead.network import BACKING, BANDS, BIN_HZ, LEAD, PER_OCTAVE, RATE, WINDOW_HOPS
from infer.speakers.frames import runs_of
from runtime.files.lazy_array import LazyArray, blocks, concatenate, joined, map_blocks, pad_or_trim
from runtime.messages import UNREPORTED, Reporter

_CHUNK_FRAMES, _CPU = 15 * RATE, torch.device("cpu")
# In log odds: the price of a leap for each band, and the most that one frame can object.
_LEAP, _UNLIKELY = 0.25, -8.0
# Backing singers are a slip unless they have this chance for a second on average.
_LEAST_BACKED, _BACKING_FRAMES, _FADE_FRAMES = 0.4, RATE + 1, 5
# The lead is silenced below the first chance of being heard, and whole from the second.
_GATE, _GATE_FRAMES = (0.05, 0.3), 3
# A rough time lasts a second or more, in which the pitch is less sure than this.
_SURE, _ROUGH_FRAMES = 0.7, RATE + 1
_DRY = 0.08


def listen(vocals: Audio, reporter: Reporter = UNREPORTED) -> Audio:
    """Return what the network hears, with a channel for each of the numbers in `Parts`."""
    stereo = vocals.resampled(ANALYSIS_RATE).with_channels(2)
    both_sides = stereo.map_blocks(lambda block, _: np.sqrt(np.square(block).mean(axis=1)))
    gain, model = levelling_gain(both_sides.on_grid(ANALYSIS_RATE)), network.load_network()

    def rows_of(given: tuple[Chunk, Samples]) -> Samples:
        chunk, samples = given
        spectrum = network.spectrum_of(gain * torch.from_numpy(samples).T, ANALYSIS_RATE)
        heard = model(spectrum[None], _follow)
        shares = heard.shares[0].softmax(dim=1)[:, [LEAD, BACKING]]
        # A pitch's chance counts with that of its neighbours.
        sure = heard.pitch[0].softmax(dim=1).unfold(1, 5, 1).sum(dim=2).amax(dim=1)
        chances = (each[0].sigmoid() for each in (heard.sounds, heard.voiced, heard.backed))
        columns = [shares.flatten(1), heard.chosen[0].argmax(dim=1) / PER_OCTAVE, *chances, sure]
        return torch.column_stack([*columns, heard.wet[0], heard.decay[0]])[chunk.kept].numpy()

    chunks = plan_chunks(_frames_of(vocals), _CHUNK_FRAMES, network.REACH, 2)
    pieces = _pieces(stereo, reporter.over(chunks))
    return Audio(concatenate(parallel_map(rows_of, pieces, len(chunks), _CPU)), RATE)


def _follow(odds: Tensor, voiced: Tensor) -> Tensor:
    """Choose the likeliest melody, in which a leap has a price. Two singers then do not swap."""
    scores = (odds.log_softmax(dim=2).clamp(min=_UNLIKELY) * voiced[..., None])[0].numpy()
    prices = _LEAP * np.arange(scores.shape[1], dtype=np.float32)
    # The best total up to each frame and pitch, from the start and from the end.
    totals = np.stack([scores, scores[::-1]], axis=1)
    for before, now in pairwise(totals):
        rising = np.maximum.accumulate(before + prices, axis=1) - prices
        falling = np.maximum.accumulate((before - prices)[:, ::-1], axis=1)[:, ::-1] + prices
        now += np.maximum(rising, falling)
    path = torch.from_numpy((totals[:, 0] + totals[::-1, 1] - scores).argmax(axis=1))
    is_far = (torch.arange(len(prices)) - path[:, None]).abs() > 2
    return odds.masked_fill(is_far, -math.inf).softmax(dim=2)


class Parts:
    """These are the parts of some vocals, by what `listen` has heard in them."""

    def __init__(self, vocals: Audio, heard: Audio) -> None:
        self._vocals, self._rows = vocals, heard.samples
        tracks = np.concatenate([each[:, 2 * BANDS :].copy() for each in blocks(self._rows)]).T
        # The first is the lead's pitch, roughly, in octaves above the lowest band.
        self.octaves, self._sounds, self.voiced, backed, self._sure = tracks[:-2]
        self._wet, self._decay = tracks[-2:]
        others, sung = (
            ndimage.uniform_filter1d(x, _BACKING_FRAMES) for x in (backed, self._sounds)
        )
        is_backed = others > _LEAST_BACKED * np.maximum(sung, 0.5)
        is_backed = ndimage.binary_opening(is_backed, np.ones(_BACKING_FRAMES // 2))
        is_backed = ndimage.maximum_filter1d(is_backed, _BACKING_FRAMES // 2)
        self._backed = ndimage.uniform_filter1d(is_backed.astype(np.float32), _FADE_FRAMES).round(3)

    @cached_property
    def lead(self) -> Audio:
        """Return the lead without its reverb, in mono at the analysis rate."""
        gate = np.interp(ndimage.maximum_filter1d(self._sounds, _GATE_FRAMES), _GATE, (0, 1))

        def shares(rows: Samples, first: int) -> Samples:
            own = slice(first, first + len(rows))
            slips = rows[:, BANDS : 2 * BANDS] * (1 - self._backed[own, None])
            return ((rows[:, :BANDS] + slips) * gate[own, None]).astype(np.float32)

        mono = self._vocals.with_channels(1).resampled(ANALYSIS_RATE)
        return _masked(mono, map_blocks(self._rows, shares)).map_blocks(lambda x, _: x[:, 0])

    @cached_property
    def backing_singers(self) -> Audio | None:
        """Return them with the rate, length and channels of the vocals, if there are any."""
        if not self._backed.any():
            return None

        def shares(rows: Samples, first: int) -> Samples:
            return rows[:, BANDS : 2 * BANDS] * self._backed[first : first + len(rows), None]

        vocals = self._vocals
        own = _masked(vocals.resampled(SEPARATION_RATE), map_blocks(self._rows, shares))
        return own.resampled(vocals.sample_rate).with_length(len(vocals.samples))

    @property
    def reverb(self) -> tuple[float, float]:
        """Return the amplitude of the lead's reverb beside the lead's own, and its seconds."""
        weights = ndimage.maximum_filter1d(self._sounds, RATE // 2) + 1e-6
        wet, decay = (float(np.average(x, weights=weights)) for x in (self._wet, self._decay))
        return (round(min(wet, 1), 2), round(math.exp(decay), 1)) if wet > _DRY else (0.0, 0.0)

    def rough(self) -> list[tuple[float, float]]:
        """Return the times in which it is not clear which note is the lead's."""
        voiced = self.voiced * (self.voiced > 0.5)
        sure, sung = (
            ndimage.uniform_filter1d(each, _ROUGH_FRAMES) for each in (self._sure * voiced, voiced)
        )
        doubtful = ndimage.binary_closing((sure < _SURE * sung) & (sung > 0.3), np.ones(RATE))
        lasting = ndimage.binary_opening(doubtful, np.ones(_ROUGH_FRAMES))
        return [(start / RATE, stop / RATE) for start, stop in runs_of(lasting)]


def _frames_of(audio: Audio) -> int:
    return math.ceil(audio.seconds * RATE) + 1


def _pieces(audio: Audio, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Samples]]:
    """Yield the samples that lie under the windows of each chunk's frames."""
    hop = audio.sample_rate // RATE
    before = np.zeros((WINDOW_HOPS * hop // 2, audio.channels), np.float32)
    padded = pad_or_trim(joined([before, audio.samples]), (_frames_of(audio) + WINDOW_HOPS) * hop)
    for chunk in chunks:
        stop = chunk.context_stop + WINDOW_HOPS - 1
        yield chunk, np.asarray(padded[chunk.context_start * hop : stop * hop])


def _masked(audio: Audio, shares: LazyArray) -> Audio:
    """Keep those shares of [time, channels]. What lies above the bands follows the top one."""
    hop = audio.sample_rate // RATE
    hz, window = (
        torch.arange(WINDOW_HOPS * hop // 2 + 1) * BIN_HZ,
        torch.hann_window(WINDOW_HOPS * hop),
    )
    bands = (PER_OCTAVE * (hz / network.LOWEST_HZ).log2()).clamp(0, BANDS - 1)

    def kept(given: tuple[Chunk, Samples, Samples]) -> Samples:
        chunk, samples, own = given
        below, above = (torch.from_numpy(own)[:, each.long()] for each in (bands, bands.ceil()))
        spectrum = network.spectrum_of(torch.from_numpy(samples).T, audio.sample_rate)
        made = waveform(spectrum * (hop * below.lerp(above, bands.frac())), window, hop)
        return made.T[chunk.times(hop).kept].contiguous().numpy()

    chunks = plan_chunks(min(len(shares), _frames_of(audio)), _CHUNK_FRAMES, WINDOW_HOPS, 2)
    pieces = ((each, samples, shares[each.context]) for each, samples in _pieces(audio, chunks))
    made = concatenate(parallel_map(kept, pieces, len(chunks), _CPU))
    return Audio(made, audio.sample_rate).with_length(len(audio.samples))
