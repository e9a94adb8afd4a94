"""Train the speaker network to tell the people apart."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE
from runtime.files import tensor_file
from train.base.network import fit
from train.base.takes import Person
from train.engines.protocol import BASE
from train.engines.speaker_network import BANDS, EMBEDDING_WIDTH, SpeakerNetwork

# At another speed a person counts as another person, which triples their number.
_SPEEDS = (0.9, 1, 1.1)
_SECONDS = 120
_BATCH_SIZE, _CROP_FRAMES, _LEARNING_RATE = 48, 128, 3e-3
_MARGIN, _SCALE = 0.2, 30
_TAIL_FRAMES = 24


def train_speaker_network(
    people: list[Person], work: Path, steps: int, device: torch.device
) -> SpeakerNetwork:
    torch.manual_seed(0)
    network = SpeakerNetwork()
    takes = [take for person in people for take in _log_mels(person, network, work)]
    takes = [take for take in takes if len(take) >= _CROP_FRAMES]
    chances = torch.tensor([len(take) ** 0.5 for take in takes])
    centres = nn.Linear(EMBEDDING_WIDTH, len(takes), bias=False)

    def losses(done: float) -> Tensor:
        chosen = chances.multinomial(_BATCH_SIZE, replacement=True)
        starts = [(takes[n], torch.randint(len(takes[n]) - _CROP_FRAMES + 1, ())) for n in chosen]
        crops = torch.stack([take[start : start + _CROP_FRAMES] for take, start in starts])
        cosines = network(_in_other_rooms(crops.float().exp()).to(device))
        cosines, chosen = cosines @ F.normalize(centres.weight).T, chosen.to(device)
        margins = _MARGIN * min(1, 2 * done) * F.one_hot(chosen, len(takes))
        return F.cross_entropy(_SCALE * (cosines - margins), chosen)[None]

    model = nn.ModuleList([network, centres]).to(device)
    fit(model, losses, steps, _LEARNING_RATE, work / "speaker.safetensors")
    return network.eval()


def _log_mels(person: Person, network: SpeakerNetwork, work: Path) -> list[Tensor]:
    path = work / "mels" / f"{person.name}.safetensors"
    if not path.exists():
        from infer.audio.waveform import Audio

        speech, takes = person.speech(ANALYSIS_RATE, _SECONDS), {}
        for speed in _SPEEDS:
            samples = Audio(speech, round(ANALYSIS_RATE * speed)).on_grid(ANALYSIS_RATE)[:]
            takes[str(speed)] = network.mels(torch.from_numpy(samples)[None])[0].log().half()
        tensor_file.write(path, BASE, {}, takes)
    stored = tensor_file.read(path, BASE)[1]
    return [stored[str(speed)] for speed in _SPEEDS]


def _in_other_rooms(mels: Tensor) -> Tensor:
    """Add a reverb and a noise to some crops, since most people were recorded only once."""
    count, frames, _ = mels.shape

    def drawn(low: float, high: float) -> Tensor:
        return torch.empty(count, 1, 1).uniform_(low, high)

    delays = torch.arange(frames)[:, None] - torch.arange(frames)
    tail = (delays > 1) * (-delays.abs() / drawn(1, _TAIL_FRAMES / 3)).exp()
    wet = (drawn(0, 1) < 0.4) * 10 ** drawn(-2.5, -0.7)
    mels = mels + wet * (tail @ mels) * torch.empty_like(mels).exponential_()
    colour = 10 ** (drawn(-3, 0) * torch.linspace(0, 1, BANDS))
    level = (drawn(0, 1) < 0.5) * 10 ** drawn(-3.5, -1) * mels.mean(dim=(1, 2), keepdim=True)
    return mels + level * colour * torch.rand_like(mels).mul(2)
