"""Make a plan from a machine's description, and size its batch from a trial. All of it is pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from runtime.hardware import plan
from runtime.hardware.machine import Device, Machine
from runtime.hardware.plan import BF16, FP32, NATIVE, Overrides, Plan, Workload, Workloads, changed
from runtime.hardware.unusable import unusable_cards
from runtime.messages import Message, VoicewrightError, sentences

CHOSEN = Message("You chose it.")
MAX_HOURS = 4
# Given less than this share of the time that it needs, Full has hardly left its base.
_MIN_SHARE_OF_TIME = 0.25
# Training reaches about this share of the speed of one large convolution.
_EFFICIENCY = 0.5
_CPU_OVERHEAD_GB, _GPU_OVERHEAD_GB = 1.0, 0.5
# Turing chips without tensor cores. A name only ever lowers the precision; it refuses no card.
_NO_TENSOR_CORES = re.compile(r"GTX 16|\bT(\d{3}|1\d{3}|2000)\b|\bMX\d")
_MACOS_WITH_LONG_CONVOLUTIONS = (15, 1)
# A batch may fill this share. The rest is for validation, fragmentation and the desktop.
_MEMORY_SHARE = 0.85
# Windows moves video memory into RAM instead of failing, which shows only as a slowdown.
_SPILLED, _WORTH_GROWING = 0.8, 1.1
# A value for a field of the plan, with the reason for it.
Choice = tuple[Any, str]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    batch_size: int
    step_seconds: float
    # A step's time before the costlier losses join in, or `step_seconds` without such a phase.
    early_step_seconds: float
    peak_gb: float

    @property
    def examples_per_second(self) -> float:
        return self.batch_size / self.step_seconds


def make_plan(machine: Machine, workloads: Workloads, overrides: Overrides) -> Plan:
    """Plan training: add an engine, a precision and a batch size to the plan for inference."""
    plan, (devices, _) = plan_inference(machine, overrides), _devices(machine, overrides)
    engine = _override(overrides.engine, advised := _engine(machine, devices, workloads))
    is_preferred = engine[0] == workloads.preferred.engine
    if is_preferred and advised[0] != engine[0]:  # What speaks against it still holds.
        engine = engine[0], sentences(CHOSEN, advised[1])
    workload = workloads.preferred if is_preferred else workloads.fallback
    return _with_choices(
        plan,
        engine=engine,
        precision=_override(overrides.precision, _shared_precision(devices)),
        batch_size=_override(overrides.batch_size, _batch_size(devices, workload)),
    )


def too_heavy(machine: Machine, workloads: Workloads, overrides: Overrides) -> str | None:
    """Say why the preferred workload is too slow or too large here, or return None if it is not."""
    engine, reason = _engine(machine, _devices(machine, overrides)[0], workloads)
    return None if engine == workloads.preferred.engine else reason


def plan_inference(machine: Machine, overrides: Overrides) -> Plan:
    """Plan features and conversion, which are always in fp32 and need no trial."""
    devices, device_reason = _devices(machine, overrides)
    short_only = devices[0].kind == "mps" and _is_older_macos(machine)
    return _with_choices(
        Plan(indices=tuple(device.index for device in devices), analyse_on_cpu=short_only),
        device=(devices[0].kind, device_reason),
        backend=_backend(devices[0], overrides.backend),
        chunk_seconds=_override(overrides.chunk_seconds, _chunk_seconds(devices[0], short_only)),
    )


def within_dataset(plan: Plan, workload: Workload, seconds: float) -> Plan:
    """Cap the batch size at what the recordings fill, since a larger batch only repeats them."""
    most = max(1, int(seconds / workload.example_seconds) // len(plan.indices))
    reason = Message("The recordings are too short to fill a larger batch.")
    return changed(plan, reason, batch_size=min(plan.batch_size, most))


def shortage(machine: Machine, devices: Sequence[Device], workload: Workload) -> str | None:
    """Say what the workload lacks on these devices, or return None if it fits."""
    title = workload.engine.title()
    if _examples_that_fit(devices, workload) < 1:
        needed = f"{workload.fixed_gb + workload.example_gb + _overhead_gb(devices[-1]):.1f}"
        return Message(
            "{engine} needs about {needed} GB of free memory on the device.",
            engine=title,
            needed=needed,
        )
    if machine.host.free_disk_gb < workload.disk_gb:
        return Message(
            "{engine} needs {needed} GB of free disk for its checkpoints.",
            engine=title,
            needed=round(workload.disk_gb),
        )
    return None


def sizes_to_try(plan: Plan, workload: Workload, fixed: bool) -> list[int]:
    """Return the trial's batch sizes, smallest first. A processor gains nothing from more."""
    if fixed or plan.device == "cpu":
        return [plan.batch_size]
    largest = workload.max_batch_size if plan.batch_size == workload.batch_size else plan.batch_size
    return sorted({max(1, largest >> halvings) for halvings in range(4)})


