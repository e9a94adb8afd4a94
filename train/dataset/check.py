"""Check a set of recordings before training, and find those that seem to be of another speaker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import librosa
import numpy as np
from numpy.typing import NDArray

from infer.audio.loudness import ACTIVE_DB
from infer.audio.rates import ANALYSIS_HOP, ANALYSIS_RATE, CONTENT_RATE, FRAME_RATE, VOICED, Samples
from infer.audio.read import read_recording
from infer.audio.sources import each_recording
from infer.features.pitch import classic_tracker, excerpt_of, track_pitch
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import sha256_of
from runtime.messages import Flaw, Message, UnusableAudio
from runtime.progress import Monitor, Progress
from train.dataset.flaws import background_flaw, bandwidth_hz, clipped_share, signal_flaws
from train.dataset.report import DatasetReport, FileReport, advice_for
from train.dataset.slicing import LevelledRecording, find_slices, level_recording
from train.options import Cleaning

_COEFFICIENTS = 20
# Timbre is compared only up to here, where even a telephone agrees with a studio.
_HIGHEST_HZ = 3600
_MIN_VOICED_FRAMES, _MIN_RECORDINGS = FRAME_RATE // 2, 4
# An outlier's distance exceeds both this multiple of the median distance and this minimum.
_TIMES_USUAL, _MIN_DISTANCE = 2.0, 3.0
# Pitch and timbre come from at most this many pieces of a file: two minutes in all.
_EXCERPT_PIECES = 12


@dataclass(frozen=True, kw_only=True)
class Timbre:
    """A timbre holds statistics of a recording's voiced frames: their MFCCs and their pitch."""

    mean: NDArray[np.float64]
    covariance: NDArray[np.float64]
    frames: int


@dataclass(frozen=True, kw_only=True)
class PitchAnalysis:
    """This is what tracking a recording's pitch tells about it."""

    background: Flaw | None = None
    timbre: Timbre | None = None
    voiced_hz: Samples = field(default_factory=lambda: np.empty(0, np.float32))
    # The seconds of the recording that each value of `voiced_hz` stands for.
    weight: float = 0.0


@dataclass(frozen=True)
class _Inspection:
    report: FileReport
    digest: str | None = None
    analysis: PitchAnalysis = field(default_factory=PitchAnalysis)


def inspect(
    files: Sequence[Path], scratch: Path, cleaning: Cleaning, monitor: Monitor
) -> DatasetReport:
    found: list[_Inspection] = []
    originals: dict[str, Path] = {}
    for fraction, _, shown, file in each_recording(files, scratch):
        monitor.report_or_stop(
            Progress(stage=Message("Checking the recordings"), fraction=fraction)
        )
        with spooling_in(scratch):
            inspected = _inspect(file, shown, cleaning)
        if inspected.digest and (first := originals.setdefault(inspected.digest, shown)) != shown:
            inspected = _Inspection(replace(inspected.report, duplicate_of=first, usable_seconds=0))
        found.append(inspected)
    reports = [each.report for each in found]
    for index in find_outliers([each.analysis.timbre for each in found]):
        reports[index] = _with_flaws(reports[index], [other_speaker(reports[index].path.name)])
    pitch_hz, pitch_seconds = _pitch_summary([each.analysis for each in found])
    return DatasetReport(
        files=tuple(reports),
        usable_minutes=sum(report.usable_seconds for report in reports) / 60,
        pitch_hz=pitch_hz,
        pitch_seconds=pitch_seconds,
        advice=tuple(advice_for(reports, pitch_hz is not None)),
    )


def _inspect(file: Path | UnusableAudio, shown: Path, cleaning: Cleaning) -> _Inspection:
    report = FileReport(path=shown, status="ok")
    try:
        if isinstance(file, UnusableAudio):
            raise file
        decoded = read_recording(file)
        audio = decoded.audio
        report = replace(
            report,
            seconds=audio.seconds,
            sample_rate=audio.sample_rate,
            channels=decoded.unmixed.channels,
        )
        recording = level_recording(audio, file.name, cleaning)
    except UnusableAudio as error:
        return _Inspection(replace(_with_flaws(report, [error.flaw]), status="refused"))
    analysis, reach_hz = analyse_pitch(recording, file.name), bandwidth_hz(audio)
    report = replace(
        report,
        usable_seconds=sum(map(len, find_slices(recording.loudness_db, cleaning))) / CONTENT_RATE,
        bandwidth_hz=reach_hz,
        clipped_share=clipped_share(audio),
        noise_db=recording.room_db,
        median_pitch_hz=float(np.median(analysis.voiced_hz)) if len(analysis.voiced_hz) else None,
    )
    flaws = [*decoded.flaws, *signal_flaws(audio, reach_hz, file.name)]
    flaws += filter(None, [analysis.background])
    return _Inspection(_with_flaws(report, flaws), sha256_of(file), analysis)


