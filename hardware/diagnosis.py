"""Cards that are present but that the installed torch cannot use, and what would fix each."""

from dataclasses import dataclass

from hardware.machine import Card, Machine

_INDEX = "https://download.pytorch.org/whl"
# For each of torch's CUDA builds: the oldest driver, and the range of capabilities.
_CUDA_BUILDS = {"cu130": (580, 7.5, 99.0), "cu126": (525, 5.0, 9.0)}
_OTHER_BUILDS = {"amd": ("rocm", "rocm7.2"), "intel": ("xpu", "xpu")}


@dataclass(frozen=True, kw_only=True)
class Unusable:
    name: str
    why: str
    fix: str


def unusable_cards(machine: Machine) -> list[Unusable]:
    failed = {device.name: device.problem for device in machine.devices if device.problem}
    found = []
    for card in machine.host.cards:
        if not _works(card, machine):
            why = failed.pop(card.name, None) or f"PyTorch ({machine.torch_build}) does not see it"
            found.append(Unusable(name=card.name, why=why, fix=_fix(card, machine)))
    cure = "Update the system and its graphics driver."
    return found + [Unusable(name=name, why=why, fix=cure) for name, why in failed.items()]


def _works(card: Card, machine: Machine) -> bool:
    build = _OTHER_BUILDS.get(card.vendor, ("cuda",))[0]
    named = card.vendor == "nvidia" and bool(card.driver)
    return machine.torch_build.startswith(build) and any(
        not named or gpu.name == card.name for gpu in machine.gpus
    )


def _fix(card: Card, machine: Machine) -> str:
    host = machine.host
    if card.vendor != "nvidia":
        build, index = _OTHER_BUILDS[card.vendor]
        if machine.torch_build.startswith(build):
            return f"Update the card's driver, and check that {build.upper()} supports this model."
        return f"Run: {_install(index, host.system)}"
    if not card.driver:
        return "Install NVIDIA's driver, then restart the computer."
    if host.card_filters and all(device.name != card.name for device in machine.devices):
        return f"If it should be used, remove the setting {host.card_filters[0]}."
    capability, driver = card.capability or 7.5, int(card.driver.partition(".")[0])
    fitting = [name for name, (_, low, high) in _CUDA_BUILDS.items() if low <= capability <= high]
    if not fitting:
        return "No current PyTorch supports a card this old. The processor is used instead."
    build = next((name for name in fitting if driver >= _CUDA_BUILDS[name][0]), fitting[0])
    installed = machine.torch_build.replace("cuda ", "cu").replace(".", "") == build
    if driver < (needed := _CUDA_BUILDS[build][0]):
        then = "." if installed else f", then run: {_install(build, host.system)}"
        return f"Update NVIDIA's driver to {needed} or later{then}"
    if installed:
        return "Close other programs that use the card, or reinstall NVIDIA's driver and restart."
    return f"Run: {_install(build, host.system)}"


def _install(build: str, system: str) -> str:
    python = r".venv\Scripts\python" if system == "Windows" else ".venv/bin/python"
    packages = '"torch<2.15" torchaudio'
    return f"{python} -m pip install --force-reinstall {packages} --index-url {_INDEX}/{build}"
