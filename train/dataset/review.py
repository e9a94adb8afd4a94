"""Review a voice's recordings as training will hear them, for noise, music and other speakers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from runtime.files.lazy_array import spooling_in
from runtime.files.storage import DamagedFile
from runtime.messages import UnusableAudio
from runtime.validation import Text
from train.dataset.check import Timbre, analyse_pitch, find_outliers, other_speaker
from train.dataset.slices import read_joined
from train.dataset.slicing import level_recording
from train.options import Cleaning
from train.project.record import REVIEW, Project, Recording, save_verdicts, slices_path


@dataclass(frozen=True, kw_only=True)
class _Findings:
    flaws: tuple[Text, ...] = ()
    # A timbre's mean, covariance and frames.
    timbre: tuple[list[float], list[list[float]], int] | None = None


def review(folder: Path, should_stop: Callable[[], bool]) -> None:
    """Store a verdict on every recording. If it is stopped, the next review goes on from there."""
    recordings, found = Project.load(folder).recordings, []
    for recording in recordings:
        if should_stop():
            return
        with spooling_in(folder):
            found.append(_findings(folder, recording))
    timbres = [_timbre(*each.timbre) if each.timbre else None for each in found]
    flaws = {each.digest: seen.flaws for each, seen in zip(recordings, found, strict=True)}
    for odd in (recordings[index] for index in find_outliers(timbres)):
        flaws[odd.digest] += (str(other_speaker(odd.name)),)
    save_verdicts(folder, flaws)


def _timbre(mean: list[float], covariance: list[list[float]], frames: int) -> Timbre:
    return Timbre(mean=np.array(mean), covariance=np.array(covariance), frames=frames)


def _findings(folder: Path, recording: Recording) -> _Findings:
    path = slices_path(folder, recording.digest).with_suffix(".json")
    with suppress(DamagedFile, FileNotFoundError):
        return REVIEW.load(_Findings, path)
    try:
        audio = read_joined(folder, recording)
        analysis = analyse_pitch(level_recording(audio, recording.name, Cleaning()), recording.name)
    except (DamagedFile, UnusableAudio) as error:
        return _Findings(flaws=(str(error),))
    own = analysis.timbre
    findings = _Findings(
        # Without its rests, a separated song never falls quiet, which would pass for noise.
        flaws=(str(analysis.background),)
        if analysis.background and not recording.is_separated
        else (),
        timbre=(own.mean.tolist(), own.covariance.tolist(), own.frames) if own else None,
    )
    REVIEW.write_json(path, asdict(findings))
    return findings
