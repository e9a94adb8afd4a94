"""Train the adapter for live conversion, on the base's people from LibriSpeech.

Give it the folders that `python -m train.base` has used, whose features are this one's targets.
"""

import argparse
import functools
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_HOP, FRAMES_PER_CONTENT, VOICED
from infer.audio.loudness import ACTIVE_DB, REFERENCE_DBFS
from infer.engines.compact.adapter import ADAPTER, ADAPTER_FILE, PAST_FRAMES, Adapter, AdapterHeader
from infer.features.hubert import load_up_to
from infer.kernels.encoder import QuantisedEncoder
from infer.kernels.quantising import quantise
from infer.live.analysis import RunningLevel
from infer.live.content import ContentStream
from infer.live.running_mean import speaker_mean
from infer.pretrained.catalogue import WAV2VEC2, encoders
from infer.pretrained.store import WeightStore
from infer.voice import EncoderSpec
from runtime.files import tensor_file
from train.base.network import fit
from train.base.takes import LIBRISPEECH_CREDIT, Take, find_people, prepare_takes
from train.engines.compact.base import first_layer
from train.engines.compact.engine import BASE_FILE

LAYERS, CHANNELS, BLOCKS = (1, 4, 7, 10), 256, 4
# In content frames. A long block is cheap, and still holds a frame at each distance from the end.
BLOCK, PROVISIONAL = 8, 7
BATCH_SIZE, LEARNING_RATE, DROPOUT = 32, 1.5e-3, 0.1
# One recording in so many is held out. The number is even, so that both speeds of a person are.
HELD_OUT_EVERY = 50
# The errors that the base can hear count this much more than the rest.
HEARD_WEIGHT = 3.0


@dataclass(frozen=True)
class Streamed:
    """A streamed take has one window of features for each block, and what each should have been."""

    streamed: Tensor  # [blocks, frames, width]
    speaker: Tensor  # [blocks, width]
    wanted: Tensor  # [content frames, width], from the start of the first window

    def example(self, block: int) -> tuple[Tensor, Tensor, Tensor]:
        wanted = self.wanted[block * BLOCK :][: self.streamed.shape[1]]
        return self.streamed[block], self.speaker[block], wanted


def stream(example: Path, encoder: QuantisedEncoder) -> Tensor:
    """Stream a recording at a random level, and return [blocks, provisional + block, width]."""
    stored = Take.read(example).example
    level, content = RunningLevel(), ContentStream(encoder, PROVISIONAL)
    offset_db, frames, windows = -15 * float(torch.rand(())), BLOCK * FRAMES_PER_CONTENT, []
    for start in range(0, stored.features.frames - frames + 1, frames):
        part = stored.part(start, start + frames)
        dbfs = part.features.loudness_db + REFERENCE_DBFS + offset_db
        level.add(dbfs[part.features.voicing >= VOICED].numpy())
        samples = torch.as_tensor(part.audio[: frames * ANALYSIS_HOP]).float()
        heard = content.push(samples * 10 ** ((offset_db + level.gain_db) / 20))
        windows.append(F.pad(heard, (0, 0, BLOCK + PROVISIONAL - len(heard), 0)))
    return torch.stack(windows).half()


def read_take(example: Path, streamed: Tensor, prior: Tensor) -> Streamed:
    speaker, reach = Take.read(example), PAST_FRAMES + PROVISIONAL
    active = speaker.example.features.loudness_db[::FRAMES_PER_CONTENT] > ACTIVE_DB
    active = F.pad(active, (PROVISIONAL, 0))
    mean, means = speaker_mean(prior), []
    for settled, chosen in zip(streamed[:, :BLOCK], active.split(BLOCK), strict=False):
        mean.add_rows(settled[chosen].float())
        means.append(mean.value)
    # The first two blocks have no past, so they serve only as the past of the third.
    windows = torch.cat([streamed[1:-1, BLOCK - PAST_FRAMES : BLOCK], streamed[2:]], dim=1)
    return Streamed(windows, torch.stack(means[2:]), speaker.content[2 * BLOCK - reach :])


def errors(
    adapter: Adapter, heard: Tensor, batch: list[tuple[Tensor, ...]], dropout: float
) -> Tensor:
    """Return the share of the variance that is missed: in all, and in what the base hears."""
    streamed, speaker, wanted = (torch.stack(each).float() for each in zip(*batch, strict=True))
    missed = (adapter(streamed, speaker, dropout) - wanted)[:, PAST_FRAMES // 2 :]
    plain = (missed / adapter.own_of(adapter.deviation)).square().mean()
    return torch.stack([plain, (missed @ heard.T).square().mean()])


def fit_adapter(
    adapter: Adapter, takes: list[Streamed], heard: Tensor, steps: int, checkpoint: Path
) -> None:
    places = [(n, block) for n, take in enumerate(takes) for block in range(len(take.streamed))]
    held = [place for place in places if place[0] % HELD_OUT_EVERY < 2]
    taught = [place for place in places if place[0] % HELD_OUT_EVERY >= 2] or held

    def losses(_: float) -> Tensor:
        chosen = [taught[n] for n in torch.randint(len(taught), (BATCH_SIZE,))]
        batch = [takes[n].example(block) for n, block in chosen]
        return errors(adapter, heard, batch, DROPOUT) * torch.tensor([1, HEARD_WEIGHT])

    fit(adapter, losses, steps, LEARNING_RATE, checkpoint)
    with torch.no_grad():
        _, missed = errors(adapter, heard, [takes[n].example(block) for n, block in held[::2]], 0)
    print(f"The adapter misses {missed:.0%} of what the base hears in held-out speech.")


def streamed_features(examples: list[Path], folder: Path, layers: tuple[int, ...]) -> list[Tensor]:
    encoder = functools.cache(
        lambda: QuantisedEncoder(*quantise(load_up_to(max(layers), folder), layers), 1)
    )
    paths = [example.with_suffix(".streamed") for example in examples]
    for index, (example, path) in enumerate(zip(examples, paths, strict=True)):
        if not path.exists():
            torch.manual_seed(index)
            tensor_file.write(path, ADAPTER, {}, {"streamed": stream(example, encoder())})
    return [tensor_file.read(path, ADAPTER)[1]["streamed"] for path in paths]


def make_adapter(speech: Path, work: Path, out: Path, steps: int) -> None:
    encoder = EncoderSpec(name=WAV2VEC2, layers=encoders()[WAV2VEC2].layers)
    people = [person for person in find_people(speech) if person.name.startswith("librispeech")]
    examples = prepare_takes(people, work, encoder, torch.device("cpu"))
    folder = WeightStore(work / "models").encoder_folder(WAV2VEC2)
    streamed = streamed_features(examples, folder, LAYERS)
    sample = torch.cat([each[1::2, 0].float() for each in streamed])
    sizes = {"hidden": sample.shape[1] // len(LAYERS), "channels": CHANNELS, "blocks": BLOCKS}
    header = AdapterHeader(
        encoder=encoder, layers=LAYERS, steps=steps, credit=LIBRISPEECH_CREDIT, **sizes
    )
    torch.manual_seed(0)
    adapter = Adapter(header)
    adapter.mean.copy_(sample.mean(dim=0))
    adapter.deviation.copy_(sample.std(dim=0).clamp(min=1e-3))
    takes = [read_take(example, streamed.pop(0), adapter.mean) for example in examples]
    heard = first_layer(BASE_FILE)
    heard /= (torch.cat([take.wanted[::20].float() for take in takes]) @ heard.T).std()
    fit_adapter(adapter, takes, heard, steps, work / "adapter.safetensors")
    tensors = {name: each.half() for name, each in adapter.state_dict().items()}
    tensor_file.write(out, ADAPTER, asdict(header), tensors)


def main() -> None:
    parser = argparse.ArgumentParser("python -m train.base.adapter", description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--out", type=Path, default=ADAPTER_FILE)
    given = parser.parse_args()
    make_adapter(given.speech, given.work, given.out, given.steps)


if __name__ == "__main__":
    main()
