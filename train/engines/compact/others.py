"""Other people's content ships with the base, so that a voice can practise converting it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from infer.audio.rates import FRAMES_PER_CONTENT, VOICED
from infer.engines.compact.matching import match_clip
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.retrieval import Retrieval
from infer.features.frames import BatchFeatures, ClipFeatures
from infer.options import ConvertOptions
from train.engines.compact.base import read_part

# The clips take turns: most get a file's retrieval, and some the weaker one of a live stream.
_AMOUNTS = (ConvertOptions.retrieval, ConvertOptions.retrieval, 0.45)
TRACKS = ("f0_hz", "voicing", "loudness_db")


@dataclass(frozen=True)
class Others:
    """These are [clips, frames] as conversion has them before and after its retrieval."""

    source: BatchFeatures
    blended: BatchFeatures

    @staticmethod
    @torch.no_grad()
    def load(path: Path, network: CompactNetwork, retrieval: Retrieval) -> Others | None:
        """Return None if the content is another encoder's than the network's."""
        stored, sources, blends = read_part(path), [], []
        decoder, mean = stored["decoder"].float(), network.content_mean.cpu()
        if decoder.shape[1] != len(mean):
            return None
        for index, codes in enumerate(stored["codes"]):
            tracks = {name: stored[name][index].float() for name in TRACKS}
            own_hz = tracks["f0_hz"][tracks["voicing"] >= VOICED].median()
            tracks["f0_hz"] *= float(network.median_f0_hz) / own_hz
            clip = ClipFeatures(content=(codes.float() @ decoder + mean).numpy(), **tracks)
            amount = _AMOUNTS[index % len(_AMOUNTS)]
            sources.append(match_clip(clip, network, retrieval, amount).cut(0, clip.frames))
            blends.append(retrieval.blend(sources[-1], amount, network.config.finish))
        return Others(BatchFeatures.stack(sources), BatchFeatures.stack(blends))

    def crops(self, count: int, frames: int) -> Others:
        clips, length = self.source.f0_hz.shape
        chosen = torch.randint(clips, (count, 1))
        starts = torch.randint((length - frames) // FRAMES_PER_CONTENT + 1, (count, 1))

        def cut(tensor: Tensor) -> Tensor:
            step = length // tensor.shape[1]
            return tensor[
                chosen, starts * FRAMES_PER_CONTENT // step + torch.arange(frames // step)
            ]

        return replace(self, source=self.source.apply(cut), blended=self.blended.apply(cut))
