"""Prepared examples in memory, and the batches drawn from them.

This needs only torch and safetensors, so training can run from a folder of examples alone.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import torch
from torch import Tensor

from infer import tensor_file
from infer.errors import Notify, VoicewrightError
from infer.features import Features
from infer.rates import FRAME_RATE, FRAMES_PER_CONTENT
from infer.storage import Format
from infer.tensor_file import nest, unnest

EXAMPLES = Format("examples", 1, "Train again to rebuild it")
_HELDOUT_SHARE = 0.03
_MOST_HELDOUT = 12


@dataclass(frozen=True)
class Example:
    """Audio at the voice's rate, with its features: one slice, or many end to end."""

    audio: Tensor
    features: Features

    @property
    def hop(self) -> int:
        return self.audio.shape[-1] // self.features.frames

    def tensors(self) -> dict[str, Tensor]:
        return {"audio": self.audio, **self.features.tensors()}

    @staticmethod
    def of(tensors: dict[str, Tensor]) -> Example:
        features = {name: tensor for name, tensor in tensors.items() if name != "audio"}
        return Example(tensors["audio"], Features(**features))

    def cut(self, start: int, stop: int) -> Example:
        audio = self.audio[start * self.hop : stop * self.hop]
        return Example(audio, self.features.cut(start, stop))

    def crops(self, starts: Tensor, frames: int, device: torch.device) -> Example:
        """A batch of equal pieces, on the device."""
        parts = [self.cut(start, start + frames) for start in starts.tolist()]
        features = Features.join([part.features for part in parts], torch.stack)
        return Example(
            torch.stack([part.audio for part in parts]).to(device),
            features.apply(lambda tensor: tensor.to(device).float()),
        )

    def random_starts(self, count: int, frames: int) -> Tensor:
        positions = (self.features.frames - frames) // FRAMES_PER_CONTENT + 1
        return torch.randint(positions, (count,)) * FRAMES_PER_CONTENT

    @staticmethod
    def join(parts: Sequence[Example], at_least_frames: int = 0) -> Example:
        """Put parts end to end, over and over if that is what it takes to be long enough."""
        repeats = max(1, -(-at_least_frames // sum(part.features.frames for part in parts)))
        parts = list(parts) * repeats
        audio = torch.cat([part.audio for part in parts])
        return Example(audio, Features.join([part.features for part in parts]))


@dataclass(frozen=True, kw_only=True)
class Corpus:
    training: Example
    heldout: Example
    # For each slice of `training` in turn, the frame that it ends at and the file that it is from.
    origins: tuple[tuple[int, str], ...] = ()

    def recordings_in(self, crop: slice) -> set[str]:
        starts = (0, *(stop for stop, _ in self.origins))
        spans = zip(starts, self.origins, strict=False)
        return {file for start, (stop, file) in spans if start < crop.stop and crop.start < stop}

    def tensors(self) -> dict[str, Tensor]:
        return nest("training", self.training.tensors()) | nest("heldout", self.heldout.tensors())

    @staticmethod
    def of(tensors: dict[str, Tensor]) -> Corpus:
        training, heldout = (Example.of(unnest(part, tensors)) for part in ("training", "heldout"))
        return Corpus(training=training, heldout=heldout)

    @property
    def sample_rate(self) -> int:
        return self.training.hop * FRAME_RATE


def at_most(count: int, rows: Tensor) -> Tensor:
    """An even spread of the rows."""
    return rows if len(rows) <= count else rows[torch.arange(count) * len(rows) // count]


def write_examples(path: Path, examples: Sequence[Example]) -> None:
    whole = Example.join(examples)
    header = {"slice_frames": [example.features.frames for example in examples]}
    tensor_file.write(path, EXAMPLES, header, whole.tensors())


def read_examples(path: Path) -> list[Example]:
    header, tensors = tensor_file.read(path, EXAMPLES)
    whole = Example.of(tensors)
    edges = accumulate(header["slice_frames"], initial=0)
    return [whole.cut(start, stop) for start, stop in pairwise(edges)]


def load_corpus(names: Mapping[str, str], crop_frames: int, notify: Notify) -> Corpus:
    """From files of examples, each with its recording's name.

    A few slices are held out. Each one's lot follows from its content, not from its neighbours.
    """
    by_lot = sorted(
        (
            (zlib.crc32(f"{Path(file).name}/{index}".encode()) / 2**32, file, example)
            for file, name in names.items()
            for index, example in enumerate(_finite_examples(Path(file), name, notify))
        ),
        key=lambda drawn: drawn[0],
    )
    if not by_lot:
        raise VoicewrightError("Every recording had to be set aside. Add others of the voice.")
    slices = [(file, example) for _, file, example in by_lot]
    if len(slices) == 1:
        [(file, only)] = slices
        edge = only.features.frames * 4 // 5 // FRAMES_PER_CONTENT * FRAMES_PER_CONTENT
        slices = [(file, only.cut(edge, only.features.frames)), (file, only.cut(0, edge))]
    drawn = sum(lot < _HELDOUT_SHARE for lot, _, _ in by_lot)
    count = max(1, min(drawn, _MOST_HELDOUT, len(slices) // 5))
    files, training = zip(*slices[count:], strict=True)
    stops = accumulate(example.features.frames for example in training)
    return Corpus(
        training=Example.join(training, crop_frames),
        heldout=Example.join([example for _, example in slices[:count]], crop_frames),
        origins=tuple(zip(stops, files, strict=True)),
    )


def _finite_examples(path: Path, name: str, notify: Notify) -> list[Example]:
    examples = read_examples(path)
    if all(tensor.isfinite().all() for each in examples for tensor in each.tensors().values()):
        return examples
    notify(f"“{name}” gave features that are not finite, so it was set aside.")
    return []
