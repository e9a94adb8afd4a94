"""Measure how unlike the person some audio is."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.engines.room import zero_what_is_missing
from train.engines.compact.campplus import CamPlusPlus
from train.engines.speaker_network import WIDTHS, SpeakerNetwork, distance, moments

_MOMENT_WEIGHT, _EMBEDDING_WEIGHT = 2.5, 3.0
_RENEWAL = 0.15


class SpeakerMemory(nn.Module):
    """A checkpoint keeps this of the speaker loss."""

    def __init__(self) -> None:
        super().__init__()
        # One batch has too few sounds to describe a speaker, so the last few stand in for it.
        self.mean = nn.Buffer(torch.zeros(2 * sum(WIDTHS)))
        self.lacked_campplus = nn.Buffer(torch.tensor(0.0))
        self.register_load_state_dict_pre_hook(zero_what_is_missing)

    def forward(self, now: Tensor) -> Tensor:
        """Return the running mean, with the gradient of this batch."""
        if now.isfinite().all():
            self.mean.lerp_(now.detach(), _RENEWAL if self.mean.any() else 1)
        return now - now.detach() + self.mean


class SpeakerLoss:
    """All audio is [crops, samples] at the analysis rate. It is heard so many `crops` at once."""

    @torch.no_grad()
    def __init__(
        self, person: Tensor, network: SpeakerNetwork, campplus: CamPlusPlus | None, crops: int
    ) -> None:
        self.network, self.campplus, self.crops = network, campplus, crops
        self.moments = self._moments(person)
        if campplus:
            self.embedding = campplus.embed(person[::2], crops).mean(dim=0, keepdim=True)

    def for_training(self, audio: Tensor, memory: SpeakerMemory) -> Tensor:
        heard = memory(self._moments(audio))
        unlike = _MOMENT_WEIGHT * distance(heard, self.moments)
        return unlike + _EMBEDDING_WEIGHT * self._embedding_distance(audio)

    def score(self, audio: Tensor) -> float:
        unlike = distance(self._moments(audio), self.moments)
        return float(unlike + self._embedding_distance(audio))

    def _moments(self, audio: Tensor) -> Tensor:
        batches = audio.split(self.crops)
        return torch.stack([moments(self.network.hear(each)) for each in batches]).mean(dim=0)

    def _embedding_distance(self, audio: Tensor) -> Tensor | float:
        if not self.campplus:
            return 0.0
        heard = self.campplus.embed(audio, self.crops)
        return 1 - F.cosine_similarity(heard, self.embedding).mean()
