"""Multiply by a fixed matrix with 8-bit numbers, which read a quarter of the memory."""

import numpy as np
import torch
from torch import Tensor, nn

from infer.kernels.graph import RUNTIME, Graph, open_session

# Without VNNI, x86 adds two products in 16 bits, which a full 8-bit weight would overflow.
_TOP_WEIGHT = 63


def quantised_product(graph: Graph, rows: str, weight: Tensor) -> str:
    """Multiply by `weight.T`. Each row and each output has its own scale, as they differ widely."""
    steps = weight.detach().abs().amax(dim=1).clamp(min=1e-12) / _TOP_WEIGHT
    whole = (weight.detach() / steps[:, None]).round().to(torch.int8).T.contiguous()
    peaks = graph.add("ReduceMax", graph.add("Abs", rows), np.array([-1]))
    peaks = graph.add("Add", peaks, np.array(1e-12, "f"))
    scaled = graph.add("Div", rows, peaks)
    made = graph.add("DynamicQuantizeMatMul", scaled, whole.numpy(), steps.numpy(), domain=RUNTIME)
    return graph.add("Mul", made, peaks)


class QuantisedProduct:
    def __init__(self, weight: Tensor, threads: int) -> None:
        graph = Graph()
        made = quantised_product(graph, "rows", weight)
        self.session = open_session(graph.serialise({"rows": [None] * 2}, [made]), threads)

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"rows": rows.contiguous().numpy()})[0])


def quantise_layer(layer: nn.Linear) -> None:
    """Make a layer use such a product. It can no longer be trained."""
    product, bias = QuantisedProduct(layer.weight, 1), layer.bias.detach()

    def forward(rows: Tensor) -> Tensor:
        return product(rows.flatten(0, -2)).reshape(*rows.shape[:-1], -1) + bias

    vars(layer)["forward"] = forward
