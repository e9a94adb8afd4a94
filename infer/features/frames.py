"""Define the features of audio that training and conversion both work from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from infer.audio.rates import FRAMES_PER_CONTENT
from runtime.files.lazy_array import LazyArray, part_of


@dataclass(frozen=True, kw_only=True)
class BatchFeatures:
    """These say what is sung or said, and how. Frame `t` is centred on `t / FRAME_RATE` seconds.

    Every tensor may have a leading batch axis.
    """

    content: Tensor  # [frames / FRAMES_PER_CONTENT, width]
    f0_hz: Tensor  # [frames], filled in across unvoiced gaps
    voicing: Tensor  # [frames], 0 to 1
    loudness_db: Tensor  # [frames], 0 at the recording's loud parts

    def tensors(self) -> dict[str, Tensor]:
        return dict(vars(self))

    def apply(self, change: Callable[[Tensor], Tensor]) -> BatchFeatures:
        return BatchFeatures(**{name: change(tensor) for name, tensor in self.tensors().items()})

    @staticmethod
    def stack(parts: Sequence[BatchFeatures]) -> BatchFeatures:
        stacked = {n: torch.stack([getattr(part, n) for part in parts]) for n in parts[0].tensors()}
        return BatchFeatures(**stacked)


@dataclass(frozen=True, kw_only=True)
class ClipFeatures:
    """These describe audio of any length. Their content, by far the largest, may be on disk."""

    content: LazyArray
    f0_hz: Tensor
    voicing: Tensor
    loudness_db: Tensor

    @property
    def frames(self) -> int:
        return len(self.f0_hz)

    def part(self, start: int, stop: int) -> ClipFeatures:
        """Return frames `start` to `stop`, which must both lie on the content grid."""
        return ClipFeatures(
            content=part_of(self.content, start // FRAMES_PER_CONTENT, stop // FRAMES_PER_CONTENT),
            f0_hz=self.f0_hz[start:stop],
            voicing=self.voicing[start:stop],
            loudness_db=self.loudness_db[start:stop],
        )

    def cut(self, start: int, stop: int) -> BatchFeatures:
        """Read frames `start` to `stop` into memory. Both must lie on the content grid."""
        part = self.part(start, stop)
        return BatchFeatures(**vars(part) | {"content": torch.as_tensor(part.content[:])})
