"""Save and restore everything that a run needs in order to go on exactly where it was."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from infer import tensor_file
from infer.errors import Notify, VoicewrightError
from infer.storage import DamagedFile, Format
from infer.tensor_file import nest, unnest
from train.run import Run
from train.trainer import Trainer

CHECKPOINT = Format("checkpoint", 1, "The one before it is used instead, if there is one")
_KEPT = 2


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    run: Run
    # What the engine needs to build the same networks again, whatever the presets are by then.
    settings: dict[str, Any]
    tensors: dict[str, Tensor]

    def restore(self, trainer: Trainer) -> None:
        for name, network in trainer.networks.items():
            network.load_state_dict(unnest(f"network.{name}", self.tensors))
        for name, optimiser in trainer.optimisers.items():
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in unnest(f"optimiser.{name}", self.tensors).items():
                index, _, moment = key.partition(".")
                state[int(index)][moment] = tensor
            optimiser.load_state_dict({**optimiser.state_dict(), "state": dict(state)})
        self.tensors.clear()  # Full's would hold on to a gigabyte.


def save_checkpoint(folder: Path, run: Run, settings: dict[str, Any], trainer: Trainer) -> None:
    tensors: dict[str, Tensor] = {}
    for name, network in trainer.networks.items():
        tensors |= nest(f"network.{name}", network.state_dict())
    for name, optimiser in trainer.optimisers.items():
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= nest(f"optimiser.{name}.{index}", moments)
    header = {"run": asdict(run), "settings": settings}
    tensor_file.write(folder / f"step-{run.step:09d}.safetensors", CHECKPOINT, header, tensors)
    for old in _newest_first(folder)[_KEPT:]:
        old.unlink()


def latest_checkpoint(folder: Path, notify: Notify) -> Checkpoint | None:
    """The newest one that can be read, or None if training has not begun."""
    paths = _newest_first(folder)
    for index, path in enumerate(paths):
        try:
            header, tensors = tensor_file.read(path, CHECKPOINT)
        except DamagedFile as error:
            notify(str(error))
            continue
        # Set aside, or pruning would keep these in place of good ones with lower numbers.
        for damaged in paths[:index]:
            damaged.replace(damaged.with_suffix(".damaged"))
        return Checkpoint(run=Run(**header["run"]), settings=header["settings"], tensors=tensors)
    if paths:
        raise VoicewrightError(
            f"Every checkpoint in “{folder}” is damaged. Restore one from a backup, or delete "
            "that folder to train this voice from the start."
        )
    return None


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.safetensors"), reverse=True)
