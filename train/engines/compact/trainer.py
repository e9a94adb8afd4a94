"""Train Compact's network on a mel loss, and make a voice of it."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from infer.audio.loudness import ACTIVE_DB
from infer.audio.rates import FRAMES_PER_CONTENT, Samples
from infer.engines.compact import enhance
from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork, frame_phase
from infer.engines.compact.synthesis import Synthesiser, embed_all
from infer.engines.compact.voice import CompactVoice
from infer.engines.pooling import pool
from infer.features.frames import ClipFeatures
from infer.options import ConvertOptions
from infer.voice import VoiceHeader
from runtime.validation import parse
from train.dataset.examples import Corpus, Crops, spread, subsample
from train.engines.compact.config import CompactTraining
from train.engines.compact.losses import MelLoss
from train.loop.budget import Budget
from train.loop.compute import Compute, Updater
from train.loop.trainer import Trainer

_FINAL_LR_FACTOR = 0.02
_MAX_HELDOUT_CROPS = 48
_MAX_STATISTICS_FRAMES = 20_000
# Retrieval draws on a quarter of an hour. More would only take longer to pool.
_MAX_FRAMES = 45_000


class CompactTrainer(Trainer):
    checkpoint_seconds = 30.0

    def __init__(
        self, settings: dict[str, Any], corpus: Corpus, median_f0_hz: float, compute: Compute
    ) -> None:
        self.corpus, self.compute, self.device = corpus, compute, compute.device
        self.training = CompactTraining(**settings["training"])
        features = corpus.training.features
        width = features.content.shape[1]
        self.config = parse(CompactConfig, settings["network"] | {"content_width": width})
        self.network = CompactNetwork(self.config, corpus.sample_rate)
        # A checkpoint overwrites these, so a voice keeps the statistics that it started with.
        active = (features.loudness_db[::FRAMES_PER_CONTENT] > ACTIVE_DB).nonzero()[:, 0]
        rows = active if len(active) > 1 else torch.arange(len(features.content))
        sample = corpus.training.content_at(subsample(_MAX_STATISTICS_FRAMES, rows)).float()
        self.network.content_mean.copy_(sample.mean(dim=0))
        self.network.content_deviation.copy_(sample.std(dim=0).clamp(min=1e-4))
        self.network.median_f0_hz.fill_(median_f0_hz)
        self.network.content_in.requires_grad_(not self.training.keeps_embedding)
        compute.place(self.network)
        self.loss = MelLoss(corpus.sample_rate).to(self.device)
        optimiser = torch.optim.AdamW(
            self.network.parameters(), betas=(0.9, 0.99), fused=self.device.type != "mps"
        )
        self.networks = {"generator": self.network}
        self.optimisers = {"generator": optimiser}
        self.update = Updater(optimiser, compute, max_norm=1.0)
        self.synced = compute.group.wrap_ddp(self.network)
        self._pooled: tuple[Tensor, list[Tensor]] | None = None

    def step(self, budget: Budget) -> bool:
        training, examples = self.training, self.corpus.training
        share = budget.lr_factor(training.warmup_steps, _FINAL_LR_FACTOR)
        rate = training.learning_rate * share
        starts = self._begin_step(rate, training.batch_size, training.crop_frames)
        batch = examples.crops(starts, training.crop_frames, self.device)
        noise = torch.randn_like(batch.audio)
        made = self.synced(lambda: self._render(batch, noise, training.content_dropout, mixed=True))
        log_error, loud_error = self.loss(made, batch.audio)
        is_valid = self.update(log_error + loud_error)
        self.last_error = float(log_error.detach())
        return is_valid

    def dry_run(self, crop: slice) -> tuple[Tensor, list[Tensor]]:
        starts, frames = torch.tensor([crop.start]), crop.stop - crop.start
        batch = self.corpus.training.crops(starts, frames, self.device)
        made = self._render(batch, self._fixed_noise(batch), mixed=True)
        loss = torch.stack(self.loss(made, batch.audio)).sum()
        learnt = [each for each in self.network.parameters() if each.requires_grad]
        return made.detach().cpu(), self.compute.gradients(loss, learnt)

    @torch.no_grad()
    def heldout_audio(self) -> tuple[Tensor, Tensor]:
        heldout, frames = self.corpus.heldout, self.training.crop_frames
        starts = torch.arange(0, heldout.features.frames - frames + 1, frames)
        groups = subsample(_MAX_HELDOUT_CROPS, starts).split(self.training.batch_size)
        batches = [heldout.crops(group, frames, self.device) for group in groups]
        made = torch.cat([self._render(batch, self._fixed_noise(batch)) for batch in batches])
        return made.cpu(), torch.cat([batch.audio for batch in batches]).cpu()

    def heldout_error(self) -> float:
        return float(self.loss(*(audio.to(self.device) for audio in self.heldout_audio()))[0])

    @torch.no_grad()
    def voice(self, header: VoiceHeader) -> CompactVoice:
        vectors, loudness_db = self._retrieval_means()
        return CompactVoice(
            header=replace(header, pooled=True),
            network=self.network,
            retrieval_vectors=vectors,
            retrieval_loudness_db=loudness_db,
            mean_spectrum=self._mean_spectrum,
        )

    def render(
        self, voice: CompactVoice, clips: list[ClipFeatures], chunk_seconds: float
    ) -> list[Samples]:
        synthesiser = Synthesiser(voice, self.device, chunk_seconds)
        return [synthesiser.synthesise(clip, ConvertOptions.retrieval)[:] for clip in clips]

    def _retrieval_means(self) -> list[Tensor]:
        """Pool the corpus, anew only if the embedding has changed. From the base, it never does."""
        network, examples = self.network, self.corpus.training
        parts = (network.content_in.weight, network.content_mean, network.content_deviation)
        embedding = torch.cat([each.flatten() for each in parts])
        if self._pooled is None or not self._pooled[0].equal(embedding):
            rows = spread(_MAX_FRAMES, len(examples.features.content))
            vectors = torch.as_tensor(embed_all(network, examples.content_at(rows))[:])
            loudness_db = examples.features.loudness_db.reshape(-1, FRAMES_PER_CONTENT)[rows]
            self._pooled = embedding, pool(vectors, loudness_db)
        return self._pooled[1]

    @cached_property
    def _mean_spectrum(self) -> Tensor:
        examples = self.corpus.training
        active = examples.features.loudness_db > ACTIVE_DB
        return enhance.mean_spectrum(self.network, examples.audio, active)

    def _fixed_noise(self, batch: Crops) -> Tensor:
        draws = torch.Generator().manual_seed(0)
        return torch.randn(batch.audio.shape, generator=draws).to(self.device)

    def _render(
        self, batch: Crops, noise: Tensor, dropout: float = 0, *, mixed: bool = False
    ) -> Tensor:
        given = batch.features
        with self.compute.autocast() if mixed else nullcontext():
            embedded = replace(given, content=self.network.embed(given.content, dropout))
            filters = self.network.filters(embedded)
        phase = frame_phase(given.f0_hz)
        return self.network.render(filters, given.f0_hz, given.voicing, phase, noise)
