"""Define the features of audio that training and conversion both work from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from infer.audio.grid import FRAMES_PER_CONTENT, Samples
from runtime.files.lazy_array import part_of

TRACKS = ("f0_hz", "voicing", "loudness_db")


@dataclass(frozen=True, kw_only=True)
class Features:
    """These say what is sung or said, and how. Frame `t` is centred on `t / FRAME_RATE` seconds.

    A clip's content, by far the largest, may be a `LazyArray`. After `cut` it is a tensor, and
    then every tensor may have a leading batch axis.
    """

    content: Any  # [frames / FRAMES_PER_CONTENT, width]
    f0_hz: Tensor  # [frames], filled in across unvoiced gaps
    voicing: Tensor  # [frames], 0 to 1
    loudness_db: Tensor  # [frames], 0 at the recording's loud parts

    @property
    def frames(self) -> int:
        return len(self.f0_hz)

    def part(self, start: int, stop: int) -> Self:
        """Return frames `start` to `stop`, which must both lie on the content grid."""
        content = part_of(self.content, start // FRAMES_PER_CONTENT, stop // FRAMES_PER_CONTENT)
        return replace(self.apply(lambda track: track[start:stop], "content"), content=content)

    def cut(self, start: int, stop: int) -> Self:
        """Read that part into memory."""
        part = self.part(start, stop)
        return replace(part, content=torch.as_tensor(part.content[:]))

    def apply(self, change: Callable[[Tensor], Tensor], *but: str) -> Self:
        return replace(self, **{n: change(each) for n, each in vars(self).items() if n not in but})

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        return cls(**{n: torch.stack([getattr(part, n) for part in parts]) for n in vars(parts[0])})

    @classmethod
    def of_tracks(
        cls, f0_hz: Samples, voicing: Samples, loudness_db: Samples, content: Any = None
    ) -> Self:
        return cls(
            content=torch.empty(0) if content is None else content,
            f0_hz=torch.from_numpy(f0_hz),
            voicing=torch.from_numpy(voicing),
            loudness_db=torch.from_numpy(loudness_db),
        )
