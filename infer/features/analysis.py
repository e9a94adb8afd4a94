"""Turn audio into features: a training slice as it is, and a source with its pauses and levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from infer.audio.grid import ANALYSIS_HOP, FRAME_RATE, VOICED, Samples
from infer.audio.loudness import ACTIVE_DB, loudness_db
from infer.audio.waveform import Audio, apply_envelope
from infer.features import background, pitch
from infer.features.background import find_hum
from infer.features.content import load_content_encoder, unload_encoder
from infer.features.encoder import ContentEncoder
from infer.features.frames import Features
from infer.features.pitch import Tracker, add_extreme_notes, classic_tracker, track_pitch
from infer.features.rmvpe import load_rmvpe
from infer.features.student import StudentEncoder
from infer.kernels.threads import parallel_map
from infer.options import CENTRES_CONTENT
from infer.pretrained.store import WeightStore
from infer.voice import EncoderSpec
from runtime.files.lazy_array import LazyArray
from runtime.messages import UNREPORTED, Reporter

Mask = NDArray[np.bool_]

# A phrase whose loudest frame lies outside this range is moved into it for the networks.
_USUAL_DB, _MAX_GAIN_DB = (-10.0, 8.0), 30.0
_PHRASE_FRAMES, _RAMP_FRAMES = 81, 11
# A sound this far above the room is more than the room.
_ABOVE_ROOM_DB, _LOUDEST_ROOM_DB, _PAUSE_FRAMES = 8.0, -10.0, 9
_SURE, _SURE_FRAMES, _SPEECH_SHARE = 0.9, 4, 0.2
_NOISY_DB = -30.0
_SOUNDING_DB, _WHISPER_FRAMES, _SYLLABLE_FRAMES = -25.0, FRAME_RATE + 1, 41

_SHORT_FRAMES = 12 * FRAME_RATE
_EXCERPT_PIECES = 30


@dataclass(frozen=True)
class FeatureExtractor:
    encoder: ContentEncoder
    tracker: Tracker

    def features(self, samples: LazyArray, reporter: Reporter = UNREPORTED) -> Features:
        """Extract the features of levelled audio on the analysis grid."""
        tracking, encoding = reporter.split([1, 12])
        loudness = loudness_db(samples)
        f0_hz, voicing = track_pitch(samples, loudness, self.tracker, tracking)
        return Features.of_tracks(f0_hz, voicing, loudness, self.encoder.encode(samples, encoding))


def load_extractor(
    engine: str, encoder: EncoderSpec, pitch_method: str, store: WeightStore, device: torch.device
) -> FeatureExtractor:
    content = load_content_encoder(encoder, CENTRES_CONTENT[engine], store, device)
    if pitch_method == "rmvpe":
        return FeatureExtractor(content, load_rmvpe(store.rmvpe(), device).track)
    return FeatureExtractor(content, classic_tracker(pitch_method))


def unload_models() -> None:
    unload_encoder()
    load_rmvpe.cache_clear()


@dataclass(frozen=True, kw_only=True)
class SourceAnalysis:
    """This holds what the networks get of a take, and what must be put back afterwards."""

    features: Features
    # How far each frame was turned up before the networks heard it.
    auto_gain_db: Samples
    pauses: Mask
    # Frames with no voiced syllable near them: whispers, breaths and noisy pauses.
    voiceless: Mask
    has_music: bool

    def part(self, start: int, stop: int) -> Self:
        return replace(
            self,
            features=self.features.part(start, stop),
            auto_gain_db=self.auto_gain_db[start:stop],
            pauses=self.pauses[start:stop],
            voiceless=self.voiceless[start:stop],
        )


def analyse(
    samples: LazyArray,
    tracker: Tracker,
    encoder: ContentEncoder | None,
    reporter: Reporter = UNREPORTED,
) -> SourceAnalysis:
    """Analyse levelled audio on the analysis grid. Without an encoder it gets no content."""
    tracking, encoding = reporter.split([1, 12])
    own_db = loudness_db(samples)
    floor_db = background.floor_db(own_db)
    auto_gain_db = _auto_gain_db(own_db, floor_db)
    gained = apply_envelope(
        samples, np.arange(len(own_db)) * ANALYSIS_HOP, 10 ** (auto_gain_db / 20)
    )
    gained_db = loudness_db(gained)

    def follow_pitch(reporter: Reporter = UNREPORTED) -> tuple[Samples, Samples, Mask]:
        pitch = track_pitch(gained, gained_db, tracker, reporter)
        f0_hz, voicing = add_extreme_notes(gained, gained_db, *pitch)
        return f0_hz, voicing, find_hum(samples, own_db, f0_hz, voicing)

    # A short clip is one chunk, and the student's steps are too small to keep two cores busy.
    if isinstance(encoder, StudentEncoder) and len(own_db) <= _SHORT_FRAMES:
        jobs: list[Callable[[], Any]] = [follow_pitch, partial(encoder.encode, gained)]
        (f0_hz, voicing, hum), content = parallel_map(call, jobs, len(jobs), encoder.device)
    else:
        f0_hz, voicing, hum = follow_pitch(tracking)
        content = encoder.encode(gained, encoding) if encoder else None
    has_music = _has_music(samples, own_db, voicing, hum)
    voicing[hum] = 0
    voiceless = _voiceless(gained_db, voicing, hum)
    voicing[voiceless] = 0
    room_db = np.minimum(floor_db + _ABOVE_ROOM_DB, _LOUDEST_ROOM_DB)
    is_room = hum | (own_db < room_db) & (voicing < VOICED)
    pauses = ndimage.binary_opening(is_room, np.ones(_PAUSE_FRAMES), border_value=1)
    # What the networks make of a clean pause is the voice's own room, and can stay.
    voiceless &= ndimage.maximum_filter1d(gained_db, _SYLLABLE_FRAMES // 2) > _NOISY_DB
    return SourceAnalysis(
        features=Features.of_tracks(f0_hz, voicing, gained_db, content),
        auto_gain_db=auto_gain_db,
        pauses=pauses,
        voiceless=voiceless | pauses & hum,
        has_music=has_music,
    )


def _auto_gain_db(own_db: Samples, floor_db: Samples) -> Samples:
    """Return the gain that brings each phrase, but not the room, to a level the networks know."""
    phrase_db = ndimage.maximum_filter1d(own_db, _PHRASE_FRAMES)
    most_db = (3 * (phrase_db - floor_db - _ABOVE_ROOM_DB)).clip(0, _MAX_GAIN_DB)
    auto_gain_db = np.minimum(phrase_db.clip(*_USUAL_DB) - phrase_db, most_db)
    return ndimage.uniform_filter1d(auto_gain_db, _RAMP_FRAMES)


def _voiceless(gained_db: Samples, voicing: Samples, hum: Mask) -> Mask:
    """Find the stretches with no real voicing. A whisper's resonances fool a tracker briefly."""
    sure = ndimage.binary_opening(voicing >= _SURE, np.ones(_SURE_FRAMES))
    sure_share, sounding_share = (
        ndimage.uniform_filter1d(each.astype(np.float32), _WHISPER_FRAMES)
        for each in (sure, (gained_db > _SOUNDING_DB) & ~hum)
    )
    spoken = sure & (sure_share > _SPEECH_SHARE * sounding_share)
    return ~ndimage.maximum_filter1d(spoken, _SYLLABLE_FRAMES)


