"""Check recordings, as given or as a voice holds them, for flaws and for other speakers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import librosa
import numpy as np
from numpy.typing import NDArray

from infer.audio.grid import CONTENT_RATE
from infer.audio.read import read_recording
from infer.audio.sources import each_recording
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import DamagedFile, sha256_of
from runtime.messages import Flaw, Message, Monitor, Progress, Text, UnusableAudio
from train.dataset.flaws import (
    PitchAnalysis,
    Timbre,
    analyse_pitch,
    bandwidth_hz,
    clipped_share,
    signal_flaws,
)
from train.dataset.report import DatasetReport, FileReport, advice_for
from train.dataset.slices import read_joined
from train.dataset.slicing import find_slices, level_recording
from train.options import Cleaning
from train.project.record import REVIEW, Project, Recording, save_verdicts, slices_path

_MIN_RECORDINGS = 4
# An outlier's distance exceeds both this multiple of the median distance and this minimum.
_TIMES_USUAL, _MIN_DISTANCE = 2.0, 3.0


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


@dataclass(frozen=True, kw_only=True)
class _Findings:
    flaws: tuple[Text, ...] = ()
    timbre: Timbre | None = None


def review(folder: Path, should_stop: Callable[[], bool]) -> None:
    """Store a verdict on every recording. If it is stopped, the next review goes on from there."""
    recordings, found = Project.load(folder).recordings, []
    for recording in recordings:
        if should_stop():
            return
        with spooling_in(folder):
            found.append(_findings(folder, recording))
    flaws = {each.digest: seen.flaws for each, seen in zip(recordings, found, strict=True)}
    for odd in (recordings[index] for index in find_outliers([each.timbre for each in found])):
        flaws[odd.digest] += (str(other_speaker(odd.name)),)
    save_verdicts(folder, flaws)


def _findings(folder: Path, recording: Recording) -> _Findings:
    path = slices_path(folder, recording.digest).with_suffix(".json")
    with suppress(DamagedFile, FileNotFoundError):
        return REVIEW.load(_Findings, path)
    try:
        audio = read_joined(folder, recording)
        analysis = analyse_pitch(level_recording(audio, recording.name, Cleaning()), recording.name)
    except (DamagedFile, UnusableAudio) as error:
        return _Findings(flaws=(str(error),))
    # Without its rests, a separated song never falls quiet, which would pass for noise.
    is_flawed = analysis.background and not recording.is_separated
    findings = _Findings(
        flaws=(str(analysis.background),) if is_flawed else (), timbre=analysis.timbre
    )
    REVIEW.write_json(path, asdict(findings))
    return findings
