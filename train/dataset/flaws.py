"""Listen to one recording for clipping, noise, music and a narrow bandwidth."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import fft, ndimage

from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE, VOICE_RATES, VOICED, Samples
from infer.audio.loudness import ACTIVE_DB
from infer.audio.waveform import Audio
from infer.features.background import has_notes, is_crowded, never_rests, quietest_frames
from infer.features.pitch import classic_tracker, excerpt_of, track_pitch
from runtime.files.lazy_array import blocks, peak_of, spans
from runtime.messages import Flaw, Message
from train.dataset.report import HAS_MUSIC
from train.dataset.slicing import LevelledRecording

_MAX_CLIPPED_SHARE = 0.005
_FLAT_SAMPLES = 3
_QUIET_PEAK = 10 ** (-40 / 20)
# This is just above a telephone's band. A short sentence without an S may not reach much higher.
_MIN_BANDWIDTH_HZ = 4500
_BIN_HZ = 250
_LOWEST_HZ = 3000
_RANGE_DB = 90.0
# Resamplers and codecs leave a cliff.
_CLIFF_DB = 20.0
_CLIFF_BINS = 4
# So does a voice, above its last strong formant, but its breath and consonants go on beyond that.
_LAST_FORMANT_HZ, _BREATH_DB = 6000, 55.0
_MAX_WINDOWS, _WINDOWS_AT_ONCE = 20_000, 500
_BLACKMAN_HARRIS = np.array([0.35875, -0.48829, 0.14128, -0.01168])
# A sliver at the top of the band is not worth the next rate up.
_COVERAGE = 0.95
# The pitch comes from at most this many pieces of a file: two minutes in all.
_EXCERPT_PIECES = 12


def signal_flaws(audio: Audio, bandwidth_hz: float, name: str) -> list[Flaw]:
    """Return the flaws in the bandwidth, clipping and level of the audio as it was decoded."""
    found = []
    if audio.sample_rate < ANALYSIS_RATE or bandwidth_hz < _MIN_BANDWIDTH_HZ:
        problem = Message(
            "holds nothing above {khz} kHz, so it sounds muffled", khz=f"{bandwidth_hz / 1000:.1f}"
        )
        found.append(
            Flaw(name, "low-sample-rate", problem, Message("Record at 44.1 kHz if you can"))
        )
    if (share := clipped_share(audio)) > _MAX_CLIPPED_SHARE:
        problem = Message(
            "has {share} of its samples clipped, and the voice would learn to distort",
            share=f"{share:.0%}",
        )
        found.append(
            Flaw(name, "clipping", problem, Message("Leave it out, or record with less gain"))
        )
    if (peak := peak_of(audio.samples)) < _QUIET_PEAK:
        problem = Message(
            "peaks at {db} dB, so its hiss is turned up with it", db=round(20 * np.log10(peak))
        )
        found.append(Flaw(name, "very-quiet", problem, Message("Record closer, or with more gain")))
    return found


def background_flaw(recording: LevelledRecording, voicing: Samples, name: str) -> Flaw | None:
    """Return a flaw if there is music or noise in the recording's quietest frames."""
    if not is_crowded(recording.loudness_db):
        return None
    if has_notes(recording.analysed, quiet := quietest_frames(recording.loudness_db)):
        if never_rests(voicing, quiet):
            return None
        return Flaw(name, "music", HAS_MUSIC, Message("Leave it out, or have the music taken out"))
    problem = Message("has noise only {db} dB below the voice", db=round(-recording.room_db))
    hint = Message("Leave it out, use noise reduction, or record in a quieter room")
    return Flaw(name, "noise", problem, hint)


def clipped_share(audio: Audio) -> float:
    """Return the share of samples at the audio's own peak, since it may have been turned down.

    A clean tone dwells at its peak too, but as long just below it. A clipped one is flat.
    """
    peak, at_peak, flat, just_below = peak_of(audio.samples), 0, 0, 0
    for block in map(np.abs, blocks(audio.samples)):
        top = block >= 0.999 * peak
        at_peak += int(top.sum())
        flat += int(ndimage.binary_opening(top, np.ones(_FLAT_SAMPLES)).sum())
        just_below += int(np.sum(~top & (block >= 0.995 * peak)))
    return at_peak / len(audio.samples) if flat > 2 * just_below else 0.0


def bandwidth_hz(audio: Audio) -> float:
    size = audio.sample_rate // _BIN_HZ * 4
    hop = max(size // 2, len(audio.samples) // _MAX_WINDOWS)
    starts, power = range(0, len(audio.samples) - size + 1, hop), np.zeros(size // 2)
    window = np.cos(2 * np.pi * np.outer(np.arange(size) / size, range(4))) @ _BLACKMAN_HARRIS
    for group in spans(len(starts), _WINDOWS_AT_ONCE):
        windows = np.stack([audio.samples[start : start + size] for start in starts[group]])
        power += np.square(np.abs(fft.rfft(windows * window)[:, :-1])).sum(axis=0) / len(starts)
    level_db = 10 * np.log10(power[: len(power) // 4 * 4].reshape(-1, 4).mean(axis=1) + 1e-30)
    highest_from = np.maximum.accumulate(level_db[::-1])[::-1]
    for index in range(_LOWEST_HZ // _BIN_HZ, len(level_db)):
        is_cliff = highest_from[index - _CLIFF_BINS] - highest_from[index] > _CLIFF_DB
        depth_db = highest_from[0] - highest_from[index]
        may_be_voice = index * _BIN_HZ < _LAST_FORMANT_HZ and depth_db < _BREATH_DB
        if (is_cliff and not may_be_voice) or depth_db > _RANGE_DB:
            return float(index * _BIN_HZ)
    return audio.sample_rate / 2


def rate_for(bandwidths_hz: Sequence[float], seconds: Sequence[float]) -> int:
    """Return the lowest voice rate that covers the bandwidth of at least half of the audio."""
    typical_hz = np.quantile(bandwidths_hz, 0.5, weights=seconds, method="inverted_cdf")
    wide_enough = (rate for rate in VOICE_RATES if rate / 2 >= _COVERAGE * typical_hz)
    return next(wide_enough, VOICE_RATES[-1])


@dataclass(frozen=True, kw_only=True)
class PitchAnalysis:
    """This is what tracking a recording's pitch tells about it."""

    background: Flaw | None = None
    voiced_hz: Samples = field(default_factory=lambda: np.empty(0, np.float32))
    # The seconds of the recording that each value of `voiced_hz` stands for.
    weight: float = 0.0


def analyse_pitch(recording: LevelledRecording, name: str) -> PitchAnalysis:
    analysed, loudness = excerpt_of(recording.analysed, recording.loudness_db, _EXCERPT_PIECES)
    excerpt = replace(recording, analysed=analysed, loudness_db=loudness)
    f0_hz, voicing = track_pitch(excerpt.analysed, excerpt.loudness_db, classic_tracker("swiftf0"))
    voiced = (voicing >= VOICED) & (excerpt.loudness_db > ACTIVE_DB)
    return PitchAnalysis(
        background=background_flaw(excerpt, voicing, name),
        voiced_hz=f0_hz[voiced],
        weight=len(recording.loudness_db) / len(excerpt.loudness_db) / FRAME_RATE,
    )
