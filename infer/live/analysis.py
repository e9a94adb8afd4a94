"""Estimate, as speech arrives, the level, pitch and pauses that a file has measured whole."""

import functools
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import scipy
import torch
from swift_f0 import SwiftF0
from torch import Tensor

from infer.audio.grid import (
    ANALYSIS_HOP,
    ANALYSIS_RATE,
    FRAME_RATE,
    RUMBLE_HZ,
    VOICED,
    Samples,
)
from infer.audio.loudness import FLOOR_DB, REFERENCE_DBFS, frame_dbfs
from infer.features.frames import Features
from infer.features.pitch import classic_tracker, track_pitch
from infer.live.gate import Gate

# So many voiced frames make an estimate, which follows a speaker who moves or hands over.
_VOICED_FRAMES = 15 * FRAME_RATE
# The loud parts of a clip lie at about this percentile of its voiced frames.
_LOUD_PERCENTILE = 92
# Until so many voiced frames have come, the level is partly a guess.
_GUESS_DBFS, _GUESS_FRAMES = -22.0, 3
# The networks hear the loudest of this many latest voiced frames within these dB of the reference.
_PHRASE_FRAMES, _PHRASE_DB = 25, (-14.0, 8.0)

# The settled frames that an engine gets, and those that the pitch tracker hears again.
PAST_FRAMES, _TRACKED_FRAMES = 24, 8
# The last frames' windows reach past what has been heard.
_UNSURE_FRAMES = 2
_SURE = 0.8


class RunningPercentile:
    def __init__(self, percentile: float) -> None:
        self.percentile, self.values = percentile, deque[float](maxlen=_VOICED_FRAMES)
        self.value: float | None = None

    def add(self, values: Samples) -> None:
        if len(values):
            self.values.extend(values.tolist())
            rank = round((len(self.values) - 1) * self.percentile / 100)
            self.value = float(np.partition(np.fromiter(self.values, "f"), rank)[rank])


class RunningLevel:
    """This finds the gain that levels a speaker. Only voiced frames count, so a room does not."""

    def __init__(self) -> None:
        self.loud = RunningPercentile(_LOUD_PERCENTILE)
        self.phrase = deque[float](maxlen=_PHRASE_FRAMES)

    def add(self, voiced_dbfs: Samples) -> None:
        self.loud.add(voiced_dbfs)
        self.phrase.extend(voiced_dbfs.tolist())

    @property
    def gain_db(self) -> float:
        trust = len(self.loud.values) / (len(self.loud.values) + _GUESS_FRAMES)
        # A shout must not set the level of the soft words after it, nor the other way round.
        latest, (least, most) = max(self.phrase, default=0), _PHRASE_DB
        loud = min(max(self.loud.value or 0, latest - most), latest - least)
        return REFERENCE_DBFS - trust * loud - (1 - trust) * _GUESS_DBFS


def last(rows: Tensor, count: int) -> Tensor:
    """Return the last rows. Unlike `rows[-count:]`, it gives none for a count of 0."""
    return rows[max(0, len(rows) - count) :]


def slide(rows: Tensor, new: Tensor) -> Tensor:
    """Append rows, and drop as many from the start."""
    return last(torch.cat([rows, new]), len(rows))


@dataclass
class Speaker:
    """This is what has been learnt about who is speaking. It outlives a change of voice."""

    level: RunningLevel = field(default_factory=RunningLevel)
    median_hz: RunningPercentile = field(default_factory=lambda: RunningPercentile(50))


@dataclass(frozen=True, kw_only=True)
class BlockAnalysis:
    # The past, the provisional frames and the block. They have no content yet.
    tracks: Features
    # For the same frames: the microphone's own level, and from 0 to 1 how far the gate is open.
    dbfs: Samples
    gate: Samples
    # The block, levelled by that gain.
    samples: Samples
    gain_db: float


class StreamAnalyser:
    def __init__(self, speaker: Speaker, block_frames: int, provisional_frames: int) -> None:
        self.speaker, self.block = speaker, block_frames
        self.fresh = provisional_frames + block_frames
        frames = PAST_FRAMES + self.fresh
        self.samples = np.zeros(frames * ANALYSIS_HOP, np.float32)
        self.f0_hz, self.voicing = np.full(frames, 150, np.float32), np.zeros(frames, np.float32)
        self.high_pass = scipy.signal.butter(
            2, RUMBLE_HZ, "highpass", fs=ANALYSIS_RATE, output="sos"
        )
        self.gate, self.rumble = Gate(frames), np.zeros((1, 2))
        self.tracker = classic_tracker("swiftf0", _detector())

    def push(self, block: Samples) -> BlockAnalysis | None:
        """Return None if the block and all that is still to be spoken are silent."""
        block, self.rumble = scipy.signal.sosfilt(self.high_pass, block, zi=self.rumble)
        self.samples = np.concatenate([self.samples[len(block) :], block], dtype=np.float32)
        dbfs, level = frame_dbfs(self.samples), self.speaker.level
        # What stands out is converted even while the gate is shut, since it may yet begin a word.
        stands_out, gate = self.gate.push(dbfs[-self.block :], REFERENCE_DBFS - level.gain_db)
        if not stands_out:
            return None
        self._track(dbfs)
        self.gate.note_voiced(self.voicing >= _SURE)
        sure = slice(-self.block - _UNSURE_FRAMES, -_UNSURE_FRAMES)
        voiced = (self.voicing[sure] >= _SURE) & (gate[sure] == 1)
        level.add(dbfs[sure][voiced])
        self.speaker.median_hz.add(self.f0_hz[sure][voiced])
        loudness_db, settled = self._loudness_db(dbfs), slice(PAST_FRAMES + self.block)
        loudness_db[settled][gate[settled] == 0] = FLOOR_DB  # So that no estimate learns from it.
        tracks = Features.of_tracks(self.f0_hz, self.voicing, loudness_db)
        samples = self.samples[-len(block) :] * np.float32(10 ** (level.gain_db / 20))
        return BlockAnalysis(
            tracks=tracks, dbfs=dbfs, gate=gate, samples=samples, gain_db=level.gain_db
        )

    def _loudness_db(self, dbfs: Samples) -> Samples:
        return np.maximum(dbfs + self.speaker.level.gain_db - REFERENCE_DBFS, FLOOR_DB).astype("f")

    def _track(self, dbfs: Samples) -> None:
        frames, gain = _TRACKED_FRAMES + self.fresh, 10 ** (self.speaker.level.gain_db / 20)
        levelled = self.samples[-frames * ANALYSIS_HOP :] * np.float32(gain)
        f0_hz, voicing = track_pitch(levelled, self._loudness_db(dbfs)[-frames:], self.tracker)
        if not (voicing >= VOICED).any():
            f0_hz[:] = self.f0_hz[-self.fresh]
        settled = slice(self.block, self.block + PAST_FRAMES)
        self.f0_hz = np.concatenate([self.f0_hz[settled], f0_hz[-self.fresh :]])
        self.voicing = np.concatenate([self.voicing[settled], voicing[-self.fresh :]])


@functools.cache
def _detector() -> SwiftF0:
    return SwiftF0(threads=1, spin=False)
