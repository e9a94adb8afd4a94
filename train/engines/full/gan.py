"""Hold the networks that train the Full engine, and take one adversarial step with them."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from infer.audio.grid import ANALYSIS_HOP
from infer.engines.full.config import FullConfig
from infer.engines.full.convolution import Conv
from infer.engines.full.network import FullNetwork, GatedStack
from infer.engines.full.prior import Frames, Gaussian
from infer.features.frames import Features
from train.engines.full import losses
from train.engines.full.engine import SPEAKER_FILE, FullTraining
from train.engines.full.losses import Discriminators, Spectrogram
from train.engines.losses import Errors, ReconstructionLoss
from train.engines.speaker_network import (
    SpeakerNetwork,
    distance,
    load_speaker_network,
    moments,
    to_analysis_rate,
)
from train.loop.compute import Compute, Updater

_ANY_HZ = 150.0


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A batch holds the data of one step, and all of its random draws."""

    frames: Frames
    audio: Tensor  # [batch, samples]
    magnitudes: Tensor  # [batch, bins, frames]
    mask: Tensor  # [batch, 1, frames]
    speakers: list[int]
    segment_starts: list[int]
    posterior_noise: Tensor  # [batch, latent channels, frames]
    source_noise: Tensor  # [batch, segment samples, 1]


@dataclass(frozen=True, kw_only=True)
class Generated:
    real: Tensor
    fake: Tensor
    f0_hz: Tensor
    real_mel: Tensor
    fake_mel: Tensor
    kl_loss: Tensor


class Posterior(nn.Module):
    def __init__(self, config: FullConfig, depth: int) -> None:
        super().__init__()
        self.entry = Conv(config.spectrogram_bins, config.hidden_channels)
        self.stack = GatedStack(config, depth)
        self.out = Conv(config.hidden_channels, 2 * config.latent_channels)

    def forward(self, magnitudes: Tensor, mask: Tensor, speaker: Tensor) -> Gaussian:
        hidden = self.stack(self.entry(magnitudes) * mask, mask, speaker)
        return Gaussian(*(self.out(hidden) * mask).float().chunk(2, dim=1))


