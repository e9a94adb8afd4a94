"""Store and load the narrow preset's base: its generator and its discriminators."""

from pathlib import Path

from runtime.files import tensor_file
from runtime.files.tensor_file import nest, unnest
from train.engines.full.gan import Gan
from train.engines.protocol import BASE, read_part

_ROWS = "generator.speakers.weight"


def write_base(path: Path, gan: Gan, steps: int, credit: str) -> None:
    tensors = {
        name: tensor.half()
        for prefix, network in gan.networks.items()
        for name, tensor in nest(prefix, network.state_dict()).items()
    }
    tensor_file.write(path, BASE, {"steps": steps, "credit": credit}, tensors)


def load_base(path: Path, gan: Gan) -> None:
    """Each of the voice's speakers starts as the mean of the base's."""
    tensors = read_part(path)
    tensors[_ROWS] = tensors[_ROWS].float().mean(dim=0).expand_as(gan.generator.speakers.weight)
    for prefix, network in gan.networks.items():
        network.load_state_dict(unnest(prefix, tensors))
