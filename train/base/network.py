"""Fit the base's networks resumably: Compact's learns many people, and keeps their average."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE
from infer.engines.compact.network import Block, CompactNetwork
from infer.engines.compact.top_octave import WIDE_RATE
from infer.engines.vocoder import Vocoder
from infer.features.frames import Features
from runtime.files import tensor_file
from runtime.files.tensor_file import nest, unnest
from train.base.takes import Take
from train.engines.losses import ReconstructionLoss
from train.engines.protocol import BASE
from train.engines.speaker_network import SpeakerNetwork, distance, moments, to_analysis_rate

_WARMUP_STEPS, _CHECKPOINT_STEPS = 100, 250

# So often the content comes from the other speed, so that it cannot tell who is speaking.
_SWAPPED_SHARE = 0.6
# The shares of the steps that are on full-band speech, and that have the speaker loss, at the end.
_WIDE_SHARE, _HEARD_SHARE, _HEARD_WEIGHT = 0.2, 0.15, 2.0
_BATCH_SIZE, _CROP_FRAMES, _SPEAKER_WIDTH = 16, 64, 48
_LEARNING_RATE, _CONTENT_DROPOUT = 1.5e-3, 0.1


def fit(
    model: nn.Module,
    losses: Callable[[float], Tensor],
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    relative: bool = False,
) -> None:
    """Lower the sum of `losses`, which draws a batch and is told the share of the steps done.

    A `relative` learning rate is multiplied by the size of each tensor's weights.
    """
    first, device = 0, next(model.parameters()).device
    if checkpoint.exists():
        header, tensors = tensor_file.read(checkpoint, BASE)
        model.load_state_dict(unnest("model", tensors))
        first = header["step"]
    groups = [
        {"params": [each], "size": float(each.detach().square().mean().sqrt()) if relative else 1}
        for each in model.parameters()
    ]
    optimiser = torch.optim.AdamW(
        groups, betas=(0.9, 0.99), weight_decay=0 if relative else 0.05, fused=device.type != "mps"
    )
    recent = []
    for step in range(first, steps):
        torch.manual_seed(step)
        share = min((step - first + 1) / _WARMUP_STEPS, 1 - step / steps)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate * share * group["size"]
        parts = losses(step / steps)
        optimiser.zero_grad()
        parts.sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        recent.append(parts.detach())
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            state = {name: each.cpu().contiguous() for name, each in model.state_dict().items()}
            tensor_file.write(checkpoint, BASE, {"step": step + 1}, nest("model", state))
            means = " ".join(f"{each:.3f}" for each in torch.stack(recent).mean(dim=0))
            print(f"{checkpoint.stem}, step {step + 1} of {steps}: {means}", flush=True)
            recent.clear()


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

    def forward(self, given: Features, speakers: Tensor, median_f0_hz: Tensor) -> Tensor:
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

    def draw_crop(index: int) -> tuple[Tensor, Features]:
        heard = index ^ 1 if torch.rand(()) < _SWAPPED_SHARE else index
        return takes[index].crop(_CROP_FRAMES, takes[heard])

    def losses(done: float) -> Tensor:
        rate = int(rates[chances.multinomial(1)])
        chosen = (rates == rate).float().multinomial(_BATCH_SIZE, replacement=True)
        audio, features = zip(*map(draw_crop, chosen.tolist()), strict=True)
        real = torch.stack(audio).to(device)
        given = Features.stack(features).apply(lambda each: each.to(device))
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
