"""Store prepared examples, and draw batches from them. Audio and content stay on disk.

This needs only torch and safetensors, so training can run from a folder of examples alone.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from infer.audio.grid import FRAME_RATE, FRAMES_PER_CONTENT
from infer.features.frames import TRACKS, Features
from runtime.files import tensor_file
from runtime.files.lazy_array import LazyArray, joined, part_of, peak_of, take
from runtime.files.storage import Format
from runtime.files.tensor_file import nest, unnest
from runtime.messages import Notify, VoicewrightError

EXAMPLES = Format("examples", 2, "Train again to rebuild it")
_HELDOUT_SHARE = 0.03
_MAX_HELDOUT = 12
_EDGES = ("speaker_edges", "heldout_edges")


@dataclass(frozen=True)
class Crops:
    """This is a batch of equally long pieces, on the device."""

    audio: Tensor
    features: Features


@dataclass(frozen=True)
class Example:
    """An example is audio at the voice's rate with its features: one slice, or many end to end."""

    audio: LazyArray
    features: Features

    @property
    def hop(self) -> int:
        return len(self.audio) // self.features.frames

    def arrays(self) -> dict[str, LazyArray]:
        tracks = {name: getattr(self.features, name).numpy() for name in TRACKS}
        return {"audio": self.audio, "content": self.features.content, **tracks}

    @staticmethod
    def of(arrays: Mapping[str, LazyArray]) -> Example:
        tracks = {name: torch.as_tensor(arrays[name][:]) for name in TRACKS}
        return Example(arrays["audio"], Features(content=arrays["content"], **tracks))

    def part(self, start: int, stop: int) -> Example:
        audio = part_of(self.audio, start * self.hop, stop * self.hop)
        return Example(audio, self.features.part(start, stop))

    def crops(self, starts: Tensor, frames: int, device: torch.device) -> Crops:
        hop, firsts = self.hop, starts.tolist()
        audio = [torch.as_tensor(self.audio[n * hop : (n + frames) * hop]) for n in firsts]
        features = Features.stack([self.features.cut(n, n + frames) for n in firsts])
        on_device = features.apply(lambda tensor: tensor.to(device).float())
        return Crops(torch.stack(audio).to(device), on_device)

    def content_at(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(take(self.features.content, rows.numpy()))

    def even_starts(self, count: int, frames: int) -> Tensor:
        """Return the first frames of at most `count` crops, which do not overlap."""
        return subsample(count, torch.arange(0, self.features.frames - frames + 1, frames))

    def random_starts(self, count: int, frames: int) -> Tensor:
        positions = (self.features.frames - frames) // FRAMES_PER_CONTENT + 1
        return torch.randint(positions, (count,)) * FRAMES_PER_CONTENT

    @staticmethod
    def join(parts: Sequence[Example], at_least_frames: int = 0) -> Example:
        """Put parts end to end, and repeat them if they are shorter than `at_least_frames`."""
        repeats = max(1, -(-at_least_frames // sum(part.features.frames for part in parts)))
        arrays = [part.arrays() for part in parts] * repeats
        return Example.of({name: joined([each[name] for each in arrays]) for name in arrays[0]})


@dataclass(frozen=True, kw_only=True)
class Corpus:
    training: Example
    heldout: Example
    # With several speakers: [speakers + 1], the frames between which each one's slices lie.
    speaker_edges: Tensor | None = None
    heldout_edges: Tensor | None = None
    # For each slice of `training` in turn, the frame that it ends at and the file that it is from.
    origins: tuple[tuple[int, str], ...] = ()
    heldout_origins: tuple[tuple[int, str], ...] = ()
    # The names of the held-out slices, or none if the voice has been trained on them before.
    unseen: tuple[str, ...] = ()

    def recordings_in(self, crop: slice, heldout: bool = False) -> set[str]:
        origins = self.heldout_origins if heldout else self.origins
        spans = zip((0, *(stop for stop, _ in origins)), origins, strict=False)
        return {file for start, (stop, file) in spans if start < crop.stop and crop.start < stop}

    @property
    def speaker_count(self) -> int:
        return 1 if self.speaker_edges is None else len(self.speaker_edges) - 1

    def of_speaker(self, row: int) -> Example:
        if self.speaker_edges is None:
            return self.training
        return self.training.part(*self.speaker_edges[row : row + 2].tolist())

    def by_speaker(
        self, starts: Tensor, frames: int, heldout: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Move crops so that each is of one speaker, and return them with those speakers' rows."""
        if (edges := self.heldout_edges if heldout else self.speaker_edges) is None:
            return starts, torch.zeros_like(starts)
        # A corpus that is shorter than a crop repeats itself.
        middles = (starts + frames // 2).clamp(max=int(edges[-1]) - 1)
        rows = torch.bucketize(middles, edges[1:], right=True)
        return starts.maximum(edges[rows]).minimum(edges[rows + 1] - frames).clamp(min=0), rows

    def tensors(self) -> dict[str, Tensor]:
        """Read the whole corpus into memory, to send it to the rest of a process group."""
        arrays = nest("training", self.training.arrays()) | nest("heldout", self.heldout.arrays())
        edges = {name: each for name in _EDGES if (each := getattr(self, name)) is not None}
        return edges | {name: torch.as_tensor(rows[:]) for name, rows in arrays.items()}

    @staticmethod
    def of(tensors: dict[str, Tensor]) -> Corpus:
        training, heldout = (Example.of(unnest(part, tensors)) for part in ("training", "heldout"))
        own, held = map(tensors.get, _EDGES)
        return Corpus(training=training, heldout=heldout, speaker_edges=own, heldout_edges=held)

    @property
    def sample_rate(self) -> int:
        return self.training.hop * FRAME_RATE


def write_examples(path: Path, whole: Example, slice_frames: Sequence[int]) -> None:
    tensor_file.write_arrays(path, EXAMPLES, {"slice_frames": slice_frames}, whole.arrays())


def read_examples(path: Path) -> list[Example]:
    header, arrays = tensor_file.open_arrays(path, EXAMPLES)
    whole = Example.of(arrays)
    edges = accumulate(header["slice_frames"], initial=0)
    return [whole.part(start, stop) for start, stop in pairwise(edges)]


def load_corpus(
    names: Mapping[str, str],
    crop_frames: int,
    notify: Notify,
    is_unseen: Callable[[str], bool] = lambda name: True,
    rows: Mapping[str, int] | None = None,
) -> Corpus:
    """Load files of examples, given with their recordings' names, and hold a few slices out.

    They are drawn by a hash of their names, from the slices that the voice has never seen.
    `rows` gives each file's speaker, if there are several.
    """
    slices = [
        _Slice(f"{Path(file).name}/{index}", file, example)
        for file, name in names.items()
        for index, example in enumerate(_finite_examples(Path(file), name, notify))
    ]
    if not slices:
        raise VoicewrightError("Every recording had to be set aside. Add others of the voice.")
    slices.sort(key=lambda each: each.draw)
    if len(slices) == 1:
        [(name, file, only)] = slices
        edge = only.features.frames * 4 // 5 // FRAMES_PER_CONTENT * FRAMES_PER_CONTENT
        end = _Slice(f"{name}/end", file, only.part(edge, only.features.frames))
        slices, unseen = [end, _Slice(name, file, only.part(0, edge))], [end] * is_unseen(end.name)
    else:
        unseen = [each for each in slices if is_unseen(each.name)]
    drawn = sum(each.draw < _HELDOUT_SHARE for each in unseen or slices)
    # Each speaker keeps a slice to learn from.
    kept = {rows[each.file]: each.name for each in slices}.values() if rows else ()
    spare = [each for each in unseen or slices if each.name not in kept]
    heldout = (spare or slices)[: max(1, min(drawn, _MAX_HELDOUT, len(slices) // 5))]
    held = tuple(each.name for each in heldout) if spare else ()
    training, edges = [each for each in slices if each.name not in held], {}
    for name, part in zip(_EDGES, (training, heldout), strict=True) if rows else ():
        edges[name] = _sort_by_speaker(part, rows or {})
    return Corpus(
        training=Example.join([each.example for each in training], crop_frames),
        heldout=Example.join([each.example for each in heldout], crop_frames),
        origins=_origins(training),
        heldout_origins=_origins(heldout),
        unseen=held if unseen else (),
        **edges,
    )


class _Slice(NamedTuple):
    name: str
    file: str
    example: Example

    @property
    def draw(self) -> float:
        return zlib.crc32(self.name.encode()) / 2**32


def spread(count: int, length: int) -> Tensor:
    """Return at most `count` indices, spread evenly over `length`."""
    count = min(count, length)
    return torch.arange(count) * length // max(1, count)


def subsample(count: int, rows: Tensor) -> Tensor:
    return rows[spread(count, len(rows))]


def _sort_by_speaker(slices: list[_Slice], rows: Mapping[str, int]) -> Tensor:
    """Sort the slices in place, and return the frames between the speakers."""
    slices.sort(key=lambda each: rows[each.file])
    lengths = [0] * (max(rows.values()) + 2)
    for each in slices:
        lengths[rows[each.file] + 1] += each.example.features.frames
    return torch.tensor(lengths).cumsum(0)


def _origins(slices: Sequence[_Slice]) -> tuple[tuple[int, str], ...]:
    stops = accumulate(each.example.features.frames for each in slices)
    return tuple(zip(stops, (each.file for each in slices), strict=True))


def _finite_examples(path: Path, name: str, notify: Notify) -> list[Example]:
    examples = read_examples(path)
    if all(math.isfinite(peak_of(rows)) for each in examples for rows in each.arrays().values()):
        return examples
    notify(f"“{name}” gave features that are not finite, so it was set aside.")
    return []
