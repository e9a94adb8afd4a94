"""Track pitch and voicing on the frame grid, also for notes beyond the trackers' range."""

import functools
import importlib.machinery
import importlib.util
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage
from swift_f0 import SwiftF0

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE, VOICED, Samples, plan_chunks
from runtime.files.lazy_array import LazyArray, blocks
from runtime.messages import UNREPORTED, Reporter, VoicewrightError

Track = NDArray[np.float64]
# From samples, and which frames are audible, to f0 (0 where there is none) and voicing.
Tracker = Callable[[Samples, NDArray[np.bool_]], tuple[Track, Track]]

ADD_PYWORLD = (
    "install a C++ compiler, and then start Voicewright's launcher or run "
    "“pip install pyworld==0.3.5”"
)
LOWEST_HZ, HIGHEST_HZ = 50.0, 1400.0
_UNVOICED_HZ = 150.0
_CHUNK_FRAMES, _CONTEXT_FRAMES = 30 * FRAME_RATE, FRAME_RATE // 2
_PIECE_FRAMES = 10 * FRAME_RATE

_WINDOW = np.hanning(4 * ANALYSIS_HOP).astype(np.float32)
_FFT_SIZE = 1024
_LAGS = np.arange(1, round(ANALYSIS_RATE / LOWEST_HZ))
# How far, in octaves, the waveform's own period may lie from the tracker's estimate.
_SEARCH_WHEN_SURE, _SEARCH_WHEN_UNSURE = 0.12, 0.35
# Voicing rises from 0 to 1 between these two correlations with the next period.
_APERIODIC, _PERIODIC = 0.3, 0.65
_TRUSTED_CORRELATION = 0.4
# Mains hum in a pause is periodic too.
_QUIETEST_REFINED_DB = -40.0

# Beyond the trackers' range, only a clear note of some length counts. An S can whistle.
_NOTE_FRAMES, _NOTE_DB, _CLEAR = 12, -25.0, 0.8
_NEAR_LOWEST_HZ, _NEAR_HIGHEST_HZ = 54.0, 1300.0
# A second look takes time, so it is taken only where the tracker is in doubt for this long.
_DOUBT_FRAMES = 18
_CROSSING_BLOCK = 4096 * ANALYSIS_HOP


def track_pitch(
    samples: LazyArray, loudness_db: Samples, tracker: Tracker, reporter: Reporter = UNREPORTED
) -> tuple[Samples, Samples]:
    """Return f0 in Hz, with gaps filled, and voicing from 0 to 1, for levelled analysis audio."""
    f0_parts, voicing_parts = [], []
    for chunk in reporter.over(plan_chunks(len(loudness_db), _CHUNK_FRAMES, _CONTEXT_FRAMES)):
        piece = samples[chunk.times(ANALYSIS_HOP).context]
        audible = loudness_db[chunk.context] > _QUIETEST_REFINED_DB
        f0_hz, voicing = tracker(piece, audible)
        f0_parts.append(f0_hz[chunk.kept])
        voicing_parts.append(voicing[chunk.kept])
    f0_hz, voicing = np.concatenate(f0_parts), np.concatenate(voicing_parts)
    frames = np.arange(len(f0_hz), dtype=np.float64)
    return _fill(frames, frames, f0_hz).astype(np.float32), voicing.astype(np.float32)


def excerpt_of(
    samples: LazyArray, track: NDArray[Any], pieces: int
) -> tuple[Samples, NDArray[Any]]:
    """Return analysis audio and a track of it, cut to at most that many spread-out 10 s pieces."""
    if len(track) <= pieces * _PIECE_FRAMES:
        return samples[:], track
    starts = np.linspace(0, len(track) - _PIECE_FRAMES, pieces).astype(int)
    heard = [samples[n * ANALYSIS_HOP : (n + _PIECE_FRAMES) * ANALYSIS_HOP] for n in starts]
    return np.concatenate(heard), track[(starts[:, None] + np.arange(_PIECE_FRAMES)).ravel()]


def classic_tracker(method: str, detector: SwiftF0 | None = None) -> Tracker:
    def track(samples: Samples, audible: NDArray[np.bool_]) -> tuple[Track, Track]:
        if method == "swiftf0":
            return _refine(samples, *_swiftf0(samples, detector or swift_detector()), audible)
        return _refine(samples, *_world(samples, method), audible)

    return track


def is_installed(method: str) -> bool:
    return method not in ("harvest", "dio") or importlib.util.find_spec("pyworld") is not None


@functools.cache
def load_pyworld() -> ModuleType:
    """Load only pyworld's compiled part, because its package imports the defunct pkg_resources."""
    package = importlib.util.find_spec("pyworld")
    locations = package.submodule_search_locations if package else None
    spec = importlib.machinery.PathFinder.find_spec("pyworld.pyworld", locations or [])
    if spec is None or spec.loader is None:
        raise VoicewrightError(
            "Harvest and DIO need pyworld, which is not installed. Use the pitch method swiftf0, "
            f"or {ADD_PYWORLD}."
        )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _fill(wanted: Track, times: Track, f0_hz: Track) -> Track:
    """Read a track at the wanted times, gliding across its zeros."""
    known = f0_hz > 0
    if not known.any():
        return np.full(len(wanted), _UNVOICED_HZ)
    return np.exp(np.interp(wanted, times[known], np.log(f0_hz[known])))


@functools.cache
def swift_detector() -> SwiftF0:
    return SwiftF0(spin=False)  # Spinning threads would take the cores from torch.


