"""Take blocks through the steps that every engine shares: analyse, transpose, and set the level."""

import math
import statistics
import timeit
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from infer.audio.grid import ANALYSIS_RATE, CONTENT_RATE, FRAME_RATE, FRAMES_PER_CONTENT, Samples
from infer.effects.tuning import moved, semitones_for, whole_octaves
from infer.features.frames import Features
from infer.live.analysis import PAST_FRAMES, BlockAnalysis, Speaker, StreamAnalyser
from infer.options import ConvertOptions
from infer.voice import PitchRange, VoiceHeader

# The result's level follows the speaker's over about this many frames, by a gain in this range.
_LEVEL_FRAMES, _GAINS_DB = 30, (-60.0, 15.0)
# Its running power counts for at most this share of the loudest frame in hearing.
_REMEMBERED = 0.5
# After so many voiced frames, the automatic shift stays until it is this many semitones off.
_FIRST_FRAMES, _OFF_IN_PAUSE, _OFF_IN_PHRASE = 20, 1.5, 6.0
_OCTAVE_LEEWAY = (-3, 3)
_KNEE, _OFFSET_HZ = 0.8, 15

DELAY_MS = 2
_WARM_UP_BLOCKS, _TIMED_BLOCKS = 2, 7


class Blocks(NamedTuple):
    """This says what a stream is fed."""

    sample_rate: int
    content_frames: int
    speaker: Speaker


