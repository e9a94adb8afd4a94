"""List the engines that can be trained, and derive workloads and trainers from their presets."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from infer.audio.grid import FRAME_RATE
from runtime.hardware.plan import Workload
from runtime.messages import Notify
from train.engines.compact.engine import Compact
from train.engines.full.engine import Full
from train.engines.protocol import ModelSize, Settings, TrainingEngine

if TYPE_CHECKING:
    from train.dataset.examples import Corpus
    from train.loop.compute import Compute
    from train.loop.trainer import Trainer

# The planner takes the first where the computer suits it. The second runs anywhere.
PREFERRED: TrainingEngine = Full()
FALLBACK: TrainingEngine = Compact()
ENGINES = {engine.name: engine for engine in (FALLBACK, PREFERRED)}


def workload_of(size: ModelSize) -> Workload:
    training = ENGINES[size.engine].settings(size)["training"]
    return Workload(
        engine=size.engine,
        batch_size=training["batch_size"],
        example_seconds=training["crop_frames"] / FRAME_RATE,
        steps=training.get("default_steps"),
        early_steps=training.get("mel_only_steps", 0),
        early_share=training.get("mel_only_share", 1.0),
        **vars(ENGINES[size.engine].costs(size)),
    )


@dataclass(frozen=True, kw_only=True)
class TrainerSpec:
    """A spec builds the same trainer, with the same starting weights, on every rank and device."""

    engine: str
    settings: Settings
    median_f0_hz: float
    seed: int
    speaker_model: str | None = None

    def build(
        self, corpus: Corpus, compute: Compute, batch_size: int, notify: Notify = lambda _: None
    ) -> Trainer:
        import torch  # Late: planning needs none.

        torch.manual_seed(self.seed)
        sized = self.settings | {"training": self.settings["training"] | {"batch_size": batch_size}}
        trainer = ENGINES[self.engine].trainer(sized, corpus, compute, self.median_f0_hz)
        if self.speaker_model:
            trainer.load_speaker_model(Path(self.speaker_model), notify)
        return trainer
