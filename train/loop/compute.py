"""Set up a trainer's arithmetic: the device, the precision, and guarded updates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor, nn

from infer.engines.full.convolution import Conv, Upsample, tune_for_processor
from runtime.hardware.devices import activate
from runtime.hardware.plan import BF16, FP16, FP32, Plan
from runtime.hardware.system import keep_freed_memory
from train.loop.distributed import ProcessGroup

Network = TypeVar("Network", bound=nn.Module)
HALF_TYPES = {BF16: torch.bfloat16, FP16: torch.float16}
_FIRST_SCALE = 1024.0


@dataclass(frozen=True, kw_only=True)
class Compute:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    precision: str = FP32
    # Apple's GPUs fail on a transposed gradient that enters a convolution, or get it wrong.
    contiguous: bool = False
    tuned: bool = False
    group: ProcessGroup = field(default_factory=ProcessGroup)

    @staticmethod
    def of(plan: Plan, group: ProcessGroup | None = None, card: int = 0) -> Compute:
        if plan.device == "cpu":
            keep_freed_memory()
        return Compute(
            device=activate(plan, card),
            precision=plan.precision,
            contiguous=plan.device == "mps",
            tuned=(plan.device, plan.precision) == ("cpu", FP32),
            group=group or ProcessGroup(),
        )

    def autocast(self) -> torch.autocast:
        """Return the networks' autocast. Spectra, pitch, phase and losses stay in float32."""
        half = HALF_TYPES.get(self.precision)
        return torch.autocast(self.device.type, half, enabled=half is not None)

    def place(self, network: Network) -> Network:
        for layer in network.modules():
            if self.contiguous and isinstance(layer, nn.Conv1d | nn.Conv2d | Conv | Upsample):
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
                layer.register_forward_hook(_keep_gradient_contiguous)
        if self.tuned:
            tune_for_processor(network)
        return network.to(self.device)

    def gradients(self, loss: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
        """Return CPU gradients without touching `.grad`. fp16 uses the largest finite scale."""
        for scale in (_FIRST_SCALE, 32.0, 1.0) if self.precision == FP16 else (1.0,):
            scaled = torch.autograd.grad(loss * scale, weights, retain_graph=True)
            if all(gradient.isfinite().all() for gradient in scaled):
                break
        return [gradient.cpu() / scale for gradient in scaled]


def _keep_gradient_contiguous(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
    if output.requires_grad:
        output = output.view_as(output)
        output.register_hook(Tensor.contiguous)
    return output


class Updater:
    """An updater steps one optimiser, unless the loss or a gradient is not finite."""

    def __init__(
        self, optimiser: torch.optim.Optimizer, compute: Compute, max_norm: float | None = None
    ) -> None:
        self.optimiser, self.max_norm = optimiser, max_norm
        self.weights = optimiser.param_groups[0]["params"]
        self.scaler = torch.amp.GradScaler(
            compute.device.type, _FIRST_SCALE, enabled=compute.precision == FP16
        )

    def __call__(self, loss: Tensor) -> bool:
        """Step, and return whether all is well. fp16 may overflow while it finds its scale."""
        # A loss that is not finite spoils the gradients too, so that every rank sees it.
        self.scaler.scale(loss * (1 + 0 * loss.detach())).backward()
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.get_total_norm([w.grad for w in self.weights if w.grad is not None])
        if finite := bool(norm.isfinite()):
            if self.max_norm:
                nn.utils.clip_grads_with_norm_(self.weights, self.max_norm, norm)
            self.optimiser.step()
        self.scaler.update()
        self.optimiser.zero_grad()
        return finite or self.scaler.get_scale() > 1
