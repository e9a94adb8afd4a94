"""Turn a user's choice of device into one that exists here."""

import torch

from hardware.probe import available_devices
from infer.errors import VoicewrightError


def resolve_device(choice: str) -> torch.device:
    available = available_devices()
    if choice == "auto":
        return torch.device(available[0])
    if choice not in available:
        raise VoicewrightError(
            f"PyTorch cannot use the device “{choice}” on this computer. "
            f"Choose one of: auto, {', '.join(available)}."
        )
    return torch.device(choice)
