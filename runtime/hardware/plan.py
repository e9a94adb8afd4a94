"""Define how work is run, what that work costs, and what the user may insist on."""

from dataclasses import dataclass, field, replace
from typing import Any

CUDNN, NATIVE = BACKENDS = ("cudnn", "native")
FP32, BF16, FP16 = PRECISIONS = ("fp32", "bf16", "fp16")
DEVICE_KINDS = ("cuda", "xpu", "mps", "cpu")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A plan says how training and conversion run. `reasons` holds a sentence for each choice.

    device: "cuda" (NVIDIA or AMD), "xpu", "mps" or "cpu". `indices` says which cards of that kind.
    backend: "cudnn", or "native" for torch's own kernels.
    precision: that of training. Features and conversion are always in fp32.
    batch_size: the crops in each step, on each card.
    chunk_seconds: how much audio conversion renders at once.
    """

    device: str = "cpu"
    indices: tuple[int, ...] = (0,)
    backend: str = NATIVE
    engine: str = "compact"
    precision: str = FP32
    batch_size: int = 1
    chunk_seconds: float = 4.0
    # The content encoder's first layers are longer than an older macOS can compute.
    analyse_on_cpu: bool = False
    reasons: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "indices", tuple(self.indices))


def changed(plan: Plan, reason: str, **changes: Any) -> Plan:
    """Return the plan with these values, and with that reason for each one that differs."""
    new = {name: reason for name, value in changes.items() if getattr(plan, name) != value}
    new.pop("indices", None)
    return replace(plan, reasons=plan.reasons | new, **changes)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A workload gives the rough cost of training one preset, for planning before a trial."""

    engine: str
    batch_size: int
    max_batch_size: int
    example_seconds: float
    example_gflop: float
    example_gb: float
    fixed_gb: float
    disk_gb: float
    # None for an engine that trains for a set time.
    steps: int | None = None
    # So many steps at the start are of a cheaper kind, but at most this share of a run.
    early_steps: int = 0
    early_share: float = 1.0
    # The other steps take this many times as long as in a trial.
    late_factor: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Workloads:
    """The planner takes the preferred workload if the computer suits it, and else the fallback."""

    preferred: Workload
    fallback: Workload
    # A sentence on why the preferred one is out of the question, such as a base that cannot be had.
    reason_against: str | None = None
    # The preferred one's time, from a trial. Without it, the device's `gflops` gives an estimate.
    measured_seconds: float | None = None
    minutes: float | None = None


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """Overrides are what the user insists on. None and "auto" leave a choice to the planner."""

    engine: str | None = None
    device: str | None = None
    backend: str | None = None
    precision: str | None = None
    batch_size: int | None = None
    chunk_seconds: float | None = None
    gpus: int = 1

    def __post_init__(self) -> None:
        vars(self).update({name: None for name, value in vars(self).items() if value == "auto"})
