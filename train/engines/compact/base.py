"""Load Compact's base: a network that has learnt from many people."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork
from infer.engines.vocoder import between_points, level_at, points_hz
from infer.voice import STUDENT, EncoderSpec
from runtime.files import tensor_file
from train.engines.protocol import BASE, read_part

# These describe the voice's own recordings, and its trainer has set them.
_OWN = ("content_mean", "median_f0_hz", "room.taps")
_ENCODERS = ("content_in.weight", "content_deviation")
_SIZES = ("channels", "content_blocks", "frame_blocks")
# Above the base's band, the filters start by falling off this fast, in nepers for each octave.
_ROLL_OFF = 1.5


@dataclass(frozen=True, kw_only=True)
class BaseHeader:
    config: CompactConfig
    sample_rate: int
    encoder: EncoderSpec
    steps: int
    credit: str

    def fits(self, network: dict[str, Any]) -> bool:
        """Tell whether the base has the sizes of these settings, which a user may have edited."""
        return all(getattr(self.config, name) == network[name] for name in _SIZES)

    def hears(self, encoder: EncoderSpec, width: int) -> bool:
        """Tell whether the base knows these features. The student's skip its first layer."""
        known = [(self.encoder, self.config.content_width), (STUDENT, self.config.channels)]
        return (encoder, width) in known


def halved(network: nn.Module) -> dict[str, Tensor]:
    """Return a network's weights as the base stores them."""
    return {name: each.cpu().half().contiguous() for name, each in network.state_dict().items()}


def first_layer(path: Path) -> Tensor:
    """Return the matrix from wav2vec 2.0's features to the base's, which the student imitates."""
    stored = read_part(path)
    return stored["content_in.weight"].float() / stored["content_deviation"].float()


def read_base_header(path: Path) -> BaseHeader:
    if not path.is_file():
        raise BASE.damaged(path, ": it is missing")
    return BASE.build(BaseHeader, tensor_file.read_header(path, BASE), path)


def start_from(path: Path, network: CompactNetwork, encoder: EncoderSpec) -> None:
    """Give the network as much of the base as suits its encoder and its sample rate."""
    header, (_, stored) = read_base_header(path), tensor_file.read(path, BASE)
    skipped = _OWN if header.hears(encoder, network.config.content_width) else _OWN + _ENCODERS
    weights = {name: each.float() for name, each in stored.items() if name not in skipped}
    if encoder == STUDENT and header.hears(encoder, width := network.config.content_width):
        weights |= {"content_in.weight": torch.eye(width), "content_deviation": torch.ones(width)}
    weights |= _head_for(network, header, weights["head.weight"], weights["head.bias"])
    network.load_state_dict(network.state_dict() | weights)


def _head_for(
    network: CompactNetwork, base: BaseHeader, weight: Tensor, bias: Tensor
) -> dict[str, Tensor]:
    """Read the base's filters at the frequencies of this network's points."""
    known = points_hz(base.config.filter_points, base.sample_rate)
    wanted = points_hz(network.config.filter_points, network.sample_rate)
    # The base's last points lie in the slope of its recordings' own low-pass filter.
    top_hz = float(known[-1]) * (0.9 if network.sample_rate > base.sample_rate else 1)
    matrix = between_points(known, wanted.clamp(max=top_hz))

    def read(values: Tensor) -> Tensor:
        return matrix @ values.reshape(2, len(known), -1)

    level = level_at(network.sample_rate, base.sample_rate)
    offsets = level - _ROLL_OFF * (wanted / top_hz).clamp(min=1).log2()
    return {
        "head.weight": read(weight).flatten(0, 1),
        "head.bias": (read(bias)[..., 0] + offsets).flatten(),
    }
