"""Build small ONNX graphs from weights in memory, with 8-bit products, for ONNX Runtime.

The package onnx takes a second to import, so a usual conversion never loads this module.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn

from infer.kernels.session import open_session

# A value is the name of a node's output, or a constant.
Value = str | NDArray[Any]
RUNTIME = "com.microsoft"
_OPSETS, _IR_VERSION = {"": 20, RUNTIME: 1}, 9

# Without VNNI, x86 adds two products in 16 bits, which a full 8-bit weight would overflow.
_TOP_WEIGHT = 63


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in count())

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(
        self, outputs: int, operator: str, *inputs: Value, **attributes: Any
    ) -> list[str]:
        given = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        names = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, given, names, **attributes))
        return names

    def rename(self, value: str, name: str) -> str:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return name

    def serialise(
        self, inputs: Mapping[str, Sequence[int | str | None] | None], outputs: Sequence[str]
    ) -> bytes:
        """Return the model's bytes. `inputs` gives the shapes. Everything is float32."""
        describe, floats = helper.make_tensor_value_info, onnx.TensorProto.FLOAT
        given = [describe(name, floats, shape) for name, shape in inputs.items()]
        made = [describe(name, floats, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", given, made, self.constants)
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), next(self._names)))
        return str(self.constants[-1].name)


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
    def __init__(self, weight: Tensor, threads: int, bias: Tensor | None = None) -> None:
        graph = Graph()
        made = quantised_product(graph, "rows", weight)
        made = made if bias is None else graph.add("Add", made, bias.detach().numpy())
        self.session = open_session(graph.serialise({"rows": None}, [made]), threads)

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"rows": rows.contiguous().numpy()})[0])


def quantise_layer(layer: nn.Linear) -> None:
    """Make a layer use such a product. It can no longer be trained."""
    vars(layer)["forward"] = QuantisedProduct(layer.weight, 1, layer.bias)
