"""Describe this computer without loading torch, which takes seconds and can crash on a driver."""

import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from hardware.limits import usable_cores, usable_memory
from hardware.machine import GB, Card, Host

_CARD_FILTERS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_VENDORS = {"0x10de": "nvidia", "0x1002": "amd", "0x8086": "intel"}
# Graphics built into a processor are no help, so only these count as cards.
_ARC_MODELS, _LEAST_RADEON_BYTES = ("0x56", "0xe2"), 3 * GB


def describe_host(data_folder: Path) -> Host:
    memory, free_memory = usable_memory()
    nvidia = _nvidia_cards()
    others = [card for card in pci_cards() if not (nvidia and card.vendor == "nvidia")]
    return Host(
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


def _processor() -> str:
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8")):
            return named[1]
    return f"{platform.machine()} processor"


def _nvidia_cards() -> list[Card]:
    # Drivers before 510 refuse the whole question if it includes the capability.
    for fields in (
        "name,driver_version,memory.free,compute_cap",
        "name,driver_version,memory.free",
    ):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
        try:
            answer = subprocess.run(command, capture_output=True, timeout=15)
        except (OSError, subprocess.TimeoutExpired):
            break
        if answer.returncode == 0:
            lines = answer.stdout.decode(errors="replace").splitlines()
            return [_nvidia_card(*line.split(", ")[:4]) for line in lines if line.count(", ") >= 2]
    return []


def _nvidia_card(name: str, driver: str, free_mib: str, capability: str = "") -> Card:
    return Card(
        vendor="nvidia",
        name=name,
        driver=driver,
        capability=float(capability) if re.fullmatch(r"\d+\.\d", capability) else None,
        free_gb=int(free_mib) * 2**20 / GB if free_mib.isdecimal() else None,
    )


def pci_cards(devices: Path = Path("/sys/bus/pci/devices")) -> list[Card]:
    """Linux lists a card here even if it has no driver."""
    cards = []
    for folder in sorted(devices.glob("*")):
        with suppress(OSError, KeyError, ValueError):
            kind, vendor_id, model = (
                (folder / name).read_text("ascii").strip() for name in ("class", "vendor", "device")
            )
            vendor = _VENDORS[vendor_id]
            if not kind.startswith("0x03") or (vendor == "intel" and model[:4] not in _ARC_MODELS):
                continue
            video_memory = folder / "mem_info_vram_total"
            if vendor != "amd" or int(video_memory.read_text("ascii")) >= _LEAST_RADEON_BYTES:
                title = {"nvidia": "NVIDIA", "amd": "AMD Radeon", "intel": "Intel Arc"}[vendor]
                cards.append(Card(vendor=vendor, name=f"{title} (model {model})"))
    return cards
