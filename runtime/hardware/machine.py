"""Describe a computer as plain data, find its cards, and choose the build of torch for them.

Sizes are in GB of 10⁹ bytes. Set-up imports this before any package is installed, so it uses only
the standard library.
"""

import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

GB = 1e9

_VENDORS = {"0x10de": "nvidia", "0x1002": "amd", "0x8086": "intel"}
# Graphics built into a processor are no help, so only these count as cards.
_ARC_MODELS, _MIN_RADEON_BYTES = ("0x56", "0xe2"), 3 * GB
CPU, PYPI = "cpu", "pypi"
INDEX = "https://download.pytorch.org/whl"
# Each build by the name that users give, with its folder in PyTorch's own package index.
BUILDS = {CPU: "cpu", "cu126": "cu126", "cu130": "cu130", "rocm": "rocm7.2", "xpu": "xpu"}
# The one version that has every build.
TORCHAUDIO = "torchaudio==2.11.0"
# Each build's oldest driver, and its range of compute capabilities. The better one comes first.
_CUDA = {"cu130": (580, 7.5, 99.0), "cu126": (525, 5.0, 9.0)}
# A driver that is too old to state the capability is too old for every build anyway.
_ASSUMED_CAPABILITY = 7.5
# How the name of the torch build for each vendor's cards begins.
BUILD_FOR = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu"}


@dataclass(frozen=True, kw_only=True)
class Card:
    """This is a graphics card as the system sees it, whether or not torch can use it."""

    vendor: str  # "nvidia", "amd" or "intel"
    name: str
    driver: str = ""
    capability: float | None = None
    free_gb: float | None = None


@dataclass(frozen=True, kw_only=True)
class System:
    """This is what is known without torch. Cores and memory are what this process may use."""

    system: str
    release: str
    processor: str
    cores: int
    memory_gb: float
    free_memory_gb: float
    free_disk_gb: float
    torch_version: str
    cards: tuple[Card, ...] = ()
    # Environment variables that hide cards from torch.
    card_filters: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Device:
    """A device is something that torch can address. ROCm cards are of the kind "cuda" too."""

    kind: str  # "cuda", "xpu", "mps" or "cpu"
    index: int = 0
    name: str
    memory_gb: float
    free_gb: float
    # The compute capability, for NVIDIA only: on a ROCm card the number means something else.
    capability: float | None = None
    # Measured on a float32 convolution. If that failed, it is 0 and `problem` says how.
    gflops: float = 0.0
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Machine:
    host: System
    # Such as "cuda 13.0", "rocm 7.1", "xpu" or "cpu".
    torch_build: str
    devices: tuple[Device, ...]

    @property
    def cpu(self) -> Device:
        return next(device for device in self.devices if device.kind == "cpu")

    @property
    def gpus(self) -> list[Device]:
        """Return the GPUs that work, fastest first."""
        working = (each for each in self.devices if each.kind != "cpu" and each.problem is None)
        return sorted(working, key=lambda device: -device.gflops)


def nvidia_cards() -> list[Card]:
    # Drivers before 510 refuse the whole question if it includes the capability.
    basics = "name,driver_version,memory.free"
    for fields in (f"{basics},compute_cap", basics):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
        try:
            answer = subprocess.run(command, capture_output=True, timeout=15)
        except (OSError, subprocess.TimeoutExpired):
            break
        if answer.returncode == 0:
            lines = answer.stdout.decode(errors="replace").splitlines()
            return [_nvidia_card(*line.split(", ")[:4]) for line in lines if line.count(", ") >= 2]
    return []


def pci_cards(devices: Path = Path("/sys/bus/pci/devices")) -> list[Card]:
    """Return the cards on Linux's PCI bus, which lists even those that have no driver."""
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
            if vendor != "amd" or int(video_memory.read_text("ascii")) >= _MIN_RADEON_BYTES:
                title = {"nvidia": "NVIDIA", "amd": "AMD Radeon", "intel": "Intel Arc"}[vendor]
                cards.append(Card(vendor=vendor, name=f"{title} (model {model})"))
    return cards


def cuda_build_for(card: Card) -> str | None:
    """Return the card's build, preferring one that its driver runs, or None if it is too old."""
    fitting = [build for build in _CUDA if _has_code_for(card, build)]
    usable = [build for build in fitting if not required_driver(card, build)]
    return next(iter(usable or fitting), None)


def required_driver(card: Card, build: str) -> int | None:
    """Return the driver version that the build needs, or None if the card's is new enough."""
    needed = _CUDA[build][0]
    return needed if int(card.driver.partition(".")[0]) < needed else None


def choose_build(system: str, cards: Sequence[Card]) -> tuple[str, str]:
    """Return the build that serves the most NVIDIA cards, and a sentence that says why."""
    if system == "Darwin":
        return PYPI, "A Mac has one build of PyTorch, which uses Apple's GPU."
    served = {
        build: [c for c in cards if _has_code_for(c, build) and not required_driver(c, build)]
        for build in _CUDA
    }
    # With cards that no one build serves, a tie goes to the newer ones.
    if served[best := max(served, key=lambda build: len(served[build]))]:
        card = served[best][0]
        return best, f"PyTorch's build {best} fits {card.name} with driver {card.driver}."
    if not cards:
        return CPU, "No NVIDIA card was found, so PyTorch's build for processors is used."
    if (build := cuda_build_for(card := cards[0])) is None:
        return CPU, f"No current PyTorch supports {card.name}, so the processor is used."
    return CPU, (
        f"{card.name} needs NVIDIA's driver {required_driver(card, build)} or later, so the "
        "processor is used for now."
    )


def _nvidia_card(name: str, driver: str, free_mib: str, capability: str = "") -> Card:
    return Card(
        vendor="nvidia",
        name=name,
        driver=driver,
        capability=float(capability) if re.fullmatch(r"\d+\.\d", capability) else None,
        free_gb=int(free_mib) * 2**20 / GB if free_mib.isdecimal() else None,
    )


def _has_code_for(card: Card, build: str) -> bool:
    _, lowest, highest = _CUDA[build]
    return lowest <= (card.capability or _ASSUMED_CAPABILITY) <= highest
