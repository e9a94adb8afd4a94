"""Hold the speaker loss near a network that has only learnt to rebuild the recordings.

Left alone, that loss finds sounds that please a speaker network and no listener.
"""

import copy

import torch
from torch import Tensor, nn

from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.room import zero_what_is_missing
from infer.features.frames import BatchFeatures

_RENEWAL, _FLUTTER_WEIGHT = 0.02, 9.0


class Anchor(nn.Module):
    """This is a running average of the network, which stands still once the speaker loss joins."""

    def __init__(self, network: CompactNetwork) -> None:
        super().__init__()
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.is_set = nn.Buffer(torch.tensor(0.0))
        self.register_load_state_dict_pre_hook(zero_what_is_missing)

    def follow(self, network: CompactNetwork, steps_taken: int) -> None:
        share = max(_RENEWAL, 1 / (steps_taken + 1)) if self.is_set else 1.0
        average = self.average.state_dict()
        for name, weight in network.state_dict().items():
            average[name].lerp_(weight, share)
        self.is_set.fill_(1)

    def drift(self, filters: Tensor, embedded: BatchFeatures) -> Tensor:
        """Count quick changes more, since a flutter is less natural than a steady difference."""
        change = filters - self.average.filters(embedded)
        return change.abs().mean() + _FLUTTER_WEIGHT * change.diff(dim=1).abs().mean()