class VoiceStream(ABC):
    """This converts into one voice, a block at a time. Each engine subclasses it."""

    # Whether torch gains from a second thread. With very small steps it only adds waits.
    uses_all_threads: ClassVar[bool]

    def __init__(self, header: VoiceHeader, blocks: Blocks, provisional: int) -> None:
        """So many `provisional` content frames are encoded anew with each block."""
        sample_rate, block, speaker = blocks
        self.header, self.block, self.provisional = header, block, provisional
        self.sample_rate = sample_rate
        self.frames = FRAMES_PER_CONTENT * block
        # The frames that the sound lags.
        self.ahead_frames = FRAMES_PER_CONTENT * provisional
        self.analyser = StreamAnalyser(speaker, self.frames, self.ahead_frames)
        self.inward = Resampler(sample_rate, ANALYSIS_RATE)
        self.outward = Resampler(header.sample_rate, sample_rate)
        self.semitones: float | None = None
        self.has_paused = False
        # A decoder may add a constant offset, which the gate would turn into thumps.
        self.offset = scipy.signal.butter(
            1, _OFFSET_HZ, "highpass", fs=header.sample_rate, output="sos"
        )
        self.offset_state = np.zeros((1, 2))
        # Running powers of the levelled source and of what was rendered, and the latest gain.
        self.powers, self.gain = np.full(2, 1e-3), 0.0

    @abstractmethod
    def render(self, samples: Tensor, tracks: Features, options: ConvertOptions) -> Samples:
        """Take a levelled block and its analysis, transposed. Return a block of sound."""

    @property
    def look_ahead_ms(self) -> int:
        return self.ahead_frames * 1000 // FRAME_RATE + 2 * DELAY_MS

    def push(self, block: Samples, options: ConvertOptions) -> Samples:
        if (analysis := self.analyser.push(self.inward.push(block))) is None:
            silence = np.zeros(self.frames * self.header.sample_rate // FRAME_RATE, np.float32)
            self.gain, self.has_paused = 0.0, True
            return self.outward.push(silence)
        self.has_paused |= not analysis.gate[PAST_FRAMES:].any()
        f0_hz = moved(analysis.tracks.f0_hz, self._shift(options), options)
        threads = torch.get_num_threads()
        try:
            torch.set_num_threads(threads if self.uses_all_threads else 1)
            with torch.inference_mode():
                tracks = replace(analysis.tracks, f0_hz=f0_hz)
                sound = self.render(torch.from_numpy(analysis.samples), tracks, options)
        finally:
            torch.set_num_threads(threads)
        sound, self.offset_state = scipy.signal.sosfilt(self.offset, sound, zi=self.offset_state)
        return _rounded_off(self.outward.push(self._follow_level(sound, analysis)))

    def _shift(self, options: ConvertOptions) -> float:
        """Return the semitones to move by. A drifting shift would flatten a phrase's melody."""
        if not isinstance(options.pitch, str):
            self.semitones = None
            return options.pitch
        estimate = self.analyser.speaker.median_hz
        if (hz := estimate.value) is None:
            return 0.0
        usual = PitchRange(low_hz=hz, median_hz=hz, high_hz=hz, sung=options.pitch == "octave")
        own = self.header.pitch_of(options.speaker)
        wanted, now = semitones_for(options.pitch, usual, own), self.semitones
        if now is None or len(estimate.values) < _FIRST_FRAMES:
            now = wanted
        elif options.pitch == "octave":
            # A singer halfway between two octaves must not flip from one to the other.
            near = [whole_octaves(usual, own, by) for by in _OCTAVE_LEEWAY] if own else []
            stays = now / 12 in near
            now = now if stays else wanted
        elif abs(wanted - now) > (_OFF_IN_PAUSE if self.has_paused else _OFF_IN_PHRASE):
            now = wanted
        self.semitones, self.has_paused = now, False
        return now

    def _follow_level(self, sound: Samples, analysis: BlockAnalysis) -> Samples:
        """Give the sound the speaker's own level, and close the gate in pauses."""
        stop = len(analysis.dbfs) - self.ahead_frames
        rendered = np.square(sound).reshape(self.frames, -1).mean(axis=1)
        source = 10 ** ((analysis.dbfs[stop - self.frames : stop] + analysis.gain_db) / 10)
        # What has died away must not outweigh what is heard now, however loud it was.
        loudest = 10 ** ((analysis.dbfs.max() + analysis.gain_db) / 10)
        self.powers *= min(1, _REMEMBERED * loudest / self.powers[0])
        gains = [self.gain]
        gates = analysis.gate[stop - self.frames + 1 :]
        for *powers, gate in zip(source, rendered, gates, strict=False):
            self.powers += gate * (np.array(powers) - self.powers) / _LEVEL_FRAMES
            gain_db = np.clip(10 * np.log10(self.powers[0] / self.powers[1]), *_GAINS_DB)
            gains.append(gate * 10 ** ((gain_db - analysis.gain_db) / 20))
        self.gain = gains[-1]
        at = np.arange(len(sound)) * self.frames / len(sound)
        return np.asarray(sound * np.interp(at, np.arange(len(gains)), gains), np.float32)


def load_of(stream: VoiceStream, options: ConvertOptions) -> float:
    """Return the working time over the audio's time, for a buzz that keeps the gate open."""
    times = np.arange(stream.block * stream.sample_rate // CONTENT_RATE) / stream.sample_rate
    buzz = (0.2 * (times * 150 % 1) - 0.1).astype(np.float32)
    seconds = timeit.repeat(
        lambda: stream.push(buzz, options), number=1, repeat=_WARM_UP_BLOCKS + _TIMED_BLOCKS
    )
    return statistics.median(seconds[_WARM_UP_BLOCKS:]) * CONTENT_RATE / stream.block


def _rounded_off(sound: Samples) -> Samples:
    """Keep peaks below full scale. A limiter would need a look-ahead of its own."""
    within = sound.clip(-_KNEE, _KNEE)
    rounded = within + (0.99 - _KNEE) * np.tanh((sound - within) / (0.99 - _KNEE))
    return np.asarray(rounded, np.float32)


class Resampler:
    """This resamples with a short and constant delay. soxr's is long, and varies.

    Both rates, and each block, are a whole number of content frames.
    """

    def __init__(self, rate: int, wanted: int) -> None:
        common = math.gcd(rate, wanted)
        self.up, self.down = wanted // common, rate // common
        reach = round(rate * self.up * DELAY_MS / 1000)
        cutoff = 0.96 / max(self.up, self.down) if rate != wanted else 1 - 1e-9
        taps = scipy.signal.firwin(2 * reach + 1, cutoff, window=("kaiser", 7))
        self.taps, self.tail = (self.up * taps).astype("f"), np.zeros(rate // CONTENT_RATE, "f")

    def push(self, block: Samples) -> Samples:
        joined = np.concatenate([self.tail, block])
        self.tail = joined[-len(self.tail) :]
        start, stop = (len(each) * self.up // self.down for each in (self.tail, joined))
        return np.asarray(
            scipy.signal.upfirdn(self.taps, joined, self.up, self.down)[start:stop], "f"
        )
