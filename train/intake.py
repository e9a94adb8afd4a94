"""The first cached stage: decode each recording, level it and slice it."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from infer import tensor_file
from infer.audio import Audio
from infer.decoding import decode, unreadable
from infer.errors import Notify, UnusableAudio
from infer.progress import Monitor, Progress
from infer.storage import DamagedFile, Format, sha256_of
from train.bandwidth import bandwidth_hz
from train.project import Recording
from train.quality import levelled, signal_flaws
from train.unzipping import each_recording

SLICES = Format("slices", 1, "Train again with the original recordings to rebuild it")


def slices_path(project_folder: Path, digest: str) -> Path:
    return project_folder / "slices" / f"{digest}.safetensors"


def take_in(
    files: Sequence[Path], project_folder: Path, leave_out: Collection[str], monitor: Monitor
) -> list[Recording]:
    """Slice the files that are new to the project. Unusable ones are named and skipped."""
    recordings: dict[str, Recording] = {}
    for fraction, shown, file in each_recording(files, project_folder):
        monitor.report_or_stop(Progress(stage="Slicing", fraction=fraction))
        if shown.name in leave_out:
            monitor.notify(f"“{shown.name}” is left out.")
            continue
        try:
            if isinstance(file, UnusableAudio):
                raise file
            recording = _cached_recording(file, project_folder, monitor.notify)
        except UnusableAudio as error:
            monitor.notify(f"Skipped: {error}")
            continue
        if twin := recordings.get(recording.digest):
            monitor.notify(f"Skipped: “{shown.name}” is a copy of “{twin.name}”.")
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
        digest = sha256_of(file)[:24]
    except OSError as error:
        raise unreadable(file, error) from error
    path = slices_path(project_folder, digest)
    try:
        stored = tensor_file.read_header(path, SLICES)["recording"]
        return Recording(**{**stored, "name": file.name})
    except (FileNotFoundError, DamagedFile):
        pass
    audio = decode(file, notify)
    slices = levelled(audio, file.name).slices()
    recording = Recording(
        name=file.name,
        digest=digest,
        seconds=sum(piece.seconds for piece in slices),
        bandwidth_hz=bandwidth_hz(audio),
    )
    for flaw in signal_flaws(audio, recording.bandwidth_hz, file.name):
        notify(str(flaw))
    header = {"recording": asdict(recording), "sample_rate": slices[0].sample_rate}
    tensors = {str(index): torch.from_numpy(piece.samples) for index, piece in enumerate(slices)}
    tensor_file.write(path, SLICES, header, tensors)
    return recording