def choose_batch(
    measurements: Sequence[Measurement], usual: int, free_gb: float
) -> tuple[Measurement, str]:
    best = measurements[0]
    for larger in measurements[1:]:
        gain, size = larger.examples_per_second / best.examples_per_second, larger.batch_size
        if larger.peak_gb > _MEMORY_SHARE * free_gb:
            return best, Message(
                "A batch of {size} nearly filled the memory in the trial.", size=size
            )
        if gain < _SPILLED:
            return best, Message(
                "A batch of {size} fitted, but was much slower in the trial.", size=size
            )
        if gain < _WORTH_GROWING and size > usual:
            return best, Message("A batch of {size} was hardly faster in the trial.", size=size)
        best = larger
    return best, Message("It is the largest that was tried and worked, and the fastest.")


def _with_choices(plan: Plan, **choices: Choice) -> Plan:
    reasons = plan.reasons | {name: reason for name, (_, reason) in choices.items()}
    return replace(plan, reasons=reasons, **{name: value for name, (value, _) in choices.items()})


def _override(override: object, otherwise: Choice) -> Choice:
    return otherwise if override is None else (override, CHOSEN)


def _devices(machine: Machine, overrides: Overrides) -> tuple[list[Device], str]:
    offered = [*machine.gpus, machine.cpu]
    if overrides.device:
        kind, _, index = overrides.device.partition(":")
        usable = ", ".join(dict.fromkeys(device.kind for device in offered))
        offered = [each for each in offered if each.kind == kind and index in ("", str(each.index))]
        if not offered:
            fixes = "".join(f" {card.name}: {card.fix}" for card in unusable_cards(machine))
            raise VoicewrightError(
                f"PyTorch cannot use the device “{overrides.device}” on this computer. "
                f"Choose one of: auto, {usable}.{fixes}"
            )
    alike = [device for device in offered if device.kind == offered[0].kind]
    if overrides.gpus > len(alike):
        count = len(alike) if alike[0].kind != "cpu" else 0
        raise VoicewrightError(
            f"{overrides.gpus} graphics cards were asked for, but {count} can be used. "
            "Ask for fewer."
        )
    chosen = alike[: overrides.gpus]
    names = " and ".join(device.name for device in chosen)
    if overrides.device or overrides.gpus > 1:
        return chosen, Message("You chose {device}.", device=names)
    if chosen[0].kind != "cpu":
        return chosen, Message("{device} is the fastest device that works here.", device=names)
    if unusable := unusable_cards(machine):
        return chosen, Message(
            "The installed PyTorch cannot use {device}.", device=unusable[0].name
        )
    return chosen, Message("No graphics card was found.")


