"""Ask torch what devices it has, try each, and set this process up for one of them."""

import sys
import time
from dataclasses import replace

import psutil
import torch
from torch.nn import functional as F

from runtime.hardware.machine import GB, Device
from runtime.hardware.plan import CUDNN, Plan, first_line
from runtime.hardware.system import usable_cores, usable_memory

_TIMING_SECONDS = 0.2


def available_devices() -> list[str]:
    """Return the kinds of device that torch reports as available, with "cpu" last."""
    found = {
        "cuda": torch.cuda.is_available(),
        "xpu": torch.xpu.is_available(),
        "mps": torch.backends.mps.is_available(),
    }
    return [kind for kind, present in found.items() if present] + ["cpu"]


def torch_device(kind: str, index: int) -> torch.device:
    if kind in ("cpu", "mps"):
        return torch.device(kind)
    torch.get_device_module(kind).set_device(index)
    return torch.device(kind, index)


def torch_build() -> str:
    if torch.version.hip:
        return f"rocm {torch.version.hip}"
    if torch.version.cuda:
        return f"cuda {torch.version.cuda}"
    return "xpu" if getattr(torch.version, "xpu", None) else "cpu"


def find_devices(kinds: list[str]) -> list[Device]:
    return [
        _try_device(kind, index)
        for kind in kinds
        for index in range(torch.get_device_module(kind).device_count())
    ]


def synchronise(device: torch.device) -> None:
    torch.get_device_module(device.type).synchronize()


def peak_memory_gb(device: torch.device) -> float:
    if device.type == "mps":
        return torch.mps.driver_allocated_memory() / GB
    if device.type != "cpu":
        return torch.get_device_module(device.type).max_memory_reserved(device) / GB
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / GB
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / GB


def activate(plan: Plan, card: int = 0) -> torch.device:
    """Set torch up for the plan, and return its device. `card` is a position in `plan.indices`."""
    if plan.device == "cuda":
        torch.backends.cudnn.enabled = plan.backend == CUDNN
    # In a container, torch starts a thread for each of the host's cores.
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    return torch_device(plan.device, plan.indices[card])


def analysis_device(plan: Plan) -> torch.device:
    return activate(Plan() if plan.analyse_on_cpu else plan)


def _try_device(kind: str, index: int) -> Device:
    device = Device(kind=kind, index=index, name=f"{kind} {index}", memory_gb=0, free_gb=0)
    try:
        device = _describe(device)
        return replace(device, gflops=_gflops(torch_device(kind, index)))
    except RuntimeError as error:
        return replace(device, problem=first_line(error))


def _describe(device: Device) -> Device:
    if device.kind == "cpu":
        total, free = usable_memory()
        return replace(device, name="the processor", memory_gb=total / GB, free_gb=free / GB)
    if device.kind == "mps":
        limit_gb = torch.mps.recommended_max_memory() / GB
        return replace(device, name="Apple GPU", memory_gb=limit_gb, free_gb=limit_gb)
    module = torch.get_device_module(device.kind)
    card = module.get_device_properties(device.index)
    nvidia = device.kind == "cuda" and not torch.version.hip
    try:
        free = module.mem_get_info(device.index)[0]
    except RuntimeError:  # Some Intel cards cannot say, and one that does not work will show it.
        free = card.total_memory
    return replace(
        device,
        name=card.name,
        memory_gb=card.total_memory / GB,
        free_gb=free / GB,
        capability=float(f"{card.major}.{card.minor}") if nvidia else None,
    )


def _gflops(device: torch.device) -> float:
    """Time a convolution. cuDNN is off, so that a card is still used if only cuDNN is broken."""
    batch, channels, size, length = 1 if device.type == "cpu" else 8, 256, 7, 2000
    signal = torch.ones(batch, channels, length, device=device)
    kernel = torch.ones(channels, channels, size, device=device)
    with torch.backends.cudnn.flags(enabled=False):
        if abs(float(F.conv1d(signal, kernel).mean()) / (channels * size) - 1) > 0.01:
            raise RuntimeError("it computes a convolution wrongly")
        count, began = 0, time.perf_counter()
        while (seconds := time.perf_counter() - began) < _TIMING_SECONDS:
            F.conv1d(signal, kernel)
            synchronise(device)
            count += 1
    return 2 * count * batch * channels**2 * size * length / seconds / 1e9
