"""Training for the Full engine: batches, the schedule, the held-out error and the voice."""

from typing import Any

import torch
from torch import Tensor

from infer.full.config import FullConfig
from infer.full.prior import Frames
from infer.full.voice import FullVoice
from infer.rates import FRAMES_PER_CONTENT, VOICED
from infer.voice_header import VoiceHeader
from train.corpus import Corpus, Example, at_most
from train.full.gan import Batch, FullTraining, Gan
from train.run import Run

# RVC's bases learnt from audio about this much louder than our slices. The decoder ends in a tanh.
_GAIN, _PEAK = 2.0, 0.95
_MOST_HELDOUT_FRAMES = 1200
# Half an hour. Beyond it, search time and file size grow for little gain.
_MOST_VECTORS = 90_000


class FullTrainer:
    def __init__(self, settings: dict[str, Any], corpus: Corpus, device: torch.device) -> None:
        self.corpus, self.device = corpus, device
        self.training = FullTraining(**settings["training"])
        width = corpus.training.features.content.shape[1]
        self.config = FullConfig(content_width=width, **settings["network"])
        self.gan = Gan(self.config, self.training, corpus.sample_rate, device)
        self.networks, self.optimisers = self.gan.networks, self.gan.optimisers
        self.checkpoint_seconds = self.training.checkpoint_seconds

    def step(self, run: Run) -> bool:
        training, examples = self.training, self.corpus.training
        epochs = run.step * training.batch_size * training.crop_frames // examples.features.frames
        share = run.rate_share(training.warmup_steps, training.final_rate_share)
        rate = training.learning_rate * training.epoch_decay**epochs * share
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = rate
        return self.gan.step(self._batch(), run.step >= training.mel_only_steps) is not None

    @torch.no_grad()
    def heldout_error(self) -> float:
        """Of conversion itself, from content and pitch alone: the posterior is not asked."""
        heldout, length = self.corpus.heldout, self.training.crop_frames
        network, spectrogram = self.gan.generator, self.gan.spectrogram
        starts = torch.arange(0, heldout.features.frames - length + 1, length)
        draws, errors = torch.Generator().manual_seed(0), []
        for start in at_most(_MOST_HELDOUT_FRAMES // length, starts).split(1):
            frames, audio = _inputs(heldout.crops(start, length, self.device))
            prior_noise = torch.randn(1, self.config.latent_channels, length, generator=draws)
            source_noise = torch.randn(*audio.shape, 1, generator=draws)
            speaker = network.speaker([0])
            latent = network.latent(frames, speaker, prior_noise.to(self.device))
            made = network.render(latent, frames.f0_hz, speaker, source_noise.to(self.device))
            made_mel, real_mel = spectrogram.log_mel(spectrogram(torch.cat([made, audio])))
            errors.append((made_mel - real_mel).abs().mean())
        return float(torch.stack(errors).mean())

    def voice(self, header: VoiceHeader) -> FullVoice:
        return FullVoice(
            header=header,
            weights=self.gan.generator.state_dict(),
            retrieval_vectors=at_most(_MOST_VECTORS, self.corpus.training.features.content),
        )

    def _batch(self) -> Batch:
        examples, size = self.corpus.training, self.training.batch_size
        length, segment = self.training.crop_frames, self.training.segment_frames
        frames, audio = _inputs(
            examples.crops(examples.random_starts(size, length), length, self.device)
        )
        return Batch(
            frames=frames,
            audio=audio,
            magnitudes=self.gan.spectrogram(audio),
            mask=torch.ones(size, 1, length, device=self.device),
            speakers=[0] * size,
            segment_starts=torch.randint(length - segment + 1, (size,)).tolist(),
            posterior_noise=torch.randn(size, self.config.latent_channels, length).to(self.device),
            source_noise=torch.randn(size, segment * self.config.hop, 1).to(self.device),
        )


def _inputs(crops: Example) -> tuple[Frames, Tensor]:
    features = crops.features
    frames = Frames(
        content=features.content.repeat_interleave(FRAMES_PER_CONTENT, dim=1),
        f0_hz=features.f0_hz * (features.voicing >= VOICED),
    )
    peaks = crops.audio.abs().amax(dim=1, keepdim=True)
    return frames, crops.audio * (_PEAK / peaks).clamp(max=_GAIN)
