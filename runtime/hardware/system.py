"""Describe this computer and its container's limits, and tune malloc, without loading torch."""

import atexit
import ctypes
import gc
import math
import os
import platform
import re
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import psutil

from runtime.hardware.machine import GB, System, nvidia_cards, pci_cards

_CARD_FILTERS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_ROOT = Path("/")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.
_KEPT_BYTES = 2**31 - 1


def describe_system(data_folder: Path) -> System:
    memory, free_memory = usable_memory()
    nvidia = nvidia_cards()
    others = [card for card in pci_cards() if not (nvidia and card.vendor == "nvidia")]
    return System(
        system=platform.system(),
        release=platform.mac_ver()[0] or platform.release(),
        processor=_processor(),
        cores=usable_cores(),
        memory_gb=memory / GB,
        free_memory_gb=free_memory / GB,
        free_disk_gb=free_disk_bytes(data_folder) / GB,
        torch_version=metadata.version("torch"),
        cards=(*nvidia, *others),
        card_filters=tuple(f"{n}={os.environ[n]}" for n in _CARD_FILTERS if n in os.environ),
    )


def free_disk_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free


def usable_cores(root: Path = _ROOT) -> int:
    counts: list[float] = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    if (stated := os.environ.get("CPU_CORES", "")).isdecimal():  # A Hugging Face Space sets it.
        counts.append(int(stated))
    for folder in _cgroups(root, "cpu"):
        share = _numbers(folder / "cpu.max") or [
            *_numbers(folder / "cpu.cfs_quota_us"),
            *_numbers(folder / "cpu.cfs_period_us"),
        ]
        if len(share) == 2:  # Without a limit, the quota is "max" or -1.
            counts.append(share[0] / share[1])
    return max(1, math.floor(min(counts)))


def usable_memory(root: Path = _ROOT) -> tuple[int, int]:
    """Return the total and the free memory in bytes, within the container's limits."""
    memory = psutil.virtual_memory()
    total, free = memory.total, memory.available
    for folder in _cgroups(root, "memory"):
        for limit in _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes"):
            used = _numbers(folder / "memory.current") or _numbers(folder / "memory.usage_in_bytes")
            # Cached files count as used, though they give way at once.
            held = max(0, sum(used) - _cached_bytes(folder))
            total, free = min(total, limit), min(free, max(0, limit - held))
    return total, free


def collect_less() -> None:
    """Spare the garbage collector its walks through the million objects that imports make."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Make glibc keep large freed blocks, which the system would clear anew, page by page."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, 0)
        library.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def return_freed_memory() -> None:
    """Make glibc give freed blocks back to the system."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _processor() -> str:
    named = re.search(r"model name\s*: (.+)", _text(Path("/proc/cpuinfo")))
    return named[1] if named else f"{platform.machine()} processor"


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and all above it, for cgroups v1 and v2."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = Path(group.lstrip("/"))
            yield from (top / each for each in (own, *own.parents))


def _cached_bytes(folder: Path) -> int:
    words = _text(folder / "memory.stat").split()
    counters = dict(zip(words[::2], words[1::2], strict=False))
    return sum(int(counters.get(name, 0)) for name in ("active_file", "inactive_file"))


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError:
        return ""
