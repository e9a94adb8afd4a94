"""Train Compact's network on many people at once, and keep their average voice."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from infer.audio.rates import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE
from infer.engines.compact.network import Block, CompactNetwork
from infer.engines.compact.vocoder import WIDE_RATE, Vocoder
from infer.features.frames import BatchFeatures
from train.base.fitting import fit
from train.base.takes import Take
from train.engines.compact.losses import ReconstructionLoss
from train.engines.compact.speaker import SpeakerNetwork, distance, moments, to_analysis_rate

# So often the content comes from the other speed, so that it cannot tell who is speaking.
_SWAPPED_SHARE = 0.6
# The shares of the steps that are on full-band speech, and that have the speaker loss, at the end.
_WIDE_SHARE, _HEARD_SHARE, _HEARD_WEIGHT = 0.2, 0.15, 2.0
_BATCH_SIZE, _CROP_FRAMES, _SPEAKER_WIDTH = 16, 64, 48
_LEARNING_RATE, _CONTENT_DROPOUT = 1.5e-3, 0.1


class ManyVoices(nn.Module):
    """This network has biases for each take's speaker, which a voice then learns as its own."""

    def __init__(self, network: CompactNetwork, speakers: int) -> None:
        super().__init__()
        self.network = network
        self.speakers = nn.Embedding(speakers, _SPEAKER_WIDTH)
        nn.init.normal_(self.speakers.weight, std=0.1)
        blocks = [each for each in network.modules() if isinstance(each, Block)]
        self.layers = [*(each.widen for each in blocks), network.head]
        self.biases = nn.ModuleList(
            nn.Linear(_SPEAKER_WIDTH, each.out_features, bias=False) for each in self.layers
        )

    def forward(self, given: BatchFeatures, speakers: Tensor, median_f0_hz: Tensor) -> Tensor:
        network, who = self.network, self.speakers(speakers)[:, None]
        hooks = [
            layer.register_forward_hook(lambda _, __, output, bias=bias: output + bias(who))
            for layer, bias in zip(self.layers, self.biases, strict=True)
        ]
        content = network.embed(given.content, _CONTENT_DROPOUT)
        f0_hz = given.f0_hz * network.median_f0_hz / median_f0_hz[:, None]
        filters = network.filters(replace(given, content=content, f0_hz=f0_hz))
        for hook in hooks:
            hook.remove()
        return filters

    @torch.no_grad()
    def keep_average_voice(self) -> None:
        for layer, bias in zip(self.layers, self.biases, strict=True):
            layer.bias.add_(bias(self.speakers.weight.mean(dim=0)))


def train_network(
    network: CompactNetwork, takes: list[Take], speaker: SpeakerNetwork, work: Path, steps: int
) -> None:
    """Train a network for the wide rate in place. Takes at 16 kHz teach only its lower points."""
    device, points = network.median_f0_hz.device, network.config.filter_points
    model = ManyVoices(network, len(takes)).to(device)
    rates = torch.tensor([take.example.hop * FRAME_RATE for take in takes])
    medians_hz = torch.tensor([take.median_f0_hz for take in takes])
    shares = {ANALYSIS_RATE: 1 - _WIDE_SHARE, WIDE_RATE: _WIDE_SHARE}
    chances = torch.zeros(len(takes))
    for rate, share in shares.items():
        chances[rates == rate] = share / (rates == rate).sum()
    vocoders = {rate: Vocoder(points, WIDE_RATE, rate).to(device) for rate in shares}
    reconstruction = {rate: ReconstructionLoss(rate).to(device) for rate in shares}

    def draw_crop(index: int) -> tuple[Tensor, BatchFeatures]:
        heard = index ^ 1 if torch.rand(()) < _SWAPPED_SHARE else index
        return takes[index].crop(_CROP_FRAMES, takes[heard])

    def losses(done: float) -> Tensor:
        rate = int(rates[chances.multinomial(1)])
        chosen = (rates == rate).float().multinomial(_BATCH_SIZE, replacement=True)
        audio, features = zip(*map(draw_crop, chosen.tolist()), strict=True)
        real = torch.stack(audio).to(device)
        given = BatchFeatures.stack(features).apply(lambda each: each.to(device))
        filters = model(given, chosen.to(device), medians_hz[chosen].to(device))
        made = vocoders[rate].crops(filters, given.f0_hz, given.voicing)
        unlike = made.new_zeros(())
        if done >= 1 - _HEARD_SHARE:
            heard, wanted = (
                moments(speaker.hear(to_analysis_rate(each, _CROP_FRAMES * ANALYSIS_HOP)))
                for each in (made, real)
            )
            unlike = _HEARD_WEIGHT * distance(heard, wanted)
        return torch.stack([*reconstruction[rate](made, real, given), unlike])

    fit(model, losses, steps, _LEARNING_RATE, work / "network.safetensors")
    model.keep_average_voice()
