"""Define what planning and training need from an engine. Importing an engine loads no torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol

from pydantic import Field

from infer.engines.full.config import V2_WIDTH
from runtime.files import tensor_file
from runtime.files.storage import Format
from runtime.hardware.plan import Costs

if TYPE_CHECKING:
    from torch import Tensor

    from infer.pretrained.store import WeightStore
    from train.dataset.examples import Corpus
    from train.loop.compute import Compute
    from train.loop.trainer import Trainer
    from train.options import TrainOptions
    from train.project.record import Recipe

# An engine's preset from configs/: its `network` and its `training`. Checkpoints store it.
Settings = dict[str, Any]
BASE = Format("base", 1, "Install Voicewright again")
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class ModelSize:
    """This holds all that the speed of a training step depends on, apart from the plan."""

    engine: str
    preset: str | None
    sample_rate: int
    content_width: int = V2_WIDTH


class TrainingEngine(Protocol):
    name: str
    # Whether a timed run ends by default once its held-out error no longer falls.
    stops_early: bool
    # The self-test trains for this many steps, which is enough to show that training works.
    self_test_steps: int

    def usual_encoder(self, preset: str | None) -> str:
        """Return the content encoder of a new voice, unless another is asked for."""

    def size(self, preset: str | None, sample_rate: int | None) -> ModelSize:
        """Return a new voice's size. Without a rate, the commonest stands in for it."""

    def settings(self, size: ModelSize) -> Settings: ...

    def costs(self, size: ModelSize) -> Costs: ...

    def reason_against(self, options: TrainOptions) -> str | None:
        """Say why the planner must not choose this engine, or return None if it may."""
        return None

    def lighter_preset(self, options: TrainOptions) -> str | None:
        """Return the preset for a computer that is too slow, if the options leave that open."""
        return None

    def default_base(self, sample_rate: int) -> str | None:
        """Return the name of the pretrained weights that a new voice starts from, if any."""
        return None

    def weights_needed(self, options: TrainOptions) -> list[str]:
        """Return the names of the pretrained weights that a new voice would probably use."""

    def recipe(self, options: TrainOptions, recorded_rate: int, store: WeightStore) -> Recipe:
        """Settle how a new voice starts, and fetch the weights that it needs."""

    def speaker_model(self, store: WeightStore) -> str | None:
        """Fetch the model that training is better with but can do without, and return its path."""
        return None

    def trainer(
        self, settings: Settings, corpus: Corpus, compute: Compute, median_f0_hz: float
    ) -> Trainer: ...


def read_part(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise BASE.damaged(path, ": it is missing")
    return tensor_file.read(path, BASE)[1]
