"""The base checkpoints that a Full voice is fine-tuned from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from infer.bundled import read_config
from infer.errors import VoicewrightError
from infer.exchange import rvc, sovits
from infer.exchange.names import (
    DISCRIMINATOR_NAMES,
    DISCRIMINATOR_PREFIX,
    POSTERIOR_NAMES,
    POSTERIOR_PREFIX,
    take_weights,
)
from infer.exchange.torch_file import read_torch_file
from infer.full.config import FullConfig
from train.full.discriminators import Discriminators
from train.full.posterior import Posterior


@dataclass(frozen=True, kw_only=True)
class Base:
    config: FullConfig
    sample_rate: int
    settings: dict[str, Any]
    # By the names that the trainer gives its networks.
    weights: dict[str, dict[str, Tensor]]

    def restore(self, networks: Mapping[str, nn.Module]) -> None:
        for name, network in networks.items():
            network.load_state_dict(self.weights[name])


def read_base(generator: Path, discriminator: Path) -> Base:
    stored = _checkpoint(generator, POSTERIOR_PREFIX, "generator (G)")
    if sovits.MARKER in stored["model"]:
        raise VoicewrightError(
            f"“{generator.name}” is from so-vits-svc, whose voices can be run but not trained; "
            "choose a base of RVC or Applio."
        )
    model, settings = rvc.read_checkpoint(stored, generator)
    critics = _checkpoint(discriminator, DISCRIMINATOR_PREFIX, "discriminator (D)")["model"]
    training = settings["training"]
    present = {str(name).split(".")[1] for name in critics if "." in str(name)}
    training["periods"] = read_config("full")["training"]["periods"][: len(present) - 1]
    settings["network"] |= {
        "pitched": model.config.pitched,
        "speaker_slots": model.config.speaker_slots,
    }
    with torch.device("meta"):
        posterior = Posterior(model.config, training["posterior_depth"])
        discriminators = Discriminators(training["periods"], training["discriminator_channels"])
    encoding = {n: t for n, t in model.tensors.items() if n.startswith(POSTERIOR_PREFIX)}
    return Base(
        config=model.config,
        sample_rate=model.sample_rate,
        settings=settings | {"preset": rvc.version_of(model.config)},
        weights={
            "generator": model.weights(),
            "posterior": take_weights(posterior, encoding, POSTERIOR_NAMES, generator, "RVC"),
            "discriminator": take_weights(
                discriminators, critics, DISCRIMINATOR_NAMES, discriminator, "RVC's discriminators"
            ),
        },
    )


def _checkpoint(path: Path, prefix: str, what: str) -> dict[str, Any]:
    if not path.is_file():
        raise VoicewrightError(f"The base's {what} “{path}” is not a file; choose it again.")
    stored = read_torch_file(path)
    state = stored.get("model")
    if not isinstance(state, dict) or not any(str(name).startswith(prefix) for name in state):
        found = "a finished voice" if "weight" in stored else "something else"
        raise VoicewrightError(
            f"“{path.name}” is {found}, not the {what} of a base; "
            "choose a pair of training checkpoints such as f0G40k.pth and f0D40k.pth."
        )
    return stored
