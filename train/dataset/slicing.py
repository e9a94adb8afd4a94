"""Level a recording, turn its steady noise down, and cut it into slices at its pauses."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from infer.audio.grid import CONTENT_RATE, FRAMES_PER_CONTENT, Samples, rate_at_least
from infer.audio.loudness import ACTIVE_DB, loudness_db
from infer.audio.waveform import Audio
from infer.effects.timbre import denoise
from infer.features.background import room_db
from runtime.files.lazy_array import LazyArray, joined, part_of, peak_of
from runtime.messages import Message, UnusableAudio
from train.options import Cleaning

_SHORTEST_SECONDS = 0.25
_SILENT_PEAK = 1e-4
# All lengths here count content frames, so that every cut lies on the content grid.
_SHORTEST_SHARE = 0.3
_MARGIN = CONTENT_RATE // 4
_CUT_SMOOTHING = CONTENT_RATE // 10
# A breath is far below speech but above the room, so silence is measured up from the room.
_ABOVE_ROOM_DB = 6.0
_ALWAYS_SILENT_DB = -60.0


@dataclass(frozen=True, kw_only=True)
class LevelledRecording:
    """This is a recording without rumble, at the level that all later stages expect."""

    audio: Audio
    analysed: LazyArray
    loudness_db: Samples
    cleaning: Cleaning

    @property
    def room_db(self) -> float:
        """Return the level of the quietest moments, relative to the loud ones."""
        return room_db(self.loudness_db)

    def slices(self) -> list[Audio]:
        """Return the slices, at the lowest voice rate that loses nothing."""
        own, cleaning = self.audio.sample_rate, self.cleaning
        rate = rate_at_least(own)
        audio, size = Audio(self.audio.on_grid(rate), rate), rate // CONTENT_RATE
        if cleaning.denoise_db:
            audio = denoise(audio, self.loudness_db, cleaning.denoise_db)
        slices = []
        for frames in find_slices(self.loudness_db, cleaning):
            runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
            parts = [part_of(audio.samples, run[0] * size, (run[-1] + 1) * size) for run in runs]
            slices.append(Audio(joined(parts), rate))
        return slices


def level_recording(audio: Audio, name: str, cleaning: Cleaning) -> LevelledRecording:
    if audio.seconds < _SHORTEST_SECONDS:
        problem = Message("is only {seconds} seconds long", seconds=f"{audio.seconds:.2f}")
        raise UnusableAudio(
            name, "too-short", problem, Message("Use recordings of a second or more")
        )
    audio = audio.without_rumble(cleaning.high_pass_hz)
    analysed, gain = audio.for_analysis()
    loudness = loudness_db(analysed)
    if peak_of(audio.samples) < _SILENT_PEAK or loudness.max() <= ACTIVE_DB:
        hint = Message("Check the microphone and record it again")
        raise UnusableAudio(name, "silent", Message("is silent"), hint)
    return LevelledRecording(
        audio=audio.scaled(gain), analysed=analysed, loudness_db=loudness, cleaning=cleaning
    )


def find_slices(loudness_db: Samples, cleaning: Cleaning) -> list[NDArray[np.intp]]:
    """Return each slice as the indices of its content frames. Long pauses are shortened."""
    level_db = loudness_db.reshape(-1, FRAMES_PER_CONTENT).max(axis=1)
    above_room_db = np.percentile(level_db, 5) + _ABOVE_ROOM_DB
    silence_db = cleaning.silence_db or np.clip(above_room_db, _ALWAYS_SILENT_DB, ACTIVE_DB)
    sounding = level_db > silence_db
    kept = np.flatnonzero(ndimage.maximum_filter1d(sounding, 2 * _MARGIN + 1))
    if len(kept) == 0:
        return []
    smooth_db = ndimage.uniform_filter1d(level_db[kept], _CUT_SMOOTHING)
    cuts = _quietest_cuts(smooth_db, int(cleaning.slice_seconds * CONTENT_RATE))
    return [kept[start:stop] for start, stop in pairwise(cuts)]


def _quietest_cuts(level_db: Samples, longest: int) -> list[int]:
    cuts, shortest = [0], round(_SHORTEST_SHARE * longest)
    while len(level_db) - cuts[-1] > longest:
        earliest = cuts[-1] + shortest
        latest = min(cuts[-1] + longest, len(level_db) - shortest)
        cuts.append(earliest + int(level_db[earliest:latest].argmin()))
    return [*cuts, len(level_db)]
