"""Record a training step as a CUDA graph, and replay it for each later batch.

A step is thousands of small kernels, which a recent card runs faster than Python can launch them.
"""

from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.optim import Optimizer


class HoldsTensors(Protocol):
    def tensors(self) -> list[Tensor]: ...


Batch = TypeVar("Batch", bound=HoldsTensors)
Result = TypeVar("Result")


class Replay(Generic[Batch, Result]):
    """The step must never wait for the card, and all batches must have the same shapes."""

    def __init__(self, step: Callable[[Batch], Result], optimisers: Iterable[Optimizer]) -> None:
        self.step, self.optimisers = step, list(optimisers)
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch) -> Result:
        if self.graph is None:
            return self._record(batch)
        for held, new in zip(self.inputs, batch.tensors(), strict=True):
            held.copy_(new)
        for rate, optimiser in zip(self.rates, self.optimisers, strict=True):
            rate.fill_(optimiser.param_groups[0]["lr"])
        self.graph.replay()
        return self.result

    def _record(self, batch: Batch) -> Result:
        """Take the step, which chooses the kernels and claims the memory, and then record it."""
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            first = self.step(batch)
        self.inputs = batch.tensors()
        self.rates = [self.inputs[0].new_zeros((), dtype=torch.float32) for _ in self.optimisers]
        groups = [optimiser.param_groups[0] for optimiser in self.optimisers]
        before = [dict(group) for group in groups]
        for group, rate in zip(groups, self.rates, strict=True):
            group.update(lr=rate, capturable=True)
        with torch.cuda.graph(graph, stream=stream):
            self.result = self.step(batch)
        for group, own in zip(groups, before, strict=True):
            group.update(own)
        self.graph = graph
        return first
