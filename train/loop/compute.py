"""Set up a trainer's arithmetic: its processes, its device, its precision, and guarded updates."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from infer.engines.full.convolution import Conv, Upsample, tune_for_processor
from runtime.hardware.devices import activate
from runtime.hardware.plan import BF16, FP16, FP32, WRONG_RESULTS, Fault, Plan
from runtime.hardware.system import keep_freed_memory

T = TypeVar("T")
ForwardRunner = Callable[[Callable[[], Any]], Any]
# The other ranks wait while the leader prepares the recordings.
_TIMEOUT = timedelta(hours=12)

Network = TypeVar("Network", bound=nn.Module)
HALF_TYPES = {BF16: torch.bfloat16, FP16: torch.float16}
_FIRST_SCALE = 1024.0


@dataclass(frozen=True)
class ProcessGroup:
    """These processes train one voice with torch DDP. A group of one never starts DDP.

    Only the leader reads or writes files. It sends the others what they need, so the machines need
    share no disk.
    """

    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def wrap_ddp(self, *networks: nn.Module) -> ForwardRunner:
        """Return a runner of forward passes whose gradients are averaged over the ranks."""
        if self.size == 1:
            return lambda work: work()
        return nn.parallel.DistributedDataParallel(_Networks(networks), broadcast_buffers=False)

    def broadcast(self, *values: float) -> list[float]:
        if self.size == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64)
        distributed.broadcast(shared, 0)
        return shared.tolist()

    def min_and_max(self, value: int) -> tuple[int, int]:
        """Return the least and the greatest value that any rank has."""
        both = torch.tensor([-value, value])
        if self.size > 1:
            distributed.all_reduce(both, distributed.ReduceOp.MAX)
        return -int(both[0]), int(both[1])

    def share(self, header: Any, tensors: dict[str, Tensor]) -> tuple[Any, dict[str, Tensor]]:
        """Return the leader's JSON and tensors on every rank. torch's own way would pickle them."""
        if self.size == 1:
            return header, tensors
        layout = {name: [str(t.dtype).split(".")[1], t.shape] for name, t in tensors.items()}
        text = bytearray(json.dumps([header, layout]).encode())
        packed = torch.frombuffer(text, dtype=torch.uint8)
        packed = self._broadcast_tensor(packed, self.broadcast(len(text)))
        header, layout = json.loads(bytes(packed.numpy()))
        received = {}
        for name, (dtype, shape) in layout.items():
            own = tensors[name] if self.is_leader else torch.empty(0, dtype=getattr(torch, dtype))
            received[name] = self._broadcast_tensor(own, shape)
        return header, received

    def check_in_sync(self, networks: Iterable[nn.Module]) -> None:
        """Raise a fault if the ranks' weights differ by more than unlike cards' rounding."""
        if self.size > 1:
            total = sum(float(p.detach().abs().sum()) for net in networks for p in net.parameters())
            least, most = self.min_and_max(round(1000 * total) if math.isfinite(total) else 0)
            if most - least > 1e-4 * most:
                raise Fault(WRONG_RESULTS, "the devices no longer hold the same weights")

    def _broadcast_tensor(self, own: Tensor, shape: list[Any]) -> Tensor:
        size = [int(length) for length in shape]
        tensor = own.detach().cpu().contiguous() if self.is_leader else own.new_empty(size)
        distributed.broadcast(tensor, 0)
        return tensor


@contextmanager
def join_group(rank: int, size: int, init_method: str, on_cuda: bool) -> Iterator[ProcessGroup]:
    if size == 1:
        yield ProcessGroup()
        return
    backend = "cpu:gloo,cuda:nccl" if on_cuda and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, init_method, _TIMEOUT, world_size=size, rank=rank)
    yield ProcessGroup(rank, size)
    # Not after a failure, when it would wait for ranks that are gone.
    distributed.destroy_process_group()


class _Networks(nn.Module):
    """This gives DDP the one forward method that it wants, though a step calls several."""

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, work: Callable[[], T]) -> T:
        return work()


@dataclass(frozen=True, kw_only=True)
class Compute:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    precision: str = FP32
    # Apple's GPUs fail on a transposed gradient that enters a convolution, or get it wrong.
    contiguous: bool = False
    tuned: bool = False
    group: ProcessGroup = field(default_factory=ProcessGroup)

    @staticmethod
    def of(plan: Plan, group: ProcessGroup | None = None, card: int = 0) -> "Compute":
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
