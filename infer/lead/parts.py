"""Share a song's vocals out between the lead singer, the backing singers and the reverb."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE, SEPARATION_RATE, Chunk, Samples, plan_chunks
from infer.audio.loudness import levelling_gain
from infer.audio.waveform import Audio
from infer.kernels.stft import waveform
from infer.kernels.threads import parallel_map
from infer.lead import network
from infer.lead.network import BACKING, BANDS, BIN_HZ, LEAD, PER_OCTAVE, RATE, ROOM, WINDOW_HOPS
from infer.lead.reverb import SEMITONES, reverb_of
from infer.separation import without
from infer.speakers.frames import runs_of
from runtime.files.lazy_array import LazyArray, blocks, concatenate, joined, map_blocks, pad_or_trim
from runtime.messages import UNREPORTED, Reporter

# What is left of a lead in the band lies mostly below half of this rate.
_GHOST_RATE = 8000
_CHUNK_FRAMES, _CPU = 15 * RATE, torch.device("cpu")
# In log odds: the price of a leap for each band, and the most that one frame can object.
_LEAP, _UNLIKELY = 0.25, -8.0
# Backing singers are a slip unless, for a second of singing, one of their notes has this chance.
_LEAST_BACKED, _BACKING_FRAMES, _FADE_FRAMES = 0.035, RATE + 1, 5
# A note on one of the lead's own harmonics, or an octave below, does not count. Nor does one that
# the lead has just left, which may be its reverb.
_RINGING_FRAMES = RATE
_OWN_STEPS = PER_OCTAVE * torch.tensor([0.5, 1, 2, 3, 4]).log2()
# In a reverb, the lead is silenced below the first chance of being heard, and whole from the
# second. That stops at this frequency, since a soft consonant lies higher than a tail's pitch.
_GATE, _GATE_FRAMES, _GATED_HZ = (0.3, 0.6), 3, 2500
# A rough time lasts a second or more, in which the pitch is less sure than this.
_SURE, _ROUGH_FRAMES = 0.7, RATE + 1
# A row holds the lead's, the backing's and the room's share of each band, the lead's and the
# room's power in each semitone, and then some tracks.
_POWERS, _TRACKS = 3 * BANDS, 3 * BANDS + 2 * SEMITONES


def listen(vocals: Audio, reporter: Reporter = UNREPORTED) -> Audio:
    """Return what the network hears, with a channel for each of the numbers in `Parts`."""
    stereo = vocals.resampled(ANALYSIS_RATE).with_channels(2)
    both_sides = stereo.map_blocks(lambda block, _: np.sqrt(np.square(block).mean(axis=1)))
    gain, model = levelling_gain(both_sides.on_grid(ANALYSIS_RATE)), network.load_network()

    def rows_of(given: tuple[Chunk, Samples]) -> Samples:
        chunk, samples = given
        spectrum = network.spectrum_of(gain * torch.from_numpy(samples).T, ANALYSIS_RATE)
        heard = model(spectrum[None], _follow)
        shares = heard.shares[0].softmax(dim=1)
        power = network.power_of(spectrum).mean(dim=0) @ network.band_filters()
        powers = (shares[:, [LEAD, ROOM]] * power[:, None]).unflatten(2, (SEMITONES, -1)).sum(dim=3)
        pitch = heard.chosen[0].argmax(dim=1)
        apart = torch.arange(network.PITCHES)[:, None] - pitch[:, None, None] - _OWN_STEPS
        own = (apart.abs() <= 2).any(dim=2).float().T
        ringing = F.max_pool1d(F.pad(own, (_RINGING_FRAMES - 1, 0)), _RINGING_FRAMES, 1).T > 0
        others = heard.others[0].masked_fill(ringing, -math.inf).amax(dim=1)
        tracks = [
            pitch / PER_OCTAVE,
            *(each.sigmoid() for each in (heard.sounds[0], heard.voiced[0], others)),
            # A pitch's chance counts with that of its neighbours.
            heard.pitch[0].softmax(dim=1).unfold(1, 5, 1).sum(dim=2).amax(dim=1),
        ]
        columns = [shares[:, [LEAD, BACKING, ROOM]].flatten(1), powers.flatten(1), *tracks]
        return torch.column_stack(columns)[chunk.kept].numpy()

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
        tracks = np.concatenate([each[:, _TRACKS:].copy() for each in blocks(self._rows)]).T
        # The first is the lead's pitch, roughly, in octaves above the lowest band.
        self.octaves, self._sounds, self.voiced, others, self._sure = tracks
        others, sung = (
            ndimage.uniform_filter1d(each, _BACKING_FRAMES)
            for each in (others * self.voiced, self.voiced)
        )
        is_backed = others > _LEAST_BACKED * np.maximum(sung, 0.2)
        is_backed = ndimage.binary_opening(is_backed, np.ones(_BACKING_FRAMES))
        is_backed = ndimage.maximum_filter1d(is_backed, _BACKING_FRAMES)
        self._backed = ndimage.uniform_filter1d(is_backed.astype(np.float32), _FADE_FRAMES).round(3)

    @cached_property
    def lead(self) -> Audio:
        """Return the lead without its reverb, in mono at the analysis rate.

        The network takes some consonants for drums, so what is dry and alone stays as it is.
        """
        is_wet, is_low = bool(self.reverb[0]), network.band_hz().numpy() < _GATED_HZ
        gate = np.interp(ndimage.maximum_filter1d(self._sounds, _GATE_FRAMES), _GATE, (0, 1))

        def shares(rows: Samples, first: int) -> Samples:
            own = slice(first, first + len(rows)), None
            lead, backing, room = np.split(rows[:, :_POWERS], 3, axis=1)
            bleed = (1 - lead - backing - room) * self.voiced[own] * self._backed[own]
            kept = (
                1
                - bleed
                - backing * self._backed[own]
                - room * np.maximum(self._backed[own], is_wet)
            )
            return np.asarray(kept * (1 - is_wet * is_low * (1 - gate[own])), np.float32)

        mono = self._vocals.with_channels(1).resampled(ANALYSIS_RATE)
        return _masked(mono, map_blocks(self._rows, shares)).map_blocks(lambda x, _: x[:, 0])

    @cached_property
    def backing_singers(self) -> Audio | None:
        """Return them with the rate, length and channels of the vocals, if there are any."""
        if not self._backed.any():
            return None

        def shares(rows: Samples, first: int) -> Samples:
            # They get all that is clearly not the lead's, and none of what mostly is.
            lead, others, _ = np.split(np.square(rows[:, :_POWERS]), 3, axis=1)
            return others / (lead + others + 1e-6) * self._backed[first : first + len(rows), None]

        vocals = self._vocals
        own = _masked(vocals.resampled(SEPARATION_RATE), map_blocks(self._rows, shares))
        return own.resampled(vocals.sample_rate).with_length(len(vocals.samples))

    def old_lead(self, song: Audio) -> Audio:
        """Return all that must leave the song: the lead, its reverb, and its ghost in the band.

        The ghost lies on the lead's harmonics, and most where the separator has taken the most.
        """
        count, vocals, singers = song.channels, self._vocals, self.backing_singers
        low = vocals.resampled(_GHOST_RATE).samples

        def apart(block: Samples, first: int) -> Samples:
            taken = low[first : first + len(block)]
            return np.concatenate([block - taken, taken], axis=1)

        def weighted(spectrum: Tensor) -> Tensor:
            left, taken = network.power_of(spectrum).sqrt().split(count)
            return spectrum[:count] * (taken / (taken + left + 1e-12)).sqrt()

        shares = map_blocks(self._rows, lambda rows, _: rows[:, :BANDS])
        ghost = _masked(song.resampled(_GHOST_RATE).map_blocks(apart), shares, weighted)
        ghost = ghost.resampled(song.sample_rate).with_length(len(song.samples))
        own = without(vocals, singers) if singers else vocals
        pieces = zip(blocks(own.samples), blocks(ghost.samples), strict=True)
        return Audio(concatenate(first + second for first, second in pieces), song.sample_rate)

    @cached_property
    def reverb(self) -> tuple[float, float]:
        """Return the amplitude of the lead's reverb beside the lead's own, and its seconds."""
        return reverb_of(each[:, _POWERS:_TRACKS] for each in blocks(self._rows))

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


def _masked(
    audio: Audio, shares: LazyArray, first: Callable[[Tensor], Tensor] = lambda spectrum: spectrum
) -> Audio:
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
        spectrum = first(network.spectrum_of(torch.from_numpy(samples).T, audio.sample_rate))
        made = waveform(spectrum * (hop * below.lerp(above, bands.frac())), window, hop)
        return made.T[chunk.times(hop).kept].contiguous().numpy()

    chunks = plan_chunks(min(len(shares), _frames_of(audio)), _CHUNK_FRAMES, WINDOW_HOPS, 2)
    pieces = ((each, samples, shares[each.context]) for each, samples in _pieces(audio, chunks))
    made = concatenate(parallel_map(kept, pieces, len(chunks), _CPU))
    return Audio(made, audio.sample_rate).with_length(len(audio.samples))
