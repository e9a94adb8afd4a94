"""Build small ONNX graphs from weights in memory, with 8-bit products, for ONNX Runtime."""

import os
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any
from weakref import WeakSet

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn

# A value is the name of a node's output, or a constant.
Value = str | NDArray[Any]
RUNTIME = "com.microsoft"
_OPSETS, _IR_VERSION = {"": 20, RUNTIME: 1}, 9

# A program that has loaded the library before us has missed the variable that turns this off.
onnxruntime.disable_telemetry_events()

# Freeing a session waits for its threads, which a forked process lacks. So that keeps them all.
_open, _inherited = WeakSet[onnxruntime.InferenceSession](), list[onnxruntime.InferenceSession]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_open))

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
        self, inputs: Mapping[str, Sequence[int | str | None]], outputs: Sequence[str]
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


def open_session(model: bytes | str, threads: int) -> onnxruntime.InferenceSession:
    """Open a model's bytes or file on the processor."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Spinning threads would take the cores from torch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A plan of its memory is kept for each length of input, and clips come in every length.
    options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    _open.add(session)
    return session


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
