"""The description of audio that training and conversion both work from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from infer.rates import FRAMES_PER_CONTENT


@dataclass(frozen=True, kw_only=True)
class Features:
    """What is sung or said, and how. Frame `t` is centred on `t / FRAME_RATE` seconds.

    Every tensor may have a leading batch axis.
    """

    content: Tensor  # [frames / FRAMES_PER_CONTENT, width]
    f0_hz: Tensor  # [frames], filled in across unvoiced gaps
    voicing: Tensor  # [frames], 0 to 1
    loudness_db: Tensor  # [frames], 0 at the recording's loud parts

    @property
    def frames(self) -> int:
        return self.f0_hz.shape[-1]

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def apply(self, change: Callable[[Tensor], Tensor]) -> Features:
        return Features(**{name: change(tensor) for name, tensor in self.tensors().items()})

    def cut(self, start: int, stop: int) -> Features:
        """Frames `start` to `stop` of unbatched features; both must lie on the content grid."""
        return Features(
            content=self.content[start // FRAMES_PER_CONTENT : stop // FRAMES_PER_CONTENT],
            f0_hz=self.f0_hz[start:stop],
            voicing=self.voicing[start:stop],
            loudness_db=self.loudness_db[start:stop],
        )

    @staticmethod
    def join(
        parts: Sequence[Features], how: Callable[[list[Tensor]], Tensor] = torch.cat
    ) -> Features:
        """Put parts end to end or, with `torch.stack`, into a batch."""
        names = parts[0].tensors()
        return Features(**{name: how([getattr(part, name) for part in parts]) for name in names})
