"""Train Compact's base on a folder that holds one recording of each of many people.

    python -m assets.make_base SPEAKERS WORK [--steps N] [--device cuda] [--out FILE]

WORK keeps the features and a checkpoint, so the same command continues after a stop. Once the
features are there, it needs no audio package and no encoder.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from infer.audio.loudness import ACTIVE_DB
from infer.audio.rates import ANALYSIS_RATE, FRAMES_PER_CONTENT, VOICED
from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import Block, CompactNetwork, frame_phase
from infer.features.frames import BatchFeatures
from infer.pretrained.catalogue import WAV2VEC2, encoders
from infer.voice import EncoderSpec
from runtime.files import tensor_file
from runtime.files.inputs import find_files
from runtime.files.tensor_file import nest, unnest
from runtime.hardware.plan import DEVICE_KINDS, Plan
from runtime.validation import parse
from train.dataset.examples import Example, read_examples, write_examples
from train.engines.compact.base import BASE, BaseHeader, save_base
from train.engines.compact.engine import BASE_FILE, Compact
from train.engines.compact.losses import MelLoss
from train.loop.compute import Compute

CREDIT = "Trained on LibriSpeech, © 2014 Vassil Panayotov, read by LibriVox volunteers, CC BY 4.0"
# Each person is also heard at one of these speeds, which makes a larger or smaller person.
SPEEDS = (0.85, 1.1, 0.9, 1.15)
# So often the content comes from the other speed, so that it cannot tell who is speaking.
SWAPPED_SHARE = 0.6
BATCH_SIZE, CROP_FRAMES, SPEAKER_WIDTH = 16, 64, 48
LEARNING_RATE, WARMUP_STEPS, CONTENT_DROPOUT, CHECKPOINT_STEPS = 2e-3, 200, 0.1, 1000


@dataclass(frozen=True)
class Speaker:
    example: Example
    # The content without its mean, as conversion gives it.
    content: Tensor
    median_f0_hz: float


def prepare(recordings: Path, work: Path, encoder: EncoderSpec, device: torch.device) -> list[Path]:
    """Return the files of examples. Each person's two speeds follow one another."""
    files = [each for each in find_files([recordings]) if each.suffix in (".flac", ".wav")]
    wanted = {
        work / f"{file.stem}-{speed:g}.safetensors": (file, speed)
        for index, file in enumerate(files)
        for speed in (1, SPEEDS[index % len(SPEEDS)])
    }
    for path, (file, speed) in wanted.items():
        if not path.exists():
            _extract(file, speed, encoder, device, path)
    return list(wanted)


def _extract(
    file: Path, speed: float, encoder: EncoderSpec, device: torch.device, to: Path
) -> None:
    from infer.audio.read import decode
    from infer.audio.waveform import Audio
    from infer.features.extract import load_extractor
    from infer.pretrained.store import WeightStore
    from train.dataset.slicing import level_recording
    from train.options import Cleaning
    from voicewright._api.workspace import Workspace, models_folder

    store = WeightStore(models_folder(Workspace()))
    audio = level_recording(decode(file, print), file.name, Cleaning()).audio
    samples = Audio(audio.samples, round(audio.sample_rate * speed)).on_grid(ANALYSIS_RATE)
    features = load_extractor(True, encoder, "swiftf0", store, device).features(samples)
    write_examples(to, Example(samples, features), [features.frames])


def read_speaker(path: Path) -> Speaker:
    [stored] = read_examples(path)
    example = Example.of({name: rows[:] for name, rows in stored.arrays().items()})
    features, content = example.features, torch.as_tensor(example.features.content)
    active = features.loudness_db[::FRAMES_PER_CONTENT] > ACTIVE_DB
    content -= content[active].float().mean(dim=0)
    return Speaker(example, content, float(features.f0_hz[features.voicing >= VOICED].median()))


def draw_crop(speakers: list[Speaker], index: int) -> tuple[Tensor, BatchFeatures]:
    speaker = speakers[index]
    start = int(speaker.example.random_starts(1, CROP_FRAMES))
    crop = speaker.example.part(start, start + CROP_FRAMES)
    heard = speakers[index ^ 1 if torch.rand(()) < SWAPPED_SHARE else index].content
    rows = torch.arange(start, start + CROP_FRAMES, FRAMES_PER_CONTENT) / FRAMES_PER_CONTENT
    at = (rows * len(heard) / len(speaker.content)).clamp(max=len(heard) - 1)
    content = heard[at.long()].float().lerp(heard[at.ceil().long()].float(), at.frac()[:, None])
    features = replace(crop.features.cut(0, CROP_FRAMES), content=content)
    return torch.as_tensor(crop.audio), features


