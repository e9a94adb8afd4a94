"""Follow a speaker's level, pitch and pauses, block by block."""

import functools
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import ndimage, signal
from swift_f0 import SwiftF0

from infer.audio.loudness import FLOOR_DB, REFERENCE_DBFS, frame_dbfs
from infer.audio.rates import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE, RUMBLE_HZ, VOICED, Samples
from infer.features.frames import ClipFeatures
from infer.features.pitch import classic_tracker, track_pitch
from infer.live.statistics import RunningLevel, RunningPercentile

# The settled frames that an engine gets, and those that the pitch tracker hears again.
PAST_FRAMES, _TRACKED_FRAMES = 24, 8
# The last frames' windows reach past what has been heard.
_UNSURE_FRAMES = 2
_ROOM_FRAMES, _STEADY_FRAMES = 5 * FRAME_RATE, 5
# The gate opens this far above the room. That lies in this range, from the speaker's loud parts.
_ABOVE_ROOM_DB, _THRESHOLD_DB, _OPENING_DB = 4.0, (-55.0, -27.0), 5.0
_HOLD_FRAMES = 15
_SURE = 0.8
_RUMBLE = signal.butter(2, RUMBLE_HZ, "highpass", fs=ANALYSIS_RATE, output="sos")


@dataclass
class Speaker:
    """This is what has been learnt about who is speaking. It outlives a change of voice."""

    level: RunningLevel = field(default_factory=RunningLevel)
    median_hz: RunningPercentile = field(default_factory=lambda: RunningPercentile(50))


@dataclass(frozen=True, kw_only=True)
class BlockAnalysis:
    # The past, the provisional frames and the block. They have no content yet.
    tracks: ClipFeatures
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
        self.levels_dbfs, self.rumble = np.zeros(0, np.float32), np.zeros((len(_RUMBLE), 2))
        self.tracker = classic_tracker("swiftf0", _detector())

    def push(self, block: Samples) -> BlockAnalysis | None:
        """Return None if the block and all that is still to be spoken are silent."""
        block, self.rumble = signal.sosfilt(_RUMBLE, block, zi=self.rumble)
        self.samples = np.concatenate([self.samples[len(block) :], block], dtype=np.float32)
        dbfs, level = frame_dbfs(self.samples), self.speaker.level
        gate = self._gate(dbfs)
        if not gate.any():
            return None
        self._track(dbfs)
        sure = slice(-self.block - _UNSURE_FRAMES, -_UNSURE_FRAMES)
        voiced = (self.voicing[sure] >= _SURE) & (gate[sure] == 1)
        level.add(dbfs[sure][voiced])
        self.speaker.median_hz.add(self.f0_hz[sure][voiced])
        tracks = ClipFeatures(
            content=torch.empty(0),
            f0_hz=torch.from_numpy(self.f0_hz),
            voicing=torch.from_numpy(self.voicing),
            loudness_db=torch.from_numpy(self._loudness_db(dbfs)),
        )
        samples = self.samples[-len(block) :] * np.float32(10 ** (level.gain_db / 20))
        return BlockAnalysis(
            tracks=tracks, dbfs=dbfs, gate=gate, samples=samples, gain_db=level.gain_db
        )

    def _loudness_db(self, dbfs: Samples) -> Samples:
        return np.maximum(dbfs + self.speaker.level.gain_db - REFERENCE_DBFS, FLOOR_DB).astype("f")

    def _gate(self, dbfs: Samples) -> Samples:
        self.levels_dbfs = np.concatenate([self.levels_dbfs, dbfs[-self.block :]])[-_ROOM_FRAMES:]
        room_dbfs = ndimage.maximum_filter1d(self.levels_dbfs, _STEADY_FRAMES).min(keepdims=True)
        threshold_db = (self._loudness_db(room_dbfs) + _ABOVE_ROOM_DB).clip(*_THRESHOLD_DB)
        above_db = ndimage.maximum_filter1d(self._loudness_db(dbfs), _HOLD_FRAMES) - threshold_db
        return np.asarray((above_db / _OPENING_DB).clip(0, 1))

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
