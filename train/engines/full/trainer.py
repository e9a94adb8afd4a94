"""Draw Full's batches, schedule its learning rate, score it and make a voice of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from infer.audio.grid import FRAMES_PER_CONTENT, VOICED, Samples
from infer.engines.full.config import FullConfig
from infer.engines.full.prior import Frames, volume_of
from infer.engines.full.synthesis import Synthesiser
from infer.engines.full.voice import FullVoice, to_float16
from infer.engines.pooling import pool
from infer.features.frames import Features
from infer.options import ConvertOptions
from infer.voice import VoiceHeader
from runtime.validation import parse
from train.dataset.examples import Corpus, Crops, spread
from train.engines.full.base import load_base
from train.engines.full.engine import FullTraining
from train.engines.full.gan import Batch, Gan
from train.loop.budget import Budget
from train.loop.compute import Compute
from train.loop.trainer import Trainer
from train.project.record import Recipe

# RVC's bases learnt from audio about this much louder than our slices. The decoder ends in a tanh.
_GAIN, _PEAK = 2.0, 0.95
# A second at a time stays within the longest convolution that an older macOS can compute.
_MAX_HELDOUT_CROP = 100
# Retrieval draws on half an hour. More would only take longer to pool.
_MAX_FRAMES, _LEAST_FRAMES = 90_000, 6000


class FullTrainer(Trainer):
    measure = 1

    def __init__(self, settings: dict[str, Any], corpus: Corpus, compute: Compute) -> None:
        self.corpus, self.compute, self.device = corpus, compute, compute.device
        self.training = parse(FullTraining, settings["training"])
        width = corpus.training.features.content.shape[1]
        slots = max(settings["network"]["speaker_slots"], corpus.speaker_count)
        sizes = settings["network"] | {"content_width": width, "speaker_slots": slots}
        self.config = FullConfig(**sizes)
        self.gan = Gan(self.config, self.training, corpus.sample_rate, compute)
        self.networks, self.optimisers = self.gan.networks, self.gan.optimisers
        self.checkpoint_seconds = self.training.checkpoint_seconds

    def load_base(self, recipe: Recipe) -> None:
        if len(recipe.base_files) == 1:
            return load_base(recipe.base_files[0], self.gan)
        from train.engines.full.recipe import read_base  # Late: it needs the encoder's packages.

        bases = read_base(*recipe.base_files).weights
        # A base may have fewer rows than the voice has speakers.
        rows, slots = bases["generator"]["speakers.weight"], self.config.speaker_slots
        bases["generator"]["speakers.weight"] = rows[torch.arange(slots) % len(rows)]
        for name, weights in bases.items():
            self.networks[name].load_state_dict(weights)

    def step(self, budget: Budget) -> bool:
        training, corpus_frames = self.training, self.corpus.training.features.frames
        epochs = budget.step * training.batch_size * training.crop_frames // corpus_frames
        share = budget.lr_factor(training.warmup_steps, training.final_rate_share)
        rate = training.learning_rate * training.epoch_decay**epochs * share
        starts = self._begin_step(rate, training.batch_size, training.crop_frames)
        batch = self._batch(starts, training.crop_frames, torch.default_generator)
        if room := self.gan.generator.room:
            room.open()
        losses = self.gan.step(batch, budget.step >= training.mel_only_steps)
        self.last_error = self.gan.last_error if losses else math.nan
        return losses is not None

    def dry_run(self, crop: slice) -> tuple[Tensor, list[Tensor]]:
        starts, draws = torch.tensor([crop.start]), torch.Generator().manual_seed(0)
        # A last layer that starts at zero would hide the decoder's gradients.
        if not (last := self.gan.generator.decoder.out.weight).any():
            last.data.copy_(0.1 * torch.randn(last.shape, generator=draws))
        return self.gan.dry_run(self._batch(starts, crop.stop - crop.start, draws))

    def heldout_audio(self) -> tuple[Tensor, Tensor]:
        made, real, _ = self._rebuild_heldout()
        return made.cpu(), real.cpu()

    def heldout_error(self) -> float:
        return float(self.gan.errors(*self._rebuild_heldout()).reported)

    @torch.no_grad()
    def _rebuild_heldout(self) -> tuple[Tensor, Tensor, Tensor]:
        """Render as conversion does, from content and pitch alone, without the posterior."""
        heldout, network = self.corpus.heldout, self.gan.generator
        length = min(self.training.crop_frames, _MAX_HELDOUT_CROP)
        starts = heldout.even_starts(self.training.heldout_frames // length, length)
        starts, rows = self.corpus.by_speaker(starts, length, heldout=True)
        draws, made, real, f0_hz = torch.Generator().manual_seed(0), [], [], []
        for start, row in zip(starts.split(1), rows.tolist(), strict=True):
            speaker = network.speaker([row])
            frames, audio = _inputs(heldout.crops(start, length, self.device))
            prior_noise = torch.randn(1, self.config.latent_channels, length, generator=draws)
            source_noise = torch.randn(*audio.shape, 1, generator=draws)
            latent = network.latent(frames, speaker, prior_noise.to(self.device))
            dry = network.render(latent, frames.f0_hz, speaker, source_noise.to(self.device))
            made.append(network.in_room(dry, [row]))
            real.append(audio)
            f0_hz.append(frames.f0_hz)
        return torch.cat(made), torch.cat(real), torch.cat(f0_hz)

    def voice(self, header: VoiceHeader) -> FullVoice:
        counts = tuple(map(len, self._retrieval_means))
        return FullVoice(
            header=replace(header, pooled=True, speaker_vectors=counts if counts[1:] else ()),
            weights=to_float16(self.gan.generator.state_dict()),
            retrieval_vectors=torch.cat(self._retrieval_means),
        )

    def render(
        self, voice: FullVoice, clips: list[Features], chunk_seconds: float
    ) -> list[Samples]:
        # The held-out sample starts with this speaker.
        row = self.corpus.by_speaker(torch.zeros(1).long(), 0, heldout=True)[1]
        options = ConvertOptions(speaker=list(voice.header.speakers)[int(row)])
        synthesiser = Synthesiser(voice, options, self.device, chunk_seconds)
        return [synthesiser.synthesise(synthesiser.inputs(clip))[:] for clip in clips]

    @cached_property
    def _retrieval_means(self) -> list[Tensor]:
        return [pool(content)[0] for content in self._contents()]

    @cached_property
    def _content_means(self) -> Tensor:
        return torch.stack([content.float().mean(dim=0) for content in self._contents()])

    def _contents(self) -> Iterator[Tensor]:
        """Yield content from all over each speaker's recordings."""
        most = max(_LEAST_FRAMES, _MAX_FRAMES // self.corpus.speaker_count)
        for own in map(self.corpus.of_speaker, range(self.corpus.speaker_count)):
            yield own.content_at(spread(most, len(own.features.content)))

    def _batch(self, starts: Tensor, length: int, draws: torch.Generator) -> Batch:
        size, segment = len(starts), self.training.segment_frames
        starts, rows = self.corpus.by_speaker(starts, length)
        frames, audio = _inputs(self.corpus.training.crops(starts, length, self.device))
        content = frames.content
        if self.corpus.speaker_count > 1:
            # With anybody's mean, the content cannot tell the network who is speaking.
            others = torch.randint(self.corpus.speaker_count, (size,), generator=draws)
            shifts = self._content_means[others] - self._content_means[rows]
            content = content + shifts[:, None].to(self.device)

        def noise(*shape: int) -> Tensor:
            return torch.randn(size, *shape, generator=draws).to(self.device)

        segment_starts = torch.randint(length - segment + 1, (size,), generator=draws)
        return Batch(
            frames=replace(frames, content=content),
            audio=audio,
            magnitudes=self.gan.spectrogram(audio),
            mask=torch.ones(size, 1, length, device=self.device),
            speakers=rows.tolist(),
            segment_starts=segment_starts.tolist(),
            posterior_noise=noise(self.config.latent_channels, length),
            source_noise=noise(segment * self.config.hop, 1),
        )


def _inputs(crops: Crops) -> tuple[Frames, Tensor]:
    features = crops.features
    frames = Frames(
        content=features.content.repeat_interleave(FRAMES_PER_CONTENT, dim=1),
        f0_hz=features.f0_hz * (features.voicing >= VOICED),
        volume=volume_of(features.loudness_db),
    )
    peaks = crops.audio.abs().amax(dim=1, keepdim=True)
    return frames, crops.audio * (_PEAK / peaks).clamp(max=_GAIN)
