"""Find the device that training and conversion run on."""

import platform
from dataclasses import dataclass

import psutil
import torch

GIB = 1024**3


@dataclass(frozen=True, kw_only=True)
class Machine:
    device: str
    device_name: str
    threads: int
    memory_gib: float
    torch_version: str


def available_devices() -> list[str]:
    """The devices that torch can use here, fastest first."""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [name for name, present in found.items() if present] + ["cpu"]


def probe() -> Machine:
    device = available_devices()[0]
    if device == "cuda":
        name = torch.cuda.get_device_name()
    elif device == "mps":
        name = "Apple GPU"
    else:
        name = f"{platform.machine()} processor"
    return Machine(
        device=device,
        device_name=name,
        threads=torch.get_num_threads(),
        memory_gib=psutil.virtual_memory().total / GIB,
        torch_version=str(torch.__version__),
    )
