"""The cores and memory that this process may really use. A container has less than it shows."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_ROOT = Path("/")


def usable_cores(root: Path = _ROOT) -> int:
    counts: list[float] = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    if (stated := os.environ.get("CPU_CORES", "")).isdecimal():  # A Hugging Face Space sets it.
        counts.append(int(stated))
    for folder in _control_groups(root, "cpu"):
        share = _numbers(folder / "cpu.max") or [
            *_numbers(folder / "cpu.cfs_quota_us"),
            *_numbers(folder / "cpu.cfs_period_us"),
        ]
        if len(share) == 2:  # Without a limit, the quota is "max" or -1.
            counts.append(share[0] / share[1])
    return max(1, math.floor(min(counts)))


def usable_memory(root: Path = _ROOT) -> tuple[int, int]:
    """In bytes: the total, and what is free now."""
    memory = psutil.virtual_memory()
    total, free = memory.total, memory.available
    for folder in _control_groups(root, "memory"):
        for limit in _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes"):
            used = _numbers(folder / "memory.current") or _numbers(folder / "memory.usage_in_bytes")
            # Cached files count as used, though they give way at once.
            held = max(0, sum(used) - _cached_bytes(folder))
            total, free = min(total, limit), min(free, max(0, limit - held))
    return total, free


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's group and all above it, in both versions of the layout."""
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