class ManyVoices(nn.Module):
    """This network has biases for each speaker, which a voice then learns as its own."""

    def __init__(self, config: CompactConfig, speakers: int) -> None:
        super().__init__()
        self.network = CompactNetwork(config, ANALYSIS_RATE)
        self.speakers = nn.Embedding(speakers, SPEAKER_WIDTH)
        nn.init.normal_(self.speakers.weight, std=0.1)
        blocks = [each for each in self.network.modules() if isinstance(each, Block)]
        self.layers = [*(each.widen for each in blocks), self.network.head]
        self.biases = nn.ModuleList(
            nn.Linear(SPEAKER_WIDTH, each.out_features, bias=False) for each in self.layers
        )

    def forward(self, given: BatchFeatures, speakers: Tensor, median_f0_hz: Tensor) -> Tensor:
        network, who = self.network, self.speakers(speakers)[:, None]
        hooks = [
            layer.register_forward_hook(lambda _, __, output, bias=bias: output + bias(who))
            for layer, bias in zip(self.layers, self.biases, strict=True)
        ]
        content = network.embed(given.content, CONTENT_DROPOUT)
        f0_hz = given.f0_hz * network.median_f0_hz / median_f0_hz[:, None]
        filters = network.filters(replace(given, content=content, f0_hz=f0_hz))
        for hook in hooks:
            hook.remove()
        noise = torch.randn(len(who), CROP_FRAMES * network.hop, device=who.device)
        return network.render(filters, given.f0_hz, given.voicing, frame_phase(given.f0_hz), noise)

    @torch.no_grad()
    def average_voice(self) -> CompactNetwork:
        for layer, bias in zip(self.layers, self.biases, strict=True):
            layer.bias.add_(bias(self.speakers.weight.mean(dim=0)))
        return self.network


def fit(model: ManyVoices, speakers: list[Speaker], steps: int, checkpoint: Path) -> None:
    device, first = model.speakers.weight.device, 0
    if checkpoint.exists():
        header, tensors = tensor_file.read(checkpoint, BASE)
        model.load_state_dict(unnest("model", tensors))
        first = header["step"]
    optimiser = torch.optim.AdamW(
        model.parameters(), betas=(0.9, 0.99), weight_decay=0.03, fused=device.type != "mps"
    )
    loss, errors = MelLoss(ANALYSIS_RATE).to(device), []
    medians_hz = torch.tensor([each.median_f0_hz for each in speakers], device=device)
    for step in range(first, steps):
        torch.manual_seed(step)
        share = min((step - first + 1) / WARMUP_STEPS, 1 - step / steps)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * share
        chosen = torch.randint(len(speakers), (BATCH_SIZE,))
        audio, features = zip(*(draw_crop(speakers, n) for n in chosen.tolist()), strict=True)
        given, chosen = (
            BatchFeatures.stack(features).apply(lambda t: t.to(device)),
            chosen.to(device),
        )
        made = model(given, chosen, medians_hz[chosen])
        log_error, loud_error = loss(made, torch.stack(audio).to(device))
        optimiser.zero_grad()
        (log_error + loud_error).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        errors.append(float(log_error.detach()))
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            state = {name: each.cpu() for name, each in model.state_dict().items()}
            tensor_file.write(checkpoint, BASE, {"step": step + 1}, nest("model", state))
            print(f"Step {step + 1}: error {fmean(errors[-CHECKPOINT_STEPS:]):.3f}", flush=True)


def make_base(
    recordings: Path, work: Path, out: Path, steps: int, encoder: EncoderSpec, plan: Plan
) -> None:
    compute = Compute.of(plan)
    speakers = [read_speaker(path) for path in prepare(recordings, work, encoder, compute.device)]
    engine, width = Compact(), speakers[0].content.shape[1]
    network = engine.settings(engine.size(None, ANALYSIS_RATE))["network"]
    config = parse(CompactConfig, network | {"content_width": width})
    torch.manual_seed(0)
    model = ManyVoices(config, len(speakers))
    sample = torch.cat([each.content[::10].float() for each in speakers])
    model.network.content_deviation.copy_(sample.std(dim=0).clamp(min=1e-3))
    compute.place(model)
    fit(model, speakers, steps, work / "checkpoint.safetensors")
    header = BaseHeader(
        config=config, sample_rate=ANALYSIS_RATE, encoder=encoder, steps=steps, credit=CREDIT
    )
    save_base(out, header, model.average_voice())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speakers", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=16_000)
    parser.add_argument("--device", choices=DEVICE_KINDS, default="cpu")
    parser.add_argument("--out", type=Path, default=BASE_FILE)
    given = parser.parse_args()
    encoder = EncoderSpec(name=WAV2VEC2, layers=encoders()[WAV2VEC2].layers)
    make_base(
        given.speakers, given.work, given.out, given.steps, encoder, Plan(device=given.device)
    )


if __name__ == "__main__":
    main()
