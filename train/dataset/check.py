"""Check recordings, as given or as a voice holds them, for flaws and for other people."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import librosa
import numpy as np

from infer.audio.grid import CONTENT_RATE
from infer.audio.read import read_recording
from infer.audio.sources import each_recording
from infer.speakers.report import Person
from infer.speakers.survey import Survey
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import DamagedFile, sha256_of
from runtime.messages import Flaw, Message, Monitor, Progress, Text, UnusableAudio
from train.dataset.flaws import (
    PitchAnalysis,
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


@dataclass(frozen=True)
class _Inspection:
    report: FileReport
    analysis: PitchAnalysis = field(default_factory=PitchAnalysis)


def inspect(
    files: Sequence[Path], scratch: Path, cleaning: Cleaning, monitor: Monitor
) -> DatasetReport:
    found: list[_Inspection] = []
    originals, survey = dict[str, Path](), Survey()
    for fraction, _, shown, file in each_recording(files, scratch):
        monitor.report_or_stop(
            Progress(stage=Message("Checking the recordings"), fraction=fraction)
        )
        with spooling_in(scratch):
            inspected = _inspect(file, shown, cleaning, originals, survey)
        found.append(inspected)
    others = _other_speakers(survey.people)
    reports = [
        # Heavy clipping makes anybody sound like somebody else.
        own if "clipping" in own.causes else _with_flaws(own, others.get(own.path, []))
        for own in (each.report for each in found)
    ]
    pitch_hz, pitch_seconds = _pitch_summary([each.analysis for each in found])
    return DatasetReport(
        files=tuple(reports),
        usable_minutes=sum(report.usable_seconds for report in reports) / 60,
        pitch_hz=pitch_hz,
        pitch_seconds=pitch_seconds,
        people=tuple(survey.people),
        advice=tuple(advice_for(reports, survey.people, pitch_hz is not None)),
    )


def _inspect(
    file: Path | UnusableAudio,
    shown: Path,
    cleaning: Cleaning,
    originals: dict[str, Path],
    survey: Survey,
) -> _Inspection:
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
    report = _with_flaws(report, flaws)
    if (first := originals.setdefault(sha256_of(file), shown)) != shown:
        return _Inspection(replace(report, duplicate_of=first, usable_seconds=0))
    survey.add(shown, decoded)
    return _Inspection(report, analysis)


def _other_speakers(people: Sequence[Person]) -> dict[Path, list[Flaw]]:
    """Return a flaw for each file that holds somebody besides the one who speaks the most."""
    heard = defaultdict(list)
    for person in sorted((p for p in people if not p.is_music), key=lambda p: -p.seconds)[1:]:
        for path in {turn.path for turn in person.turns}:
            heard[path].append(person.title)
    hint = "Training takes only one person"
    return {
        path: [Flaw(path.name, "other-speaker", f"holds another speaker: {', '.join(who)}", hint)]
        for path, who in heard.items()
    }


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


@dataclass(frozen=True, kw_only=True)
class _Findings:
    flaws: tuple[Text, ...] = ()
    # Of the selection that was heard.
    digest: str = ""


def review(folder: Path, should_stop: Callable[[], bool]) -> None:
    """Store a verdict on every recording. If it is stopped, the next review goes on from there."""
    recordings, found = Project.load(folder).recordings, []
    for recording in recordings:
        if should_stop():
            return
        with spooling_in(folder):
            found.append(_findings(folder, recording))
    save_verdicts(folder, {r.digest: own.flaws for r, own in zip(recordings, found, strict=True)})


def _findings(folder: Path, recording: Recording) -> _Findings:
    path = slices_path(folder, recording.digest).with_suffix(".json")
    with suppress(DamagedFile, FileNotFoundError):
        if (known := REVIEW.load(_Findings, path)).digest == recording.digest:
            return known
    if not recording.seconds:
        return _Findings()
    try:
        audio = read_joined(folder, recording)
        analysis = analyse_pitch(level_recording(audio, recording.name, Cleaning()), recording.name)
    except (DamagedFile, UnusableAudio) as error:
        return _Findings(flaws=(str(error),))
    # Without its rests, a separated song never falls quiet, which would pass for noise.
    is_flawed = analysis.background and not recording.is_separated
    findings = _Findings(
        flaws=(str(analysis.background),) if is_flawed else (), digest=recording.digest
    )
    REVIEW.write_json(path, asdict(findings))
    return findings