def _has_music(samples: LazyArray, own_db: Samples, voicing: Samples, hum: Mask) -> bool:
    if not background.is_crowded(own_db):
        return False
    quiet = background.quietest_frames(own_db)
    is_explained = hum[quiet].mean() > 0.5 or background.never_rests(voicing, quiet)
    return not is_explained and background.has_notes(samples, quiet)


@dataclass(frozen=True)
class Contour:
    """This outlines a clip. If that is long, `tracks` covers pieces from all over."""

    tracks: Features
    # Each of their frames' place in the clip.
    frames: NDArray[np.integer]


def contour_of(source: Audio, pieces: int = _EXCERPT_PIECES) -> Contour:
    samples, _ = source.without_rumble().for_analysis()
    samples, frames = pitch.excerpt_of(samples, np.arange(len(samples) // ANALYSIS_HOP), pieces)
    return Contour(analyse(samples, classic_tracker("swiftf0"), None).features, frames)


def sounding_part(source: Audio, margin_seconds: float) -> tuple[int, int]:
    """Return the samples between which a clip has its sound, with that margin."""
    active = np.flatnonzero(loudness_db(source.without_rumble().for_analysis()[0]) > ACTIVE_DB)
    if not len(active):
        return 0, len(source.samples)
    start, end = active[0] / FRAME_RATE - margin_seconds, active[-1] / FRAME_RATE + margin_seconds
    return max(0, round(start * source.sample_rate)), min(
        len(source.samples), round(end * source.sample_rate)
    )
