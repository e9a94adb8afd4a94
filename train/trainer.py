"""What the training loop needs from an engine."""

from typing import Protocol

from torch import nn
from torch.optim import Optimizer

from train.run import Run


class Trainer(Protocol):
    checkpoint_seconds: float

    @property
    def networks(self) -> dict[str, nn.Module]:
        """Everything with weights, by the name that it has in a checkpoint."""

    @property
    def optimisers(self) -> dict[str, Optimizer]: ...

    def step(self, run: Run) -> bool:
        """Draw a batch with torch's generator and learn from it.

        Return False if some gradients were not finite. Those never reach the weights.
        """

    def heldout_error(self) -> float: ...
