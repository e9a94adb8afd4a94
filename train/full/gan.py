"""The Full engine's networks in training, and one adversarial step."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from infer.full.config import FullConfig
from infer.full.network import FullNetwork
from infer.full.prior import Frames
from train.full import losses
from train.full.discriminators import Discriminators
from train.full.posterior import Posterior
from train.full.spectrogram import Spectrogram


@dataclass(frozen=True, kw_only=True)
class FullTraining:
    batch_size: int
    crop_frames: int
    segment_frames: int
    fft_size: int
    mel_bands: int
    posterior_depth: int
    periods: list[int]
    discriminator_channels: int
    learning_rate: float
    epoch_decay: float
    warmup_steps: int
    final_rate_share: float
    mel_only_steps: int
    direct_share: float
    default_steps: int
    checkpoint_seconds: float


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The data of one step, and all of its random draws."""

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
    real_mel: Tensor
    fake_mel: Tensor
    kl_loss: Tensor


class Gan:
    def __init__(
        self, config: FullConfig, training: FullTraining, sample_rate: int, device: torch.device
    ) -> None:
        self.segment_frames, self.direct_share = training.segment_frames, training.direct_share
        self.generator = FullNetwork(config, sample_rate).to(device)
        self.posterior = Posterior(config, training.posterior_depth).to(device)
        self.discriminators = Discriminators(training.periods, training.discriminator_channels)
        self.discriminators.to(device)
        self.spectrogram = Spectrogram(sample_rate, training.fft_size, training.mel_bands).to(
            device
        )
        self.networks: dict[str, nn.Module] = {
            "generator": self.generator,
            "posterior": self.posterior,
            "discriminator": self.discriminators,
        }
        adamw: dict[str, Any] = {
            "lr": training.learning_rate,
            "betas": (0.8, 0.99),
            "eps": 1e-9,
            "fused": device.type != "mps",
        }
        generating = [*self.generator.parameters(), *self.posterior.parameters()]
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "generator": torch.optim.AdamW(generating, **adamw),
            "discriminator": torch.optim.AdamW(self.discriminators.parameters(), **adamw),
        }

    def step(self, batch: Batch, adversarial: bool = True) -> dict[str, Tensor] | None:
        """The losses, or None if a gradient was not finite; that update is then left out."""
        made = self.generate(batch)
        own = {"mel": losses.mel_loss(made.real_mel, made.fake_mel), "kl": made.kl_loss}
        others = {}
        if adversarial:
            self.discriminators.requires_grad_(True)
            others["discriminator"] = self.discriminator_loss(made)
            if not self._update("discriminator", others["discriminator"]):
                return None
            # Frozen, so that the generator's step works out no gradients for them.
            self.discriminators.requires_grad_(False)
            own |= self.adversarial_losses(made)
        if not self._update("generator", torch.stack(list(own.values())).sum()):
            return None
        return {name: loss.detach() for name, loss in (own | others).items()}

    def generate(self, batch: Batch) -> Generated:
        """Encode the whole crop, and render one segment of it."""

        def segment(values: Tensor, hop: int = 1) -> Tensor:
            rows = zip(values, batch.segment_starts, strict=True)
            return torch.stack(
                [row.narrow(-1, n * hop, self.segment_frames * hop) for row, n in rows]
            )

        network, mask = self.generator, batch.mask
        speaker = network.speaker(batch.speakers)
        prior = network.prior(batch.frames, mask)
        posterior = self.posterior(batch.magnitudes, mask, speaker)
        latent = posterior.sample(batch.posterior_noise) * mask
        rendered = latent
        if count := int(self.direct_share * len(latent)):
            # As in conversion. From scratch, the flow otherwise learns to do without the prior.
            drawn = prior.sample(batch.posterior_noise * network.prior.noise_scale)
            direct = network.flow.inverse(drawn[:count], mask[:count], speaker[:count])
            rendered = torch.cat([direct, latent[count:]])
        f0_hz = segment(batch.frames.f0_hz)
        fake = network.render(segment(rendered), f0_hz, speaker, batch.source_noise)
        log_mel = self.spectrogram.log_mel
        return Generated(
            real=segment(batch.audio, network.config.hop),
            fake=fake,
            real_mel=log_mel(segment(batch.magnitudes)),
            fake_mel=log_mel(self.spectrogram(fake)),
            kl_loss=losses.kl_loss(network.flow(latent, mask, speaker), posterior, prior, mask),
        )

    def discriminator_loss(self, made: Generated) -> Tensor:
        both = torch.cat([made.real, made.fake.detach()])
        return losses.discriminator_loss(self.discriminators(both))

    def adversarial_losses(self, made: Generated) -> dict[str, Tensor]:
        with torch.no_grad():
            real = self.discriminators(made.real)
        fake = self.discriminators(made.fake)
        return {
            "adversarial": losses.adversarial_loss(fake),
            "feature": losses.feature_loss(real, fake),
        }

    def _update(self, name: str, loss: Tensor) -> bool:
        optimiser = self.optimisers[name]
        loss.backward()
        gradients = [p.grad for p in optimiser.param_groups[0]["params"] if p.grad is not None]
        if finite := bool(nn.utils.get_total_norm(gradients).isfinite()):
            optimiser.step()
        optimiser.zero_grad()
        return finite