def analyse_pitch(recording: LevelledRecording, name: str) -> PitchAnalysis:
    analysed, loudness = excerpt_of(recording.analysed, recording.loudness_db, _EXCERPT_PIECES)
    excerpt = replace(recording, analysed=analysed, loudness_db=loudness)
    f0_hz, voicing = track_pitch(excerpt.analysed, excerpt.loudness_db, classic_tracker("swiftf0"))
    voiced = (voicing >= VOICED) & (excerpt.loudness_db > ACTIVE_DB)
    return PitchAnalysis(
        background=background_flaw(excerpt, voicing, name),
        timbre=timbre_of(analysed, f0_hz, voiced),
        voiced_hz=f0_hz[voiced],
        weight=len(recording.loudness_db) / len(excerpt.loudness_db) / FRAME_RATE,
    )


def other_speaker(name: str) -> Flaw:
    problem = Message(
        "sounds unlike the rest, as another speaker or a very different microphone would"
    )
    return Flaw(name, "other-speaker", problem, Message("If so, leave it out"))


def _with_flaws(report: FileReport, flaws: Sequence[Flaw]) -> FileReport:
    return replace(
        report,
        status="warn" if flaws else report.status,
        causes=(*report.causes, *(flaw.cause for flaw in flaws)),
        messages=(*report.messages, *map(str, flaws)),
    )


def _pitch_summary(
    found: Sequence[PitchAnalysis],
) -> tuple[tuple[float, float, float] | None, dict[int, float]]:
    if not any(len(each.voiced_hz) for each in found):
        return None, {}
    f0_hz = np.concatenate([each.voiced_hz for each in found])
    seconds = np.concatenate([np.full(len(each.voiced_hz), each.weight) for each in found])
    shares = [0.05, 0.5, 0.95]
    low, median, high = np.quantile(f0_hz, shares, weights=seconds, method="inverted_cdf")
    totals = np.bincount(np.rint(librosa.hz_to_midi(f0_hz)).astype(int), seconds)
    by_note = {note: round(float(total), 2) for note, total in enumerate(totals) if total}
    return (float(low), float(median), float(high)), by_note


def timbre_of(samples: Samples, f0_hz: Samples, voiced: NDArray[np.bool_]) -> Timbre | None:
    if voiced.sum() < _MIN_VOICED_FRAMES:
        return None
    cepstra = librosa.feature.mfcc(
        y=samples,
        sr=ANALYSIS_RATE,
        n_mfcc=_COEFFICIENTS,
        n_fft=512,
        hop_length=ANALYSIS_HOP,
        n_mels=32,
        fmin=80,
        fmax=_HIGHEST_HZ,
    )
    # The first coefficient is only the level.
    rows = np.vstack([cepstra[1:, : len(voiced)], np.log2(f0_hz)])[:, voiced].astype(np.float64)
    return Timbre(mean=rows.mean(axis=1), covariance=np.cov(rows), frames=rows.shape[1])


def find_outliers(timbres: Sequence[Timbre | None]) -> list[int]:
    known = {index: timbre for index, timbre in enumerate(timbres) if timbre}
    if len(known) < _MIN_RECORDINGS:
        return []
    apart = _mahalanobis_distances(list(known.values()))
    limit = max(_MIN_DISTANCE, _TIMES_USUAL * float(np.median(apart)))
    return [index for index, distance in zip(known, apart, strict=True) if distance > limit]


def _mahalanobis_distances(timbres: Sequence[Timbre]) -> NDArray[np.float64]:
    """Return each one's distance from the median, in units of the variation within a recording."""
    means, weights = np.stack([t.mean for t in timbres]), [t.frames for t in timbres]
    middle = np.quantile(means, 0.5, axis=0, weights=np.array(weights), method="inverted_cdf")
    within = np.average([t.covariance for t in timbres], axis=0, weights=weights)
    offsets = means - middle
    return np.sqrt(np.einsum("ni,ij,nj->n", offsets, np.linalg.pinv(within), offsets))
