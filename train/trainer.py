"""What the training loop needs from an engine."""

from typing import Protocol

from torch import nn
from torch.optim import Optimizer

from train.run import Run


class Trainer(Protocol):
    @property
    def networks(self) -> dict[str, nn.Module]:
        """Everything with weights, by the name that it has in a checkpoint."""

    @property
    def optimisers(self) -> dict[str, Optimizer]: ...

    def step(self, run: Run) -> bool:
        """Draw a batch with torch's generator and learn from it.

        Return False, with the weights untouched, if the gradients were not finite.
        """

    def heldout_error(self) -> float: ...
