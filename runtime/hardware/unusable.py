"""Say why torch cannot use a card that the computer has, and what would help."""

from dataclasses import dataclass

from runtime.hardware.machine import (
    BUILD_FOR,
    BUILDS,
    INDEX,
    TORCHAUDIO,
    Card,
    Machine,
    cuda_build_for,
    required_driver,
)
from runtime.messages import Message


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
    hint = Message("Update the system and its graphics driver.")
    return found + [Unusable(name=name, why=why, fix=hint) for name, why in failed.items()]


def _works(card: Card, machine: Machine) -> bool:
    build = BUILD_FOR[card.vendor]
    named = card.vendor == "nvidia" and bool(card.driver)
    return machine.torch_build.startswith(build) and any(
        not named or gpu.name == card.name for gpu in machine.gpus
    )


def _fix(card: Card, machine: Machine) -> str:
    host = machine.host
    if card.vendor != "nvidia":
        own = BUILD_FOR[card.vendor]
        if machine.torch_build.startswith(own):
            return f"Update the card's driver, and check that {own.upper()} supports this model."
        return f"Start {_install(own)}"
    if not card.driver:
        return Message("Install NVIDIA's driver, then restart the computer.")
    if host.card_filters and all(device.name != card.name for device in machine.devices):
        return f"If it should be used, remove the setting {host.card_filters[0]}."
    if (build := cuda_build_for(card)) is None:
        return Message(
            "No current PyTorch supports a card this old. The processor is used instead."
        )
    installed = machine.torch_build.replace("cuda ", "cu").replace(".", "") == build
    if needed := required_driver(card, build):
        then = "." if installed else f", then start {_install(build)}"
        return f"Update NVIDIA's driver to {needed} or later{then}"
    if installed:
        return "Close other programs that use the card, or reinstall NVIDIA's driver and restart."
    return f"Start {_install(build)}"


def _install(build: str) -> str:
    packages = f'--force-reinstall "torch<2.15" {TORCHAUDIO} --index-url {INDEX}/{BUILDS[build]}'
    return (
        f"Voicewright's launcher with the variable VOICEWRIGHT_TORCH set to {build}. If you "
        f"installed it with pip, run this instead: pip install {packages}"
    )
