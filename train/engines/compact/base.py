"""Start a Compact network from the base, which has learnt speech from many people."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork, points_hz
from infer.voice import EncoderSpec
from runtime.files import tensor_file
from runtime.files.storage import Format

BASE = Format("base", 1, "Install Voicewright again")
# These describe the voice's own recordings, and its trainer has set them.
_OWN = ("content_mean", "median_f0_hz")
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
        return (self.encoder, self.config.content_width) == (encoder, width)


def save_base(path: Path, header: BaseHeader, network: CompactNetwork) -> None:
    tensors = {name: each.cpu().half() for name, each in network.state_dict().items()}
    tensor_file.write(path, BASE, asdict(header), tensors)


def read_base_header(path: Path) -> BaseHeader:
    if not path.is_file():
        raise BASE.damaged(path, ": it is missing")
    return BASE.build(BaseHeader, tensor_file.read_header(path, BASE), path)


def start_from(path: Path, network: CompactNetwork, encoder: EncoderSpec) -> None:
    """Give the network as much of the base as suits its encoder and its sample rate."""
    header, (_, stored) = read_base_header(path), tensor_file.read(path, BASE)
    skipped = _OWN if header.hears(encoder, network.config.content_width) else _OWN + _ENCODERS
    weights = {name: each.float() for name, each in stored.items() if name not in skipped}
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
    within = wanted.clamp(max=top_hz)
    above = torch.bucketize(within, known).clamp(1, len(known) - 1)
    share = (within - known[above - 1]) / (known[above] - known[above - 1])

    def read(values: Tensor) -> Tensor:
        filters = values.reshape(2, len(known), -1)
        return filters[:, above - 1].lerp(filters[:, above], share[:, None])

    # Both sources spread the same power over a wider band at a higher rate.
    level = math.log(network.sample_rate / base.sample_rate) / 2
    offsets = level - _ROLL_OFF * (wanted / top_hz).clamp(min=1).log2()
    return {
        "head.weight": read(weight).flatten(0, 1),
        "head.bias": (read(bias)[..., 0] + offsets).flatten(),
    }
