"""The first cached stage: decode each recording, level it and slice it."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from infer import tensor_file
from infer.audio import Audio
from infer.decoding import decode, unreadable
from infer.errors import Notify, UnusableAudio
from infer.loudness import levelling_gain, loudness_db
from infer.progress import Monitor, Progress
from infer.rates import ANALYSIS_RATE, CONTENT_RATE, VOICE_RATES
from infer.storage import DamagedFile, Format
from train.bandwidth import bandwidth_hz
from train.project import Recording
from train.slicing import find_slices

SLICES = Format("slices", 1, "Train again with the original recordings to rebuild it")
_SHORTEST_SECONDS = 0.25
_SILENT_PEAK = 1e-4


def slices_path(project_folder: Path, digest: str) -> Path:
    return project_folder / "slices" / f"{digest}.safetensors"


def take_in(files: Sequence[Path], project_folder: Path, monitor: Monitor) -> list[Recording]:
    """Slice the files that are new to the project. Unusable ones are named and skipped."""
    recordings: dict[str, Recording] = {}
    for index, file in enumerate(files):
        monitor.report_or_stop(Progress(stage="Slicing", fraction=index / len(files)))
        try:
            recording = _cached_recording(file, project_folder, monitor.notify)
        except UnusableAudio as error:
            monitor.notify(f"Skipped: {error}")
            continue
        if twin := recordings.get(recording.digest):
            monitor.notify(f"Skipped: “{file.name}” is a copy of “{twin.name}”.")
        else:
            recordings[recording.digest] = recording
    return list(recordings.values())


def read_slices(project_folder: Path, recording: Recording) -> list[Audio]:
    path = slices_path(project_folder, recording.digest)
    if not path.exists():
        raise SLICES.damaged(path)
    header, tensors = tensor_file.read(path, SLICES)
    return [Audio(tensors[str(i)].numpy(), header["sample_rate"]) for i in range(len(tensors))]


def _cached_recording(file: Path, project_folder: Path, notify: Notify) -> Recording:
    try:
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()[:24]
    except OSError as error:
        raise unreadable(file, error) from error
    path = slices_path(project_folder, digest)
    try:
        stored = tensor_file.read_header(path, SLICES)["recording"]
        return Recording(**{**stored, "name": file.name})
    except (FileNotFoundError, DamagedFile):
        pass
    audio = decode(file, notify)
    slices = _slice(audio, file.name)
    recording = Recording(
        name=file.name,
        digest=digest,
        seconds=sum(piece.seconds for piece in slices),
        bandwidth_hz=bandwidth_hz(audio),
    )
    header = {"recording": asdict(recording), "sample_rate": slices[0].sample_rate}
    tensors = {str(index): torch.from_numpy(piece.samples) for index, piece in enumerate(slices)}
    tensor_file.write(path, SLICES, header, tensors)
    return recording


def _slice(audio: Audio, name: str) -> list[Audio]:
    if audio.seconds < _SHORTEST_SECONDS:
        problem = f"is only {audio.seconds:.2f} seconds long"
        raise UnusableAudio(name, problem, "Use recordings of a second or more")
    audio = audio.without_rumble()
    analysed = audio.on_grid(ANALYSIS_RATE)
    gain = levelling_gain(analysed)
    slices = find_slices(loudness_db(analysed * np.float32(gain)))
    if not slices or np.abs(audio.samples).max() < _SILENT_PEAK:
        raise UnusableAudio(name, "is silent", "Check the microphone and record it again")
    rate = next((rate for rate in VOICE_RATES if rate >= audio.sample_rate), VOICE_RATES[-1])
    frames = audio.scaled(gain).on_grid(rate).reshape(-1, rate // CONTENT_RATE)
    return [Audio(frames[indices].ravel(), rate) for indices in slices]
