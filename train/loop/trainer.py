"""Define what the loop and the hardware trial need from a trainer, and what trainers share."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

from infer.audio.rates import Samples
from infer.engines.protocol import Voice
from infer.features.frames import ClipFeatures
from infer.voice import VoiceHeader
from runtime.errors import Notify
from train.dataset.examples import Corpus
from train.loop.budget import Budget
from train.loop.compute import Compute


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

    def render(self, voice: Any, clips: list[ClipFeatures], chunk_seconds: float) -> list[Samples]:
        """Render features in a voice that `voice` returned, as conversion would."""

    def _begin_step(self, learning_rate: float, batch_size: int, crop_frames: int) -> Tensor:
        """Set the learning rate, and return the first frames of a random batch of crops."""
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = learning_rate
        starts = self.corpus.training.random_starts(batch_size, crop_frames)
        self.last_crops = [slice(start, start + crop_frames) for start in starts.tolist()]
        return starts
