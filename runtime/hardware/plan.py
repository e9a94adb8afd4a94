"""Define how work is run and what it costs, and choose a safer plan after a device's fault."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from runtime.messages import Notify, Text, VoicewrightError

CUDNN, NATIVE = BACKENDS = ("cudnn", "native")
FP32, BF16, FP16 = PRECISIONS = ("fp32", "bf16", "fp16")
DEVICE_KINDS = ("cuda", "xpu", "mps", "cpu")

MEMORY, NO_ENGINE, HALF_PRECISION, NOT_FINITE = "memory", "no-engine", "half", "not-finite"
WRONG_RESULTS, BACKEND, CRASH, HANG = "wrong-results", "backend", "crash", "hang"
_IN_WORDS = {
    MEMORY: "Memory ran out",
    NO_ENGINE: "cuDNN found no way to run a layer",
    HALF_PRECISION: "An operation failed in half precision",
    NOT_FINITE: "The calculation kept giving numbers that are not finite",
    WRONG_RESULTS: "The results differ from the processor's own",
    BACKEND: "PyTorch reported an error",
    CRASH: "The process crashed",
    HANG: "The process stopped answering",
}
# Patterns in torch's messages. The first that matches decides the kind of fault.
_PATTERNS = (
    (MEMORY, r"out.of.(device.)?memory|alloc_failed|can't allocate memory|not enough memory"),
    (NO_ENGINE, r"unable to find an? (engine|valid cudnn)|cudnn_status|cudnn error|miopen"),
    (HALF_PRECISION, r"cublas_status_not_supported|\bhalf\b|float16"),
    # These spoil the process that they happen in, but may not happen in the next one.
    (CRASH, r"device-side assert|illegal (memory|instruction)|launch fail|launch timed out"),
    (CRASH, r"connection (closed|reset) by peer|nccl"),
)
TO_PROCESSOR = "moves to the processor, which is slower"
_SHORTEST_CHUNK_SECONDS = 1.0
# The cause of these faults may be gone in a fresh process.
_WORTH_A_RETRY = (CRASH, NOT_FINITE)
_OUR_BUGS = (BACKEND, HALF_PRECISION, NO_ENGINE)
_REPORT = "Please report it, with what “voicewright selftest” prints."
_HINTS = {
    MEMORY: "Close other programs, or use fewer recordings or the Compact engine.",
    NOT_FINITE: "Leave out recordings that are distorted, or train under a new name.",
}
# What a fallback does, in words, and the fields of the plan that it changes.
Fallback = tuple[str, dict[str, Any]]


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
    reasons: dict[str, Text] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "indices", tuple(self.indices))


def changed(plan: Plan, reason: str, **changes: Any) -> Plan:
    """Return the plan with these values, and with that reason for each one that differs."""
    new = {name: reason for name, value in changes.items() if getattr(plan, name) != value}
    new.pop("indices", None)
    return replace(plan, reasons=plan.reasons | new, **changes)


@dataclass(frozen=True, kw_only=True)
class Costs:
    """These are the rough figures from which the planner starts."""

    max_batch_size: PositiveInt
    example_gflop: PositiveFloat
    example_gb: PositiveFloat
    fixed_gb: float
    disk_gb: float
    # The later steps take this many times as long as in a trial.
    late_factor: PositiveFloat = 1.0


@dataclass(frozen=True, kw_only=True)
class Workload(Costs):
    """A workload gives the rough cost of training one preset, for planning before a trial."""

    engine: str
    batch_size: int
    example_seconds: float
    # None for an engine that trains for a set time.
    steps: int | None = None
    # So many steps at the start are of a cheaper kind, but at most this share of a run.
    early_steps: int = 0
    early_share: float = 1.0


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


class NoPlanLeft(VoicewrightError):
    """A fault has outlasted every fallback."""


class Fault(Exception):
    """A fault is a failure of a device or a process, which a safer plan may cure."""

    def __init__(self, kind: str, detail: str = "", culprit: str | None = None) -> None:
        super().__init__(f"{_IN_WORDS[kind]} ({detail})" if detail else _IN_WORDS[kind])
        self.kind, self.detail = kind, detail
        # The recording that causes the fault, if no other recording does.
        self.culprit = culprit


def fault_of(error: BaseException) -> Fault | None:
    """Return the error as a fault, or None if the device is not to blame."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, MemoryError):
        return Fault(MEMORY)
    is_from_mps = isinstance(error, TypeError) and "MPS" in str(error)
    if not isinstance(error, RuntimeError) and not is_from_mps:
        return None
    signs = (kind for kind, sign in _PATTERNS if re.search(sign, str(error), re.IGNORECASE))
    return Fault(next(signs, BACKEND), first_line(error))


