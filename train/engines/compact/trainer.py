"""Train Compact's network to rebuild the recordings, and to turn other people into the person."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from infer.audio.grid import ANALYSIS_RATE, FRAMES_PER_CONTENT, Samples
from infer.audio.loudness import ACTIVE_DB
from infer.engines.compact import enhance
from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.top_octave import WIDE_RATE
from infer.engines.compact.voice import CompactVoice, Synthesiser, embed_all
from infer.engines.pooling import pool
from infer.engines.retrieval import PooledRetrieval
from infer.features.frames import Features
from infer.options import ConvertOptions
from infer.voice import VoiceHeader
from runtime.messages import Notify, VoicewrightError, sentences
from runtime.validation import parse
from train.dataset.examples import Corpus, Crops, spread, subsample
from train.engines.compact import engine as shipped
from train.engines.compact.base import start_from
from train.engines.compact.campplus import CamPlusPlus
from train.engines.compact.engine import CompactTraining
from train.engines.compact.practice import Anchor, Practice
from train.engines.compact.speaker_loss import SpeakerMemory
from train.engines.losses import ReconstructionLoss
from train.engines.protocol import read_part
from train.loop.budget import Budget
from train.loop.compute import Compute, Updater
from train.loop.trainer import Trainer
from train.project.record import Recipe

_FINAL_LR_FACTOR, _CONVERTING_LR_FACTOR = 0.02, 0.6
# With short recordings, the speaker loss joins after so many passes over them.
_MEL_ONLY_PASSES = 80
# Before this step, a network that began from nothing makes no speech to judge.
_FIRST_SPEECH = 100
_MAX_HELDOUT_CROPS = 48
_MAX_STATISTICS_FRAMES = 20_000
# Retrieval draws on a quarter of an hour. More would only take longer to pool.
_MAX_FRAMES = 45_000


class CompactTrainer(Trainer):
    checkpoint_seconds = 30.0
    measure = 1
    later_weights = frozenset({"room.taps"})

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
        self.anchor = compute.place(Anchor(self.network))
        compute.place(self.network)
        self.loss = ReconstructionLoss(corpus.sample_rate).to(self.device)
        self.memory = SpeakerMemory().to(self.device)
        self.campplus: CamPlusPlus | None = None

        fused = self.device.type != "mps"
        optimiser = torch.optim.AdamW(self.network.parameters(), betas=(0.9, 0.99), fused=fused)
        self.networks = {"generator": self.network, "speaker": self.memory, "anchor": self.anchor}
        self.optimisers = {"generator": optimiser}
        self.update = Updater(optimiser, compute, max_norm=1.0)
        self.synced = compute.group.wrap_ddp(self.network)
        self._last_distance = 0.0
        self._pooled: tuple[Tensor, list[Tensor]] | None = None

    def load_base(self, recipe: Recipe) -> None:
        start_from(recipe.base_files[0], self.network, recipe.encoder)

    def load_speaker_model(self, path: Path, notify: Notify) -> None:
        # Its graph has no layers that `Compute.place` could guard against Apple's faults.
        device = torch.device("cpu") if self.compute.contiguous else self.device
        try:
            self.campplus, self.measure = CamPlusPlus(path, device), 2
        except VoicewrightError as error:
            notify(
                sentences(shipped.WITHOUT_CAMPPLUS, error, "Delete it, and it is downloaded again.")
            )

    def step(self, budget: Budget) -> bool:
        training, examples = self.training, self.corpus.training
        converts = self._converts(budget)
        self.memory.lacked_campplus.fill_(not self.campplus)
        if not (converts and self.anchor.is_set):
            self.anchor.follow(self.network, budget.steps_taken)
        share = budget.lr_factor(training.warmup_steps, _FINAL_LR_FACTOR)
        rate = training.learning_rate * share * (_CONVERTING_LR_FACTOR if converts else 1)
        starts = self._begin_step(rate, training.batch_size, training.crop_frames)
        self.network.room.open()
        batch = examples.crops(starts, training.crop_frames, self.device)
        made, unlike = self.synced(
            lambda: (
                self._rebuild(batch, training.content_dropout, mixed=True),
                self.practice.loss(self.anchor, self.memory) if converts else 0,
            )
        )
        errors = self.loss(made, batch.audio, batch.features)
        self.last_error = float(errors.reported.detach()) + self._last_distance
        return self.update(errors.total + unlike)

    def dry_run(self, crop: slice) -> tuple[Tensor, list[Tensor]]:
        starts, frames = torch.tensor([crop.start]), crop.stop - crop.start
        batch = self.corpus.training.crops(starts, frames, self.device)
        with _fixed_draws():
            made = self._rebuild(batch, mixed=True)
        errors = self.loss(made, batch.audio, batch.features)
        learnt = [each for each in self.network.parameters() if each.requires_grad]
        return made.detach().cpu(), self.compute.gradients(errors.total, learnt)

    def heldout_audio(self) -> tuple[Tensor, Tensor]:
        made, batch = self._rebuild_heldout()
        return made.cpu(), batch.audio.cpu()

    @torch.no_grad()
    def heldout_error(self) -> float:
        """Add how unlike the person a conversion is to the error of rebuilding held-out audio."""
        made, batch = self._rebuild_heldout()
        practice = self.practice  # Made first, so that making it cannot use up the fixed draws.
        with _fixed_draws():
            self._last_distance = practice.distance()
        return float(self.loss(made, batch.audio, batch.features).reported) + self._last_distance

    @torch.no_grad()
    def voice(self, header: VoiceHeader) -> CompactVoice:
        vectors, loudness_db = self._retrieval_means()
        header = replace(header, pooled=True, lacks_campplus=bool(self.memory.lacked_campplus))
        matrix = None
        if self.training.top_octave and self.corpus.sample_rate == ANALYSIS_RATE:
            header = replace(header, sample_rate=WIDE_RATE)
            matrix = read_part(shipped.BASE_FOLDER / shipped.TOP_OCTAVE_FILE)["matrix"]
        return CompactVoice(
            header=header,
            network=self.network,
            retrieval_vectors=vectors,
            retrieval_loudness_db=loudness_db,
            mean_spectrum=self._mean_spectrum,
            top_octave_matrix=matrix,
        )

    def render(
        self, voice: CompactVoice, clips: list[Features], chunk_seconds: float
    ) -> list[Samples]:
        synthesiser = Synthesiser(voice, self.device, chunk_seconds)
        return [synthesiser.synthesise(clip, ConvertOptions.retrieval)[:] for clip in clips]

    @torch.no_grad()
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
        return enhance.mean_spectrum(self.network.vocoder, examples.audio, active)

    @cached_property
    def practice(self) -> Practice:
        retrieval = None
        if self.training.keeps_embedding:  # Other people are retrieved once, so it must be fixed.
            vectors, loudness_db = self._retrieval_means()
            retrieval = PooledRetrieval(vectors, loudness_db, self.config.finish.whitening)
        person, batch_size = self.corpus.training, self.training.batch_size
        return Practice(self.network, person, retrieval, self.campplus, batch_size, self.compute)

    def _converts(self, budget: Budget) -> bool:
        """Each run begins by only rebuilding, which teaches more in less time."""
        training = self.training
        passes = self.corpus.training.features.frames / (training.batch_size * training.crop_frames)
        enough = budget.steps_taken >= min(training.mel_only_steps, _MEL_ONLY_PASSES * passes)
        is_late = budget.fraction >= training.mel_only_share
        can_speak = training.keeps_embedding or budget.step >= _FIRST_SPEECH
        return can_speak and (enough or is_late)

    @torch.no_grad()
    def _rebuild_heldout(self) -> tuple[Tensor, Crops]:
        heldout, frames = self.corpus.heldout, self.training.crop_frames
        starts = heldout.even_starts(_MAX_HELDOUT_CROPS, frames)
        batches = starts.split(self.training.batch_size)
        with _fixed_draws():
            made = [self._rebuild(heldout.crops(each, frames, self.device)) for each in batches]
        return torch.cat(made), heldout.crops(starts, frames, self.device)

    def _rebuild(self, batch: Crops, dropout: float = 0, *, mixed: bool = False) -> Tensor:
        given = batch.features
        embedded = replace(given, content=self.network.embed(given.content, dropout))
        with self.compute.autocast() if mixed else nullcontext():
            filters = self.network.filters(embedded)
        dry = self.network.vocoder.crops(filters, given.f0_hz, given.voicing)
        return self.network.room(dry, self.network.sample_rate)


@contextmanager
def _fixed_draws() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield
