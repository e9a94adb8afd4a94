"""Predict, from streamed features, what the encoder would have given for the whole sentence.

Voices with wav2vec 2.0 learn from features that have heard the future. The adapter is trained once,
on many people, so each of them streams as it is.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.engines.compact.network import Block
from infer.voice import EncoderSpec
from runtime.bundled import ASSETS
from runtime.files import tensor_file
from runtime.files.storage import Format

ADAPTER = Format("adapter", 1, "Install Voicewright again")
ADAPTER_FILE = ASSETS / "base" / "adapter.safetensors"
# The settled frames that it sees before the provisional ones.
PAST_FRAMES = 6
# Frames further than this from the newest are all treated alike.
_DISTANCES = 12


@dataclass(frozen=True, kw_only=True)
class AdapterHeader:
    encoder: EncoderSpec
    # The layers that it reads, among which are the encoder's own, and the width of each.
    layers: tuple[int, ...]
    hidden: int
    channels: int
    blocks: int
    steps: int
    credit: str


class Adapter(nn.Module):
    def __init__(self, header: AdapterHeader) -> None:
        super().__init__()
        self.header, width = header, len(header.layers) * header.hidden
        self.own = [header.layers.index(layer) for layer in header.encoder.layers]
        self.content_in = nn.Linear(width, header.channels)
        self.distances = nn.Embedding(_DISTANCES, header.channels)
        self.speaker_in = nn.Linear(width, 32)
        self.speaker_out = nn.Linear(32, header.channels)
        self.blocks = nn.Sequential(*map(Block, [header.channels] * header.blocks))
        self.norm = nn.LayerNorm(header.channels)
        self.head = nn.Linear(header.channels, len(self.own) * header.hidden)
        self.kept = nn.Parameter(torch.full((_DISTANCES, self.head.out_features), 0.5))
        nn.init.normal_(self.distances.weight, std=0.02)
        nn.init.zeros_(self.head.weight)
        self.mean = nn.Buffer(torch.zeros(width))
        self.deviation = nn.Buffer(torch.ones(width))

    def forward(self, streamed: Tensor, speaker: Tensor, dropout: float = 0) -> Tensor:
        """Map [batch, frames, width] and its running mean to content without the speaker's mean."""
        standard = (streamed - speaker[:, None]) / self.deviation
        distance = torch.arange(streamed.shape[1], device=streamed.device).flip(0)
        distance = distance.clamp(max=_DISTANCES - 1)
        who = self.speaker_in(F.dropout((speaker - self.mean) / self.deviation, 2 * dropout))
        hidden = self.content_in(standard * F.dropout(torch.ones_like(standard[:, :1]), dropout))
        hidden = hidden + self.distances(distance) + self.speaker_out(who)[:, None]
        made = self.head(self.norm(self.blocks(hidden)))
        return (made + self.kept[distance] * self.own_of(standard)) * self.own_of(self.deviation)

    def own_of(self, streamed: Tensor) -> Tensor:
        """Pick out the layers that voices read."""
        return streamed.unflatten(-1, (-1, self.header.hidden))[..., self.own, :].flatten(-2)


def adapter_for(encoder: EncoderSpec, width: int, path: Path = ADAPTER_FILE) -> Adapter | None:
    """Load the adapter, unless it was trained for another encoder."""
    if not path.is_file():
        raise ADAPTER.damaged(path, ": it is missing")
    header = ADAPTER.build(AdapterHeader, tensor_file.read_header(path, ADAPTER), path)
    if (header.encoder, header.hidden * len(encoder.layers)) != (encoder, width):
        return None
    from infer.kernels.graph import quantise_layer  # Late: slow to import.

    adapter = Adapter(header)
    adapter.load_state_dict(tensor_file.read(path, ADAPTER)[1])
    for layer in (adapter.content_in, adapter.head):
        quantise_layer(layer)
    return adapter.eval().requires_grad_(False)
