"""Train the lead network on made-up choruses of the corpora's people.

Give it the folders that `python -m train.base` takes. It resumes from WORK.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE
from infer.lead.network import (
    LEAD_NETWORK,
    NETWORK_FILE,
    PER_OCTAVE,
    PITCHES,
    LeadNetwork,
    band_hz,
)
from runtime.files import tensor_file
from train.base import scenes
from train.base.choruses import Chorus, draw_chorus
from train.base.network import fit
from train.base.takes import CREDIT, find_people
from train.engines.compact.base import halved
from train.engines.speaker_network import to_analysis_rate

_SECONDS_EACH, _CROP, _BANDS_PER_CROP, _LEARNING_RATE = 13, 5 * ANALYSIS_RATE // 2, 100, 8e-3


def losses_of(network: LeadNetwork, chorus: Chorus) -> Tensor:
    is_sung, truth = chorus.f0_hz > 0, _near(chorus.f0_hz)
    truth /= truth.sum(dim=2, keepdim=True) + 1e-9
    # The shares are learnt for the right pitch, so that they follow whichever one is chosen later.
    is_told = (is_sung & chorus.voiced)[..., None]
    told = _near(chorus.f0_hz * 2 ** (0.3 * torch.randn_like(chorus.f0_hz) / PER_OCTAVE))
    told /= told.sum(dim=2, keepdim=True) + 1e-9
    heard = network(
        chorus.spectrum, lambda odds, _: torch.where(is_told, told, odds.softmax(dim=2))
    )
    total = chorus.powers.sum(dim=2, keepdim=True) + 1e-12
    # Loud bands count more, and so do wide ones.
    weights = (total / total.mean(dim=(1, 3), keepdim=True)) ** 0.35 * band_hz() ** 0.25
    shares = -(chorus.powers / total * heard.shares.log_softmax(dim=2)).sum(dim=2, keepdim=True)
    pitch = -(truth * heard.pitch.log_softmax(dim=2)).sum(dim=2)
    return torch.stack(
        [
            4 * _mean(shares, weights),
            _mean(pitch, is_sung & chorus.voiced),
            _surprise(heard.others, _near(chorus.others_hz).amax(dim=2)).sum(dim=2).mean() / 6,
            _surprise(heard.sounds, chorus.sounds).mean(),
            _mean(_surprise(heard.voiced, chorus.voiced), is_sung),
        ]
    )


def _near(f0_hz: Tensor) -> Tensor:
    """Add an axis of the pitches, which is 1 at each of those and falls away around it."""
    steps = PER_OCTAVE * (f0_hz.clamp(min=1)[..., None] / band_hz()[:PITCHES]).log2()
    return (-steps.square().clamp(max=40)).exp()


def _surprise(odds: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(odds, truth.float(), reduction="none")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)


def train_lead(speech: Tensor, work: Path, steps: int, batch_size: int) -> LeadNetwork:
    torch.manual_seed(0)
    network, like = LeadNetwork(), torch.empty(batch_size, _CROP)
    bands = torch.cat([scenes.music(like) for _ in range(min(steps, _BANDS_PER_CROP))])

    def crops() -> Tensor:
        # At another speed a person has another size.
        length = 400 * int(torch.randint(85, 130, ()))
        starts = torch.randint(len(speech), (batch_size, 1))
        return to_analysis_rate(speech[(starts + torch.arange(length)) % len(speech)], _CROP)

    def losses(done: float) -> Tensor:
        return losses_of(network, draw_chorus(crops(), crops(), bands))

    fit(network, losses, steps, _LEARNING_RATE, work / "lead.safetensors")
    return network.eval()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.base.lead", description=__doc__)
    parser.add_argument("speech", type=Path, help="the folder with the corpora")
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--out", type=Path, default=NETWORK_FILE)
    given = parser.parse_args(arguments)
    takes = (each.speech(ANALYSIS_RATE, _SECONDS_EACH) for each in find_people(given.speech))
    speech = torch.cat([torch.from_numpy(each) for each in takes])
    network = train_lead(speech, given.work, given.steps, given.batch_size)
    header = {"steps": given.steps, "credit": CREDIT}
    tensor_file.write(given.out, LEAD_NETWORK, header, halved(network))


if __name__ == "__main__":
    main()
