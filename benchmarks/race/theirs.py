"""RVC's entrants. Its package is a black box, called in the order that its trainer works in."""

import importlib
import sys
from typing import Any

import torch
from torch import Tensor

from benchmarks.race.entrant import (
    BATCH_SIZE,
    CROP_FRAMES,
    DISCRIMINATOR,
    GENERATOR,
    RATE,
    Course,
    Entrant,
)
from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE, FRAMES_PER_CONTENT
from infer.engines.full.config import preset_settings
from infer.engines.full.prior import coarse_pitch
from tests.helpers import formula
from train.engines.full.losses import Spectrogram, mel_loss


class _Peer(Entrant):
    def __init__(self, course: Course) -> None:
        super().__init__(course)
        sys.path.append(str(course.peer))
        self.models = importlib.import_module("rvc.lib.infer_pack.models")
        config = formula.manifest(GENERATOR)["config"]
        generator = self.models.SynthesizerTrnMs768NSFsid(*config, is_half=False)
        self.generator = self.filled(generator, GENERATOR)
        features = course.features()
        content = torch.as_tensor(features.content[:]).repeat_interleave(FRAMES_PER_CONTENT, dim=0)
        self.content = content[None].to(self.device)
        self.f0_hz = (features.f0_hz * features.voicing)[None].to(self.device)

    def filled(self, network: Any, name: str) -> Any:
        network.load_state_dict(formula.state(name))
        formula.state.cache_clear()
        return network.to(self.device)

    def numbers(self, count: int, value: int) -> Tensor:
        return torch.full((count,), value, device=self.device)


class Synthesis(_Peer):
    def __init__(self, course: Course) -> None:
        super().__init__(course)
        del self.generator.eval().enc_q
        self.watch(self.generator.dec, "forward", "decoder")

    @torch.no_grad()
    def work(self) -> None:
        lengths, f0_hz = self.numbers(1, self.f0_hz.shape[1]), self.f0_hz
        self.generator.infer(self.content, lengths, coarse_pitch(f0_hz), f0_hz, self.numbers(1, 0))


class Conversion(Synthesis):
    """Only the content encoder, in fp32, and the synthesis: no file, pitch or retrieval."""

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        import transformers  # Late: it would add to the other entrants' memory.

        config = transformers.HubertConfig(**formula.manifest("contentvec")["config"])
        self.encoder = transformers.HubertModel(config).eval().to(self.device)
        self.samples = 0.1 * torch.randn(1, course.seconds * ANALYSIS_RATE, device=self.device)
        self.watch(self.encoder, "forward", "encoder")

    @torch.no_grad()
    def work(self) -> None:
        self.encoder(self.samples)
        super().work()


class Training(_Peer):
    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self.losses = importlib.import_module("rvc.lib.train.losses")
        self.commons = importlib.import_module("rvc.lib.infer_pack.commons")
        self.discriminators = self.filled(self.models.MultiPeriodDiscriminatorV2(), DISCRIMINATOR)
        self.optimisers = {
            network: torch.optim.AdamW(network.parameters(), 1e-4, (0.8, 0.99), 1e-9)
            for network in (self.generator, self.discriminators)
        }
        training, self.hop = preset_settings("v2", RATE)["training"], RATE // FRAME_RATE
        self.segment = training["segment_frames"]
        self.spectrogram = Spectrogram(RATE, training["fft_size"], training["mel_bands"]).to(
            self.device
        )
        self.audio = 0.1 * torch.randn(BATCH_SIZE, CROP_FRAMES * self.hop, device=self.device)
        self.magnitudes = self.spectrogram(self.audio)  # RVC keeps these on disk.
        self.watch(self.generator, "forward", "generator, forward")
        self.watch(self.discriminators, "forward", "discriminators, forward twice")
        self.watch(self, "update", "updates")

    def work(self) -> None:
        losses, cut, log_mel = self.losses, self.commons.slice_segments, self.spectrogram.log_mel
        content, f0_hz = (
            each[:, :CROP_FRAMES].repeat_interleave(BATCH_SIZE, dim=0)
            for each in (self.content, self.f0_hz)
        )
        lengths, speakers = self.numbers(BATCH_SIZE, CROP_FRAMES), self.numbers(BATCH_SIZE, 0)
        fake, starts, _, mask, latents = self.generator(
            content, lengths, coarse_pitch(f0_hz), f0_hz, self.magnitudes, lengths, speakers
        )
        real = cut(self.audio[:, None], starts * self.hop, self.segment * self.hop)
        scores = self.discriminators(real, fake.detach())[:2]
        self.update(self.discriminators, losses.discriminator_loss(*scores)[0])

        _, fake_scores, *maps = self.discriminators(real, fake)
        _, flowed, prior_mean, prior_logs, _, posterior_logs = latents
        mels = (
            cut(log_mel(self.magnitudes), starts, self.segment),
            log_mel(self.spectrogram(fake[:, 0])),
        )
        loss = losses.generator_loss(fake_scores)[0] + losses.feature_loss(*maps) + mel_loss(*mels)
        self.update(
            self.generator,
            loss + losses.kl_loss(flowed, posterior_logs, prior_mean, prior_logs, mask),
        )

    def update(self, network: Any, loss: Tensor) -> None:
        self.optimisers[network].zero_grad()
        loss.backward()
        self.optimisers[network].step()
