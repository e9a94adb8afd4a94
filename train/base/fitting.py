"""Fit one of the base's networks, and go on from its checkpoint after a stop."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from runtime.files import tensor_file
from runtime.files.tensor_file import nest, unnest
from train.engines.compact.base import BASE

_WARMUP_STEPS, _CHECKPOINT_STEPS = 100, 250


def fit(
    model: nn.Module,
    losses: Callable[[float], Tensor],
    steps: int,
    learning_rate: float,
    checkpoint: Path,
) -> None:
    """Lower the sum of `losses`, which draws a batch and is told the share of the steps done."""
    first, device = 0, next(model.parameters()).device
    if checkpoint.exists():
        header, tensors = tensor_file.read(checkpoint, BASE)
        model.load_state_dict(unnest("model", tensors))
        first = header["step"]
    optimiser = torch.optim.AdamW(
        model.parameters(), betas=(0.9, 0.99), weight_decay=0.05, fused=device.type != "mps"
    )
    recent = []
    for step in range(first, steps):
        torch.manual_seed(step)
        share = min((step - first + 1) / _WARMUP_STEPS, 1 - step / steps)
        optimiser.param_groups[0]["lr"] = learning_rate * share
        parts = losses(step / steps)
        optimiser.zero_grad()
        parts.sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        recent.append(parts.detach())
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            state = {name: each.cpu().contiguous() for name, each in model.state_dict().items()}
            tensor_file.write(checkpoint, BASE, {"step": step + 1}, nest("model", state))
            means = " ".join(f"{each:.3f}" for each in torch.stack(recent).mean(dim=0))
            print(f"{checkpoint.stem}, step {step + 1} of {steps}: {means}", flush=True)
            recent.clear()
