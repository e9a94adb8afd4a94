"""Keep the voice as it was at each checkpoint that can be heard, so that any can be chosen.

Retrieval vectors are stored apart, by their content: Full's are large, and seldom change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from infer.voice import VoiceHeader
from runtime.files import tensor_file
from runtime.files.leftovers import remove, size_of
from runtime.files.storage import DamagedFile, Format
from train.project.history import HELDOUT, OWN, history_folder, sample_path

if TYPE_CHECKING:
    from torch import Tensor

SNAPSHOT = Format("snapshot", 2, "Choose another checkpoint")
MAX_SNAPSHOTS, MAX_SNAPSHOT_BYTES = 20, 700 * 10**6
_VECTORS = "retrieval.vectors"


@dataclass(frozen=True, kw_only=True)
class _Header:
    voice: VoiceHeader
    vectors: str


def snapshot_steps(project: Path) -> list[int]:
    names = (path.stem for path in history_folder(project).glob("voice-*.safetensors"))
    return sorted(int(step) for name in names if (step := name.partition("-")[2]).isdecimal())


def save_snapshot(
    project: Path, step: int, header: VoiceHeader, tensors: Mapping[str, Tensor]
) -> None:
    vectors = tensors[_VECTORS].cpu().contiguous()
    digest = hashlib.sha256(vectors.numpy().reshape(-1).data).hexdigest()[:24]
    if not (shared := _vectors_path(project, digest)).exists():
        tensor_file.write(shared, SNAPSHOT, {}, {_VECTORS: vectors})
    own = {name: tensor for name, tensor in tensors.items() if name != _VECTORS}
    fields = asdict(_Header(voice=header, vectors=digest))
    tensor_file.write(_path(project, step), SNAPSHOT, fields, own)


def read_snapshot(project: Path, step: int) -> tuple[VoiceHeader, dict[str, Tensor]]:
    """Return the header and the tensors of the voice file at that step."""
    try:
        fields, tensors = tensor_file.read(path := _path(project, step), SNAPSHOT)
        header = SNAPSHOT.build(_Header, fields, path)
        tensors |= tensor_file.read(_vectors_path(project, header.vectors), SNAPSHOT)[1]
    except FileNotFoundError as error:
        raise SNAPSHOT.damaged(path) from error
    return header.voice, tensors


def thin_snapshots(project: Path, spared: Collection[int | None]) -> None:
    """Drop checkpoints and their samples where they lie closest together, until the rest fit."""
    while True:
        steps, size = snapshot_steps(project), remove_unused_vectors(project)
        gaps = {
            step: after - before
            for before, step, after in zip([0, *steps], steps, steps[1:], strict=False)
            if step not in spared
        }
        if not gaps or (len(steps) <= MAX_SNAPSHOTS and size <= MAX_SNAPSHOT_BYTES):
            return
        _drop(project, min(gaps, key=gaps.__getitem__))


def forget_snapshots(project: Path) -> None:
    for step in snapshot_steps(project):
        _drop(project, step)


def _drop(project: Path, step: int) -> None:
    for clip in (HELDOUT, OWN):
        remove(sample_path(project, clip, step))
    _path(project, step).unlink()


def remove_unused_vectors(project: Path) -> int:
    """Return the bytes that the snapshots take after that."""
    needed = set()
    for path in (_path(project, step) for step in snapshot_steps(project)):
        needed.add(path)
        with suppress(DamagedFile, KeyError):
            needed.add(_vectors_path(project, tensor_file.read_header(path, SNAPSHOT)["vectors"]))
    for path in set(history_folder(project).glob("vectors-*.safetensors")) - needed:
        remove(path)
    return sum(map(size_of, needed))


def _path(project: Path, step: int) -> Path:
    return history_folder(project) / f"voice-{step}.safetensors"


def _vectors_path(project: Path, digest: str) -> Path:
    return history_folder(project) / f"vectors-{Path(digest).name}.safetensors"
