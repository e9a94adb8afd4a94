"""Make Compact's base: its network, the speaker network, others' content and the top octave.

WORK keeps the features and the checkpoints, so the same command continues after a stop. Once the
features are there, it needs no audio package and no encoder.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE, FRAMES_PER_CONTENT
from infer.audio.loudness import ACTIVE_DB
from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.top_octave import (
    KNOWN_EDGES_HZ,
    TOP_EDGES_HZ,
    WIDE_RATE,
    band_means,
    slopes,
)
from infer.engines.vocoder import Vocoder, points_at
from infer.features.frames import TRACKS
from infer.pretrained.catalogue import WAV2VEC2, encoders
from infer.voice import EncoderSpec
from runtime.files import tensor_file
from runtime.hardware.plan import DEVICE_KINDS, Plan
from runtime.validation import parse
from train.base.network import train_network
from train.base.speaker import train_speaker_network
from train.base.takes import CREDIT, Take, find_people, prepare_takes
from train.dataset.examples import spread
from train.engines.compact import engine as shipped
from train.engines.compact.base import BaseHeader, halved, start_from
from train.engines.compact.engine import Compact
from train.engines.protocol import BASE
from train.loop.compute import Compute

_CLIPS, _FRAMES = 160, 6 * FRAME_RATE

# A take whose last band lies further than this below its first, in nepers, was cut off.
_MAX_FALL = 2.5
_RIDGE = 0.05


@torch.no_grad()
def pack_others(takes: list[Take], network: CompactNetwork) -> dict[str, Tensor]:
    """Return 8-bit codes, and the matrix that turns them back into the encoder's features.

    So a voice with an earlier base's first layer can use them too.
    """
    takes = [take for take in takes if take.example.features.frames >= _FRAMES]
    takes = [takes[index] for index in spread(_CLIPS, len(takes))]
    content = torch.stack([take.content[: _FRAMES // FRAMES_PER_CONTENT] for take in takes]).float()
    embedded = network.embed(content)
    codes = (127 * embedded / embedded.abs().amax(dim=(0, 1))).round()
    rows = codes.flatten(0, 1).double()
    scatter = rows.T @ rows + torch.eye(rows.shape[1])
    decoder = torch.linalg.solve(scatter, rows.T @ content.flatten(0, 1).double())
    tracks = {
        name: torch.stack([getattr(take.example.features, name)[:_FRAMES] for take in takes]).half()
        for name in TRACKS
    }
    return {"codes": codes.to(torch.int8), "decoder": decoder.float().contiguous(), **tracks}


def fit_top_octave(takes: list[Take]) -> Tensor:
    """Return the matrix that tells a sound's top octave from the bands below it."""
    vocoder, known, top = Vocoder(2, WIDE_RATE), [], []
    hz = torch.fft.rfftfreq(len(vocoder.window), 1 / WIDE_RATE)
    for example in (take.example for take in takes if take.example.hop == vocoder.hop):
        power = vocoder.spectrum(torch.as_tensor(example.audio)[None])[0].square().sum(dim=-1)
        power = power[example.features.loudness_db > ACTIVE_DB]
        below, above = (
            (power @ band_means(hz, edges) + 1e-20).log() / 2
            for edges in (KNOWN_EDGES_HZ, TOP_EDGES_HZ)
        )
        if (above[:, 0] - above[:, -1]).median() < _MAX_FALL:
            known.append(slopes(below))
            top.append(above - below[:, -1:])
    inputs, wanted = torch.cat(known), torch.cat(top)
    scatter = inputs.T @ inputs / len(inputs) + _RIDGE * torch.eye(inputs.shape[1])
    return torch.linalg.solve(scatter, inputs.T @ wanted / len(inputs)).contiguous()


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
