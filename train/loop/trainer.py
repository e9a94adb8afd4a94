"""Define what the loop needs from a trainer, and save and restore a trainer's whole state."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

from infer.audio.grid import Samples
from infer.features.frames import Features
from infer.voice import Voice, VoiceHeader
from runtime.files import tensor_file
from runtime.files.storage import DamagedFile
from runtime.files.tensor_file import nest, unnest
from runtime.hardware.plan import NOT_FINITE, Fault
from runtime.messages import Notify, VoicewrightError
from train.dataset.examples import Corpus
from train.loop.budget import Budget
from train.loop.compute import Compute
from train.project.record import CHECKPOINT, Recipe, checkpoint_paths

_KEPT = 2


class Trainer(Protocol):
    """A trainer holds one engine's networks and optimisers. Each engine subclasses this."""

    checkpoint_seconds: float
    # This rises when `heldout_error` changes, so that earlier scores are not compared with it.
    measure: int = 0
    # The generator's weights that earlier releases did not store.
    later_weights: frozenset[str] = frozenset()
    compute: Compute
    corpus: Corpus
    # The dataclass that a voice stores, to build its network again.
    config: Any
    # Both are keyed by the names that they have in a checkpoint.
    networks: dict[str, nn.Module]
    optimisers: dict[str, Optimizer]
    # The frames of the corpus that the last step learnt from.
    last_crops: Sequence[slice] = ()
    # The last step's error on its batch, by the measure of `heldout_error`.
    last_error: float = math.nan

    def load_base(self, recipe: Recipe) -> None:
        """Give a new voice's networks the weights of the recipe's base."""

    def load_speaker_model(self, path: Path, notify: Notify) -> None:
        """Take the file that the engine's `speaker_model` has found."""
        return None

    def step(self, budget: Budget) -> bool:
        """Draw a batch with torch's generator and learn from it.

        Return False if a loss or a gradient was not finite. Those never reach the weights.
        """

    def dry_run(self, crop: slice) -> tuple[Tensor, list[Tensor]]:
        """Return the audio and gradients for one crop, with the same draws on every device."""

    def heldout_audio(self) -> tuple[Tensor, Tensor]:
        """Return held-out audio as rendered in fp32 and as recorded, both [crops, samples]."""

    def heldout_error(self) -> float: ...

    def voice(self, header: VoiceHeader) -> Voice:
        """Return the current weights as a voice, with retrieval vectors from the corpus."""

    def render(self, voice: Any, clips: list[Features], chunk_seconds: float) -> list[Samples]:
        """Render features in a voice that `voice` returned, as conversion would."""

    def _begin_step(self, learning_rate: float, batch_size: int, crop_frames: int) -> Tensor:
        """Set the learning rate, and return the first frames of a random batch of crops."""
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = learning_rate
        starts = self.corpus.training.random_starts(batch_size, crop_frames)
        self.last_crops = [slice(start, start + crop_frames) for start in starts.tolist()]
        return starts


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    budget: Budget
    # What the engine needs to build the same networks again, whatever the presets are by then.
    settings: dict[str, Any]
    tensors: dict[str, Tensor]


def save_checkpoint(
    project: Path, budget: Budget, settings: dict[str, Any], trainer: Trainer
) -> None:
    tensors = {name: tensor.cpu() for name, tensor in state_of(trainer).items()}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise Fault(NOT_FINITE, f"in the weights at step {budget.step}, which were not saved")
    header = {"run": asdict(budget), "settings": settings}
    path = project / "checkpoints" / f"step-{budget.step:09d}.safetensors"
    tensor_file.write(path, CHECKPOINT, header, tensors)
    for old in [*checkpoint_paths(project)[_KEPT:], *path.parent.glob("*.damaged")]:
        with suppress(PermissionError):  # On Windows, while it is open. The next save tries again.
            old.unlink()


def latest_checkpoint(project: Path, notify: Notify) -> Checkpoint | None:
    """Return the newest undamaged checkpoint, or None if training has not begun."""
    paths = checkpoint_paths(project)
    for index, path in enumerate(paths):
        try:
            checkpoint = _read(path)
        except DamagedFile as error:
            notify(str(error))
            continue
        # Set aside, or pruning would keep these in place of good ones with lower numbers.
        for damaged in paths[:index]:
            damaged.replace(damaged.with_suffix(".damaged"))
        return checkpoint
    _raise_if_damaged(paths)
    return None


def latest_settings(project: Path) -> dict[str, Any] | None:
    """Return the engine's settings from any readable checkpoint, since all hold the same."""
    paths = checkpoint_paths(project)
    for path in paths:
        with suppress(DamagedFile, KeyError):
            return tensor_file.read_header(path, CHECKPOINT)["settings"]
    _raise_if_damaged(paths)
    return None


def state_of(trainer: Trainer) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, network in trainer.networks.items():
        tensors |= nest(f"network.{name}", network.state_dict())
    for name, optimiser in trainer.optimisers.items():
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= nest(f"optimiser.{name}.{index}", moments)
    return tensors


def restore(trainer: Trainer, tensors: dict[str, Tensor]) -> None:
    for name, network in trainer.networks.items():
        network.load_state_dict(unnest(f"network.{name}", tensors))
    for name, optimiser in trainer.optimisers.items():
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in unnest(f"optimiser.{name}", tensors).items():
            index, _, moment = key.partition(".")
            state[int(index)][moment] = tensor
        optimiser.load_state_dict({**optimiser.state_dict(), "state": dict(state)})


def _read(path: Path) -> Checkpoint:
    header, tensors = tensor_file.read(path, CHECKPOINT)
    budget = CHECKPOINT.build(Budget, header.get("run"), path)
    settings = CHECKPOINT.build(dict, header.get("settings"), path)
    return Checkpoint(budget=budget, settings=settings, tensors=tensors)


def _raise_if_damaged(damaged: list[Path]) -> None:
    if damaged:
        raise VoicewrightError(
            f"Every checkpoint in “{damaged[0].parent}” is damaged. Restore one from a backup, or "
            "delete that folder to train this voice from the start."
        )
