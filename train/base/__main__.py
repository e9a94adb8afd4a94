"""Make Compact's base: its network, the speaker network, others' content and the top octave.

WORK keeps the features and the checkpoints, so the same command continues after a stop. Once the
features are there, it needs no audio package and no encoder.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import torch

from infer.audio.rates import ANALYSIS_RATE
from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.vocoder import WIDE_RATE, points_at
from infer.pretrained.catalogue import WAV2VEC2, encoders
from infer.voice import EncoderSpec
from runtime.files import tensor_file
from runtime.hardware.plan import DEVICE_KINDS, Plan
from runtime.validation import parse
from train.base.network import train_network
from train.base.speaker import train_speaker_network
from train.base.tables import fit_top_octave, pack_others
from train.base.takes import CREDIT, Take, find_people, prepare_takes
from train.engines.compact import engine as shipped
from train.engines.compact.base import BASE, BaseHeader, halved, start_from
from train.engines.compact.engine import Compact
from train.loop.compute import Compute


def new_network(takes: list[Take]) -> CompactNetwork:
    engine = Compact()
    sizes = engine.settings(engine.size(None, WIDE_RATE))["network"]
    # Its points lie as close together as those of a voice at 16 kHz.
    sizes["filter_points"] = points_at(WIDE_RATE, sizes["filter_points"], ANALYSIS_RATE)
    sizes["content_width"] = takes[0].content.shape[1]
    torch.manual_seed(0)
    network = CompactNetwork(parse(CompactConfig, sizes), WIDE_RATE)
    sample = torch.cat([each.content[::10].float() for each in takes])
    network.content_deviation.copy_(sample.std(dim=0).clamp(min=1e-3))
    return network


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.base", description=__doc__)
    parser.add_argument("speech", type=Path, help="the folder with the corpora")
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--speaker-steps", type=int, default=4000)
    parser.add_argument("--start", type=Path, help="an earlier base's network to go on from")
    parser.add_argument("--device", choices=DEVICE_KINDS, default="cpu")
    parser.add_argument("--out", type=Path, default=shipped.BASE_FOLDER)
    given = parser.parse_args(arguments)
    device, people = Compute.of(Plan(device=given.device)).device, find_people(given.speech)
    encoder = EncoderSpec(name=WAV2VEC2, layers=encoders()[WAV2VEC2].layers)

    speaker = train_speaker_network(people, given.work, given.speaker_steps, device)
    takes = [Take.read(path) for path in prepare_takes(people, given.work, encoder, device)]
    network = new_network(takes)
    if given.start:
        start_from(given.start, network, encoder)
    train_network(network.to(device), takes, speaker.requires_grad_(False), given.work, given.steps)

    header = BaseHeader(
        config=network.config,
        sample_rate=WIDE_RATE,
        encoder=encoder,
        steps=given.steps,
        credit=CREDIT,
    )
    tensor_file.write(given.out / shipped.NETWORK_FILE, BASE, asdict(header), halved(network))
    for name, tensors in {
        shipped.SPEAKER_FILE: halved(speaker),
        shipped.OTHERS_FILE: pack_others(takes[::2], network.cpu()),
        shipped.TOP_OCTAVE_FILE: {"matrix": fit_top_octave(takes[::2])},
    }.items():
        tensor_file.write(given.out / name, BASE, {"credit": CREDIT}, tensors)


if __name__ == "__main__":
    main()