def _backend(device: Device, override: str | None) -> Choice:
    if device.kind == "mps":
        return NATIVE, "Gradients are kept contiguous, because Apple's GPUs mishandle others."
    if device.kind != "cuda":
        return NATIVE, "cuDNN does not apply to this device."
    library = "cuDNN" if device.capability else "MIOpen, AMD's counterpart of cuDNN,"
    return _override(
        override, (plan.CUDNN, f"{library} is the fastest way to run convolutions here.")
    )


def _engine(machine: Machine, devices: Sequence[Device], workloads: Workloads) -> Choice:
    preferred, fallback = workloads.preferred, workloads.fallback.engine
    gflop = (preferred.steps or 0) * preferred.batch_size * preferred.example_gflop
    minutes = (workloads.measured_seconds or gflop / devices[-1].gflops / _EFFICIENCY) / 60
    time = Message("about {minutes} minutes", minutes=round(minutes))
    time = Message("about {hours} hours", hours=round(minutes / 60)) if minutes > 90 else time
    title = preferred.engine.title()
    if minutes > 60 * MAX_HOURS:
        return fallback, Message(
            "{engine} would take {time} here; the limit is {hours} hours.",
            engine=title,
            time=time,
            hours=MAX_HOURS,
        )
    if lacking := shortage(machine, devices, preferred):
        return fallback, lacking
    if workloads.minutes is not None and workloads.minutes < _MIN_SHARE_OF_TIME * minutes:
        return fallback, Message(
            "{engine} needs {time} here, far more than the time that was given.",
            engine=title,
            time=time,
        )
    if workloads.reason_against:
        return fallback, workloads.reason_against
    return preferred.engine, Message("It is quick enough, and takes {time} here.", time=time)


def _shared_precision(devices: Sequence[Device]) -> Choice:
    choices = dict(map(_precision, devices))
    if len(choices) > 1:
        return FP32, Message(
            "The cards must share one precision, and this is the one that suits all."
        )
    return choices.popitem()


def _precision(device: Device) -> Choice:
    if device.kind in ("cpu", "mps"):
        return FP32, Message("Half precision is slow or unreliable on this kind of device.")
    if device.capability is None:
        return BF16, Message(
            "It needs no loss scaling; the trial checks that this card gets it right."
        )
    if device.capability >= 8:
        return BF16, Message("This card computes it natively, and it cannot overflow as fp16 can.")
    if device.capability < 7 or _NO_TENSOR_CORES.search(device.name):
        return FP32, Message("Without tensor cores, fp16 is slow or gives broken numbers.")
    return plan.FP16, Message("This card has tensor cores for it, but none for bf16.")


def _overhead_gb(device: Device) -> float:
    return _CPU_OVERHEAD_GB if device.kind == "cpu" else _GPU_OVERHEAD_GB


def _examples_that_fit(devices: Sequence[Device], workload: Workload) -> int:
    spare_gb = min(device.free_gb - _overhead_gb(device) for device in devices) - workload.fixed_gb
    return int(spare_gb // workload.example_gb)


def _batch_size(devices: Sequence[Device], workload: Workload) -> Choice:
    if (fitting := _examples_that_fit(devices, workload)) >= workload.batch_size:
        return workload.batch_size, Message(
            "It is the usual size for this engine, and it fits in memory."
        )
    free = f"{min(device.free_gb for device in devices):.1f}"
    reason = Message("A larger one is unlikely to fit in the {free} GB that are free.", free=free)
    return max(1, fitting), reason


def _is_older_macos(machine: Machine) -> bool:
    version = tuple(map(int, re.findall(r"\d+", machine.host.release)))
    return version < _MACOS_WITH_LONG_CONVOLUTIONS


def _chunk_seconds(device: Device, short_only: bool) -> Choice:
    if short_only:
        return 1.0, "Before macOS 15.1, a convolution cannot be longer than 65,536 samples."
    if device.kind == "cpu" or device.free_gb < 3:
        return 4.0, "Short chunks keep the use of memory low."
    return 16.0, "Longer chunks keep a graphics card busy."