def _swiftf0(samples: Samples, detector: SwiftF0) -> tuple[Track, Track]:
    found = detector.detect(samples, ANALYSIS_RATE, fmin=LOWEST_HZ, fmax=HIGHEST_HZ)
    times = np.arange(len(samples) // ANALYSIS_HOP) / FRAME_RATE
    f0_hz = _fill(times, found.timestamps, found.pitch_hz * (found.confidence >= VOICED))
    return f0_hz, np.interp(times, found.timestamps, found.confidence)


def _world(samples: Samples, method: str) -> tuple[Track, Track]:
    estimate = getattr(load_pyworld(), method)
    f0_hz, _ = estimate(
        samples.astype(np.float64),
        ANALYSIS_RATE,
        f0_floor=LOWEST_HZ,
        f0_ceil=HIGHEST_HZ,
        frame_period=1000 / FRAME_RATE,
    )
    frames = np.arange(len(samples) // ANALYSIS_HOP, dtype=np.float64)
    f0_hz = f0_hz[: len(frames)]
    return _fill(frames, frames, f0_hz), (f0_hz > 0).astype(np.float64)


def _refine(
    samples: Samples, f0_hz: Track, voicing: Track, audible: NDArray[np.bool_]
) -> tuple[Track, Track]:
    """Snap to the waveform's own period nearby; f0 is 0 where neither source is sure.

    Trackers are good at the octave but blur quick glides and the edges of notes.
    """
    correlation = _autocorrelation(samples)
    before, at, after = (correlation[:, _LAGS + offset] for offset in (-1, 0, 1))
    sure = voicing >= VOICED
    reach = np.where(sure, _SEARCH_WHEN_SURE, _SEARCH_WHEN_UNSURE)[:, None]
    near = np.abs(np.log2(_LAGS) + np.log2(f0_hz / ANALYSIS_RATE)[:, None]) < reach
    heights = np.where(near & (at > before) & (at >= after), at, 0)
    best = (np.arange(len(heights)), heights.argmax(axis=1))
    trusted = (heights[best] > _TRUSTED_CORRELATION) & audible
    # The top of the parabola through the peak and its two neighbours.
    curvature = np.minimum(before[best] - 2 * at[best] + after[best], -1e-9)
    lag = _LAGS[best[1]] + np.clip((before[best] - after[best]) / (2 * curvature), -0.5, 0.5)
    periodicity = np.interp(heights[best], [_APERIODIC, _PERIODIC], [0, 1]) * trusted
    return np.where(trusted, ANALYSIS_RATE / lag, f0_hz * sure), np.maximum(voicing, periodicity)


def _autocorrelation(samples: Samples) -> Samples:
    """Return the autocorrelation, [frames, lags], which is 1 at a perfectly repeating period."""
    padded = np.pad(samples, len(_WINDOW) // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, len(_WINDOW))[::ANALYSIS_HOP][:-1]
    windowed = np.vstack([(frames - frames.mean(axis=1, keepdims=True)) * _WINDOW, _WINDOW])
    raw = fft.irfft(np.square(np.abs(fft.rfft(windowed, _FFT_SIZE))))[:, : _LAGS[-1] + 2]
    normalised = raw / (raw[:, :1] + 1e-12)
    return normalised[:-1] / normalised[-1]


def add_extreme_notes(
    samples: LazyArray, loudness_db: Samples, f0_hz: Samples, voicing: Samples
) -> tuple[Samples, Samples]:
    """Add the notes from 25 to 4,000 Hz that lie outside a tracker's range to its result."""
    f0_hz, voicing = f0_hz.copy(), voicing.copy()
    loud = ndimage.maximum_filter1d(loudness_db, 3) > _NOTE_DB
    # A note crosses zero at least as often as a sine of its pitch does.
    shrill = _crossings_hz(samples) > _NEAR_HIGHEST_HZ
    unsure = ndimage.uniform_filter1d(voicing, _NOTE_FRAMES) < _CLEAR
    deep = ~shrill & (unsure | (f0_hz < _NEAR_LOWEST_HZ))
    # At half or twice the speed, the note lies well within SwiftF0's range.
    for doubtful, speed in ((shrill, 0.5), (deep, 2)):
        for span in _spans_of(doubtful & loud):
            piece = samples[span.start * ANALYSIS_HOP : span.stop * ANALYSIS_HOP]
            found = swift_detector().detect(piece, speed * ANALYSIS_RATE)
            times = np.arange(span.stop - span.start) / (speed * FRAME_RATE)
            hz = np.interp(times, found.timestamps, found.pitch_hz) / speed
            clear = np.interp(times, found.timestamps, found.confidence) > _CLEAR
            beyond = hz > _NEAR_HIGHEST_HZ if speed < 1 else hz < _NEAR_LOWEST_HZ
            note = ndimage.binary_opening(clear & beyond, np.ones(_NOTE_FRAMES))
            f0_hz[span][note], voicing[span][note] = hz[note], 1
    return f0_hz, voicing


def _crossings_hz(samples: LazyArray) -> Samples:
    hops = (np.signbit(each).reshape(-1, ANALYSIS_HOP) for each in blocks(samples, _CROSSING_BLOCK))
    crossings = np.concatenate([np.diff(each).sum(axis=1) for each in hops])
    return ndimage.uniform_filter1d(crossings.astype(np.float32), 3) * FRAME_RATE / 2


def _spans_of(frames: NDArray[np.bool_]) -> Iterator[slice]:
    """Yield the long runs among the frames, with some context, in pieces of a bounded length."""
    runs = ndimage.binary_opening(frames, np.ones(_DOUBT_FRAMES))
    labels, _ = ndimage.label(ndimage.maximum_filter1d(runs, 2 * _NOTE_FRAMES + 1))
    for (run,) in ndimage.find_objects(labels):
        for chunk in plan_chunks(run.stop - run.start, _CHUNK_FRAMES, _NOTE_FRAMES):
            yield slice(run.start + chunk.context_start, run.start + chunk.context_stop)