class Gan:
    def __init__(
        self, config: FullConfig, training: FullTraining, sample_rate: int, compute: Compute
    ) -> None:
        self.compute, self.training = compute, training
        self.last_error = math.nan
        self.generator = compute.place(FullNetwork(config, sample_rate))
        self.posterior = None
        if self.training.direct_share < 1:
            self.posterior = compute.place(Posterior(config, training.posterior_depth))
        discriminators = Discriminators(
            training.periods, training.discriminator_channels, training.discriminator_windows
        )
        self.discriminators = compute.place(discriminators)
        spectrogram = Spectrogram(sample_rate, training.fft_size, training.mel_bands)
        self.spectrogram = compute.place(spectrogram)
        self.reconstruction = ReconstructionLoss(sample_rate).to(compute.device)
        self.listener = None
        if training.perceptual_weight:
            self.listener = compute.place(load_speaker_network(SPEAKER_FILE))
        self.networks: dict[str, nn.Module] = {"generator": self.generator}
        self.networks |= {"posterior": self.posterior} if self.posterior else {}
        generating = nn.ModuleList(self.networks.values())
        self.networks["discriminator"] = self.discriminators
        fused = compute.device.type != "mps"
        adamw = partial(torch.optim.AdamW, lr=training.learning_rate, eps=1e-9, fused=fused)
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "generator": adamw(generating.parameters(), betas=(training.momentum, 0.99)),
            "discriminator": adamw(self.discriminators.parameters(), betas=(0.8, 0.99)),
        }
        self.update = {
            name: Updater(each, compute, training.max_gradient_norm)
            for name, each in self.optimisers.items()
        }
        self.synced_generator = compute.group.wrap_ddp(*generating)
        self.synced_discriminators = compute.group.wrap_ddp(self.discriminators)

    def step(self, batch: Batch, adversarial: bool = True) -> dict[str, Tensor] | None:
        """Return the losses of one update, or None if one was not finite and was skipped."""
        made = self.synced_generator(lambda: self.generate(batch))
        with torch.set_grad_enabled(self.training.detail_weight > 0):
            errors = self.errors(made.fake, made.real, made.f0_hz)
        self.last_error = float(errors.reported.detach())
        own = {"mel": losses.mel_loss(made.real_mel, made.fake_mel), "kl": made.kl_loss}
        if self.training.detail_weight:
            own["detail"] = self.training.detail_weight * errors.total
        if self.listener:
            own |= self._heard_losses(self.listener, made)
        others, is_valid = {}, True
        if adversarial:
            loss = self.synced_discriminators(lambda: self.discriminator_loss(made))
            others["discriminator"], is_valid = loss, self.update["discriminator"](loss)
            own |= self.adversarial_losses(made)
        # Even after a bad loss, because DDP expects a backward pass for each forward one.
        is_valid &= self.update["generator"](torch.stack(list(own.values())).sum())
        return {name: loss.detach() for name, loss in (own | others).items()} if is_valid else None

    def errors(self, made: Tensor, real: Tensor, f0_hz: Tensor) -> Errors:
        """Compare the spectra and the periodicity, which tells a buzz from a voice."""
        given = Features(
            content=None,
            f0_hz=torch.where(f0_hz > 0, f0_hz, _ANY_HZ),
            voicing=(f0_hz > 0).float(),
            loudness_db=torch.zeros_like(f0_hz),
        )
        return self.reconstruction(made, real, given)

    def dry_run(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Return the audio and both optimisers' gradients, without an update."""
        made = self.generate(batch)
        # An untrained decoder is nearly silent, so its own log-mel would measure mostly rounding.
        mixture = self.spectrogram.log_mel(self.spectrogram(made.fake + made.real))
        own = losses.MEL_WEIGHT * mixture.mean() + made.kl_loss
        totals = {
            "generator": sum(self.adversarial_losses(made).values(), own),
            "discriminator": self.discriminator_loss(made),
        }
        gradients = [self.compute.gradients(totals[n], self.update[n].weights) for n in totals]
        return made.fake.detach().cpu(), gradients[0] + gradients[1]

    def generate(self, batch: Batch) -> Generated:
        """Encode the whole crop, and render one segment of it."""

        def segment(values: Tensor, hop: int = 1) -> Tensor:
            rows = zip(values, batch.segment_starts, strict=True)
            length = self.training.segment_frames * hop
            return torch.stack([row.narrow(-1, start * hop, length) for row, start in rows])

        network, mask = self.generator, batch.mask
        speaker = network.speaker(batch.speakers)
        f0_hz, kl_loss = segment(batch.frames.f0_hz), mask.new_zeros(())
        with self.compute.autocast():
            prior, parts = network.prior(batch.frames, mask), []
            if count := int(self.training.direct_share * len(mask)):
                # As in conversion. In a short run, the flow otherwise learns to ignore the prior.
                drawn = prior.sample(batch.posterior_noise * network.prior.noise_scale)
                parts.append(network.flow.inverse(drawn[:count], mask[:count], speaker[:count]))
            if self.posterior:
                posterior = self.posterior(batch.magnitudes, mask, speaker)
                latent = posterior.sample(batch.posterior_noise) * mask
                flowed = network.flow(latent, mask, speaker)
                kl_loss = losses.kl_loss(flowed, posterior, prior, mask)
                parts.append(latent[count:])
            fake = network.render(segment(torch.cat(parts)), f0_hz, speaker, batch.source_noise)
        fake, log_mel = network.in_room(fake, batch.speakers), self.spectrogram.log_mel
        return Generated(
            real=segment(batch.audio, network.config.hop),
            fake=fake,
            f0_hz=f0_hz,
            real_mel=log_mel(segment(batch.magnitudes)),
            fake_mel=log_mel(self.spectrogram(fake)),
            kl_loss=kl_loss,
        )

    def discriminator_loss(self, made: Generated) -> Tensor:
        both = torch.cat([made.real, made.fake.detach()])
        with self.compute.autocast():
            maps = self.discriminators(both)
        return losses.discriminator_loss(maps)

    def adversarial_losses(self, made: Generated) -> dict[str, Tensor]:
        # Frozen, so that the generator's step works out no gradients for them.
        self.discriminators.requires_grad_(False)
        with self.compute.autocast():
            real, fake = self.discriminators(made.real), self.discriminators(made.fake)
        self.discriminators.requires_grad_(True)
        return {
            "adversarial": self.training.adversarial_weight * losses.adversarial_loss(fake),
            "feature": self.training.adversarial_weight * losses.feature_loss(real, fake),
        }

    def _heard_losses(self, listener: SpeakerNetwork, made: Generated) -> dict[str, Tensor]:
        """Compare what a speaker network hears. Spectra alone leave the formants blurred."""
        samples = made.f0_hz.shape[1] * ANALYSIS_HOP
        fake, real = (listener.hear(to_analysis_rate(x, samples)) for x in (made.fake, made.real))
        errors = [(a - b).abs().mean() / (b.mean() + 1e-6) for a, b in zip(fake, real, strict=True)]
        return {
            "perceptual": self.training.perceptual_weight * torch.stack(errors).sum(),
            "moments": self.training.moment_weight * distance(moments(fake), moments(real)),
        }
