"""Train the diarisation network on made-up conversations of the corpora's people.

Give it the folders that `python -m train.base` takes. It resumes from WORK.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE
from infer.speakers.frames import STRIDE, WIDTH
from infer.speakers.network import DIARISATION, NETWORK_FILE, DiarisationNetwork
from runtime.files import tensor_file
from runtime.hardware.plan import BF16, CUDNN, DEVICE_KINDS, FP32, Plan
from train.base import scenes
from train.base.network import fit
from train.base.scenes import chance, rms, uniform
from train.base.takes import CREDIT, Person, find_people
from train.engines.compact.base import halved
from train.engines.speaker_network import to_analysis_rate
from train.loop.compute import Compute

# At another speed a person counts as another person.
_SPEEDS = (0.8, 0.9, 1, 1.125, 1.25)
_SECONDS, _FRAMES, _SHORT_FRAMES = 300, 25, 8
_HOP = STRIDE * ANALYSIS_HOP
_MARGIN, _SCALE, _LEARNING_RATE = 0.2, 30, 4e-3
_WHITENING_STEPS, _WHITENING_CROPS, _WHITENING_FLOOR = 100, 100, 0.1
# Levelled speech has about this RMS, and a frame with less than a part of it is a pause.
_LEVEL, _PAUSE = 0.05, 0.06


@dataclass(frozen=True)
class Scene:
    audio: Tensor
    speakers: Tensor  # [crops]
    # [crops, frames]: where that speaker alone is heard.
    alone: Tensor
    kinds: Tensor  # [crops, frames, kinds]


class Speech:
    """This holds everybody's speech end to end, on the device."""

    def __init__(self, people: list[Person], device: torch.device) -> None:
        takes = [torch.from_numpy(each.speech(ANALYSIS_RATE, _SECONDS)).half() for each in people]
        self.samples = torch.cat(takes).to(device)
        self.lengths = torch.tensor([len(each) for each in takes], device=device)
        self.starts = self.lengths.cumsum(0) - self.lengths
        self.classes = len(takes) * len(_SPEEDS)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Return about so many crops in no order, and their speakers."""
        crops, speakers, device = [], [], self.samples.device
        for number, speed in enumerate(_SPEEDS):
            who = (self.lengths**0.3).multinomial(-(-count // len(_SPEEDS)), replacement=True)
            lengths = self.lengths[who, None]
            within = torch.arange(round(speed * _FRAMES * _HOP), device=device)
            places = (torch.rand(lengths.shape, device=device) * lengths).long() + within
            heard = self.samples[self.starts[who, None] + places % lengths].float()
            crops.append(to_analysis_rate(heard, _FRAMES * _HOP))
            speakers.append(who * len(_SPEEDS) + number)
        order = torch.randperm(sum(map(len, crops)), device=device)
        return torch.cat(crops)[order], torch.cat(speakers)[order]


def draw_scene(speech: Speech, count: int) -> Scene:
    own, speakers = speech.draw(count)
    count, eighth = len(own), len(own) // 8
    own[:eighth] = scenes.whispered(own[:eighth])
    own[eighth : 5 * eighth // 2] = scenes.sung(own[eighth : 5 * eighth // 2])
    rows = torch.arange(count, device=own.device)[:, None]
    manner = torch.stack([rows < eighth, (rows >= eighth) & (rows < 5 * eighth // 2)], dim=2)

    # From some moment on, or up to it, another person joins in or takes over, or nobody speaks.
    samples = torch.arange(own.shape[1], device=own.device) / own.shape[1]
    part = (samples > uniform(own, 0.15, 0.85)) ^ chance(own, 0.5)
    plot, order = uniform(own, 0, 1), torch.randperm(count, device=own.device)
    other = own[order] * (part & (plot < 0.35) & (speakers != speakers[order])[:, None])
    own = own * ~(part & (plot > 0.17) & (plot < 0.45) | (plot > 0.92))
    first, second = _is_active(own), _is_active(other)
    voices = own + other * 10 ** uniform(own, -0.5, 0.3)
    voices = scenes.coloured(scenes.in_rooms(voices, 0.4), 8, cut_share=0.15)

    has_music = chance(own, 0.2) | (plot > 0.94)
    music_level = has_music * 10 ** torch.where(
        plot > 0.92, uniform(own, -0.6, 0.4), uniform(own, -1.3, -0.1)
    )
    # These cost the most to make, so several crops share each.
    band, hiss = scenes.music(own[: count // 12 + 1]), scenes.noise(own[: count // 6 + 1])
    behind = band[order % len(band)] * music_level
    behind += hiss[order % len(hiss)] * 10 ** uniform(own, -3, -0.6)
    audio = (voices + _LEVEL * behind) * 10 ** uniform(own, -0.9, 0.4)
    loud, most = audio[order[:eighth]], 3 * rms(audio[order[:eighth]])
    audio[order[:eighth]] = (loud / most).tanh() * most

    manners = torch.where(first[..., None], manner, manner[order] & second[..., None])
    heard = torch.stack([first | second, first & second, has_music.expand_as(first)], dim=2)
    return Scene(
        audio=audio,
        speakers=speakers,
        alone=first & ~second,
        kinds=torch.cat([heard, manners], dim=2).float(),
    )


def _is_active(audio: Tensor) -> Tensor:
    loud = rms(audio.unflatten(1, (_FRAMES, -1)))[..., 0] > _PAUSE * _LEVEL
    # The gaps within a word count too.
    return -F.max_pool1d(-F.max_pool1d(loud.float(), 3, 1, 1), 3, 1, 1) > 0


def train_diarisation(
    speech: Speech, work: Path, steps: int, batch_size: int, compute: Compute
) -> DiarisationNetwork:
    torch.manual_seed(0)
    network, centres = DiarisationNetwork(), nn.Linear(WIDTH, speech.classes, bias=False)
    # Without this, all embeddings stay close to one direction for thousands of steps.
    norm = nn.BatchNorm1d(WIDTH, affine=False)

    def speaker_loss(embeddings: Tensor, chosen: Tensor, speakers: Tensor, margin: float) -> Tensor:
        pooled, speakers = _pooled(embeddings, chosen, speakers)
        cosines = F.normalize(norm(pooled)) @ F.normalize(centres.weight).T
        return F.cross_entropy(
            _SCALE * (cosines - margin * F.one_hot(speakers, speech.classes)), speakers
        )

    def losses(done: float) -> Tensor:
        scene, margin = draw_scene(speech, batch_size), _MARGIN * min(1, 3 * done)
        with compute.autocast():
            embeddings, odds = network(scene.audio)
        first = uniform(scene.audio, 0, _FRAMES - _SHORT_FRAMES)
        frames = torch.arange(_FRAMES, device=first.device) - first
        briefly = scene.alone & (frames >= 0) & (frames < _SHORT_FRAMES)
        return torch.stack(
            [
                speaker_loss(embeddings, scene.alone, scene.speakers, margin),
                speaker_loss(embeddings, briefly, scene.speakers, 0) / 3,
                10 * F.binary_cross_entropy_with_logits(odds, scene.kinds),
            ]
        )

    model = nn.ModuleList([network, centres, norm]).to(compute.device)
    fit(model, losses, steps, _LEARNING_RATE, work / "diarisation.safetensors")
    whiten(network.eval(), speech, min(steps, _WHITENING_STEPS))
    return network


@torch.no_grad()
def whiten(network: DiarisationNetwork, speech: Speech, steps: int) -> None:
    """Centre the embeddings, and shrink the directions in which one person's own crops differ."""
    drawn = (draw_scene(speech, _WHITENING_CROPS) for _ in range(steps))
    found = [_pooled(network(each.audio)[0], each.alone, each.speakers) for each in drawn]
    pooled, speakers = (torch.cat(each) for each in zip(*found, strict=True))
    sums = pooled.new_zeros(speech.classes, WIDTH).index_add(0, speakers, pooled)
    within = pooled - sums[speakers] / speakers.bincount()[speakers, None]
    variances, axes = torch.linalg.eigh(within.T.cov())
    matrix = axes * (variances + _WHITENING_FLOOR * variances.mean() + 1e-9).rsqrt()
    weight, bias = network.lines[-1].parameters()
    weight[:WIDTH, :, 0] = matrix.T @ weight[:WIDTH, :, 0]
    bias[:WIDTH] = matrix.T @ (bias[:WIDTH] - pooled.mean(dim=0))


def _pooled(embeddings: Tensor, chosen: Tensor, speakers: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean of the chosen frames, with its speaker, for each crop that has enough."""
    counts = chosen.sum(dim=1)
    means = (embeddings * chosen[..., None]).sum(dim=1) / counts.clamp(min=1)[:, None]
    return means[counts >= _SHORT_FRAMES // 2], speakers[counts >= _SHORT_FRAMES // 2]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.base.diarisation", description=__doc__)
    parser.add_argument("speech", type=Path, help="the folder with the corpora")
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--batch-size", type=int, default=80)
    parser.add_argument("--device", choices=DEVICE_KINDS, default="cpu")
    parser.add_argument("--precision", choices=(FP32, BF16), default=FP32)
    parser.add_argument("--out", type=Path, default=NETWORK_FILE)
    given = parser.parse_args(arguments)
    compute = Compute.of(Plan(device=given.device, backend=CUDNN, precision=given.precision))
    speech = Speech(find_people(given.speech), compute.device)
    network = train_diarisation(speech, given.work, given.steps, given.batch_size, compute)
    header = {"steps": given.steps, "credit": CREDIT}
    tensor_file.write(given.out, DIARISATION, header, halved(network))


if __name__ == "__main__":
    main()
