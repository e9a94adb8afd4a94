"""Training for the Compact engine."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from infer.bundled import read_config
from infer.compact import timbre
from infer.compact.network import CompactConfig, CompactNetwork
from infer.compact.source import frame_phase
from infer.compact.synthesis import embed_all
from infer.compact.voice import CompactVoice
from infer.loudness import ACTIVE_DB
from infer.rates import FRAMES_PER_CONTENT
from infer.voice_header import VoiceHeader
from train.corpus import Corpus, Example, at_most
from train.losses import MelLoss
from train.run import Run

_FINAL_RATE_SHARE = 0.02
_MOST_HELDOUT_CROPS = 48
_MOST_STATISTICS_FRAMES = 20_000
# A quarter of an hour. Beyond it, search time and file size grow for little gain.
_MOST_VECTORS = 45_000


@dataclass(frozen=True, kw_only=True)
class CompactTraining:
    batch_size: int
    crop_frames: int
    learning_rate: float
    warmup_steps: int
    content_dropout: float


def preset() -> dict[str, Any]:
    return read_config("compact")


class CompactTrainer:
    checkpoint_seconds = 30.0

    def __init__(
        self, settings: dict[str, Any], corpus: Corpus, median_f0_hz: float, device: torch.device
    ) -> None:
        self.corpus, self.device = corpus, device
        self.training = CompactTraining(**settings["training"])
        features = corpus.training.features
        self.config = CompactConfig(content_width=features.content.shape[1], **settings["network"])
        self.network = CompactNetwork(self.config, corpus.sample_rate)
        # A checkpoint overwrites these, so a voice keeps the statistics that it started with.
        active = (features.loudness_db[::FRAMES_PER_CONTENT] > ACTIVE_DB).nonzero()[:, 0]
        rows = active if len(active) > 1 else torch.arange(len(features.content))
        sample = features.content[at_most(_MOST_STATISTICS_FRAMES, rows)].float()
        self.network.content_mean.copy_(sample.mean(dim=0))
        self.network.content_deviation.copy_(sample.std(dim=0).clamp(min=1e-4))
        self.network.median_f0_hz.fill_(median_f0_hz)
        self.network.to(device)
        self.loss = MelLoss(corpus.sample_rate).to(device)
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), betas=(0.9, 0.99), fused=device.type != "mps"
        )
        self.networks: dict[str, nn.Module] = {"generator": self.network}
        self.optimisers: dict[str, torch.optim.Optimizer] = {"generator": self.optimiser}

    def step(self, run: Run) -> bool:
        training, examples = self.training, self.corpus.training
        share = run.rate_share(training.warmup_steps, _FINAL_RATE_SHARE)
        self.optimiser.param_groups[0]["lr"] = training.learning_rate * share

        starts = examples.random_starts(training.batch_size, training.crop_frames)
        batch = examples.crops(starts, training.crop_frames, self.device)
        noise = torch.randn_like(batch.audio)
        log_error, loud_error = self._errors(batch, noise, training.content_dropout)
        self.optimiser.zero_grad()
        (log_error + loud_error).backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            return False
        self.optimiser.step()
        return True

    @torch.no_grad()
    def heldout_error(self) -> float:
        heldout, frames = self.corpus.heldout, self.training.crop_frames
        starts = torch.arange(0, heldout.features.frames - frames + 1, frames)
        batch = heldout.crops(at_most(_MOST_HELDOUT_CROPS, starts), frames, self.device)
        noise = torch.randn(batch.audio.shape, generator=torch.Generator().manual_seed(0))
        return float(self._errors(batch, noise.to(self.device), dropout=0)[0])

    @torch.no_grad()
    def voice(self, header: VoiceHeader) -> CompactVoice:
        examples = self.corpus.training
        features = examples.features
        rows = at_most(_MOST_VECTORS, torch.arange(len(features.content)))
        active = features.loudness_db > ACTIVE_DB
        return CompactVoice(
            header=header,
            network=self.network,
            retrieval_vectors=embed_all(self.network, features.content[rows]),
            retrieval_loudness_db=features.loudness_db.reshape(-1, FRAMES_PER_CONTENT)[rows],
            mean_spectrum=timbre.mean_spectrum(self.network, examples.audio, active),
        )

    def _errors(self, batch: Example, noise: Tensor, dropout: float) -> tuple[Tensor, Tensor]:
        given = batch.features
        embedded = replace(given, content=self.network.embed(given.content, dropout))
        generated = self.network.render(
            self.network.filters(embedded),
            given.f0_hz,
            given.voicing,
            frame_phase(given.f0_hz),
            noise,
        )
        return self.loss(generated, batch.audio)