def first_line(error: BaseException) -> str:
    return re.split(r"\n|\. ", str(error).strip())[0][:160].rstrip(".")


class Fallbacks:
    """This makes `plan` safer after each fault. `sized_by` names its field to shrink, if any."""

    def __init__(
        self, plan: Plan, notify: Notify, sized_by: str | None = None, cpu_size: float | None = None
    ) -> None:
        self.plan, self.notify, self.sized_by = plan, notify, sized_by
        self.first_size = self._size()
        # The size to go on with if it comes to the processor.
        self.cpu_size = cpu_size or self.first_size
        self.retried, self.shrinking_failed = False, False

    @contextmanager
    def attempt(self) -> Iterator[Plan]:
        """Yield the plan. After a fault, explain a safer one, for the caller's loop to try."""
        try:
            yield self.plan
        except Exception as error:
            if (fault := fault_of(error)) is None:
                raise
            if (sentence := self.step_down(fault)) is None:
                raise NoPlanLeft(_explain_last(fault)) from fault
            self.notify(sentence)

    def step_down(self, fault: Fault) -> str | None:
        """Take the next fallback that could cure the fault and describe it, or return None."""
        for action, changes in self._candidates(fault):
            sentence = f"{fault}, so Voicewright {action}."
            self.plan, self.retried = changed(self.plan, sentence, **changes), not changes
            return sentence
        return None

    def note_progress(self) -> None:
        """Allow one more retry: after useful work, the next crash is a new accident."""
        self.retried = False

    def _candidates(self, fault: Fault) -> Iterator[Fallback]:
        plan, kind = self.plan, fault.kind
        half = plan.precision != FP32
        if kind in _WORTH_A_RETRY and not self.retried and not (half and kind == NOT_FINITE):
            yield "starts again from the last good state", {}
        # cuDNN's message often hides a lack of memory.
        if kind == MEMORY or (kind == NO_ENGINE and not self.shrinking_failed):
            yield from self._smaller()
        restored = {}
        if kind == NO_ENGINE and not self.shrinking_failed:
            self.shrinking_failed, restored = True, self._size_change(self.first_size)
        if half and kind != MEMORY:
            yield "switches to fp32", {"precision": FP32, **restored}
        if plan.backend == CUDNN:
            yield "turns cuDNN off", {"backend": NATIVE, **restored}
        if plan.device != "cpu":
            processor = {"device": "cpu", "indices": (0,), "backend": NATIVE, "precision": FP32}
            yield TO_PROCESSOR, processor | self._size_change(self.cpu_size)

    def _smaller(self) -> Iterator[Fallback]:
        size = self._size()
        if self.sized_by == "batch_size" and size > 1:
            yield f"lowers the batch size to {size // 2}", self._size_change(size // 2)
        if self.sized_by == "chunk_seconds" and size > _SHORTEST_CHUNK_SECONDS:
            shorter = max(_SHORTEST_CHUNK_SECONDS, size / 4)
            yield f"shortens the chunks to {shorter:g} s", self._size_change(shorter)

    def _size(self) -> float:
        return getattr(self.plan, self.sized_by) if self.sized_by else 0

    def _size_change(self, size: float) -> dict[str, Any]:
        return {self.sized_by: size} if self.sized_by else {}


def _explain_last(fault: Fault) -> str:
    """Explain a fault in fp32 on the processor, where no driver or precision can be to blame."""
    if fault.kind in _OUR_BUGS:
        return (
            "This is a bug in Voicewright, not a fault of your computer or your files: "
            f"“{fault.detail}” happens on the processor too. What was saved is intact. {_REPORT}"
        )
    hint = _HINTS.get(fault.kind, _REPORT)
    return f"{fault}, and no safer setting is left to try. What was saved is intact. {hint}"
