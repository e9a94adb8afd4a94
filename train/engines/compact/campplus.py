"""Run CAM++ from its ONNX file with torch's operations, so that gradients pass through it.

It has heard 200,000 people, so it tells them apart better than the base's own network.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional as F
from torchaudio.compliance.kaldi import fbank

from infer.kernels.session import open_session
from runtime.messages import VoicewrightError

_BANDS = 80
# It needs more than two seconds to know a person, so it hears crops in pairs.
_JOINED = 2


class CamPlusPlus:
    def __init__(self, path: Path, device: torch.device) -> None:
        self.device = device
        probe = torch.randn(1, 260, _BANDS, generator=torch.Generator().manual_seed(0))
        try:
            self.graph = OnnxGraph(path, device)
            [wanted] = open_session(str(path), 1).run(None, {self.graph.input: probe.numpy()})
            made = self.graph(probe.to(device)).cpu()
            if not F.cosine_similarity(made, torch.from_numpy(wanted)) > 0.99:
                raise ValueError("torch and ONNX Runtime disagree")
        except Exception as error:  # Each library has its own errors for a file that it cannot run.
            raise VoicewrightError(f"“{path}” could not be run ({error!r:.100}).") from error

    def embed(self, audio: Tensor, batch: int) -> Tensor:
        """Return a unit vector for each pair of analysis-rate crops, [pairs, width]."""
        pairs = max(1, len(audio) // _JOINED)
        pieces = audio[: pairs * _JOINED].reshape(pairs, -1).to(self.device)
        levels = torch.stack([fbank(each[None], num_mel_bins=_BANDS) for each in pieces])
        centred = levels - levels.mean(dim=1, keepdim=True)
        embeddings = torch.cat([self.graph(each).float() for each in centred.split(batch)])
        return F.normalize(embeddings).to(audio.device)


def _pad(x: Tensor, pads: list[int]) -> Tensor:
    """ONNX lists every start and then every end. torch lists pairs, from the last axis."""
    pairs = list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
    return F.pad(x, [size for pair in reversed(pairs) for size in pair]) if any(pads) else x


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    pads, convolve = given["pads"], F.conv1d if x.ndim == 3 else F.conv2d
    padding = pads[: len(pads) // 2]
    x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x  # For speed.
    return convolve(x, weight, bias, given["strides"], padding, given["dilations"], given["group"])


def _average_pool(x: Tensor, kernel_shape: list[int], strides: list[int], **given: Any) -> Tensor:
    return F.avg_pool1d(x, kernel_shape, strides, ceil_mode=bool(given.get("ceil_mode")))


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor, *steps: Tensor) -> Tensor:
    for index, axis in enumerate(axes.tolist()):
        bounds = (int(each[index]) for each in (starts, ends, *steps))
        x = x[(slice(None),) * (axis % x.ndim) + (slice(*bounds),)]
    return x


def _unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    for axis in axes.tolist():
        x = x.unsqueeze(axis)
    return x


def _reshape(x: Tensor, shape: Tensor, **_: Any) -> Tensor:
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape.tolist())])


_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": _average_pool,
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon=1e-5, **_: F.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
    "Cast": lambda x, to: x.float() if to == onnx.TensorProto.FLOAT else x.long(),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda value: value,
    "ConstantOfShape": lambda shape, value: value.reshape(()).expand(shape.tolist()),
    "Conv": _conv,
    "Div": lambda a, b: a / b if a.is_floating_point() else a // b,
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Gather": lambda x, index, axis=0: x[(slice(None),) * axis + (index,)],
    "Identity": lambda x: x,
    "Mul": torch.mul,
    "Pad": lambda x, pads, *_, **__: _pad(x, pads.tolist()),
    "ReduceMean": lambda x, axes, keepdims=1: x.mean(axes, bool(keepdims)),
    "ReduceProd": lambda x, **_: torch.tensor(math.prod(x.flatten().tolist())),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Shape": lambda x: torch.tensor(x.shape),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    # A feature that never varies has a deviation of zero, where a root has no slope.
    "Sqrt": lambda x: x.clamp(min=1e-10).sqrt(),
    "Squeeze": lambda x, axes: x.squeeze(axes.tolist()),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
    "Where": torch.where,
}


class OnnxGraph:
    """It knows the operations of opset 13 that CAM++ has, with one input and one output."""

    def __init__(self, path: Path, device: torch.device) -> None:
        graph, self.device = onnx.load(path, load_external_data=False).graph, device
        self.weights = {each.name: self._read(each) for each in graph.initializer}
        self.input, self.output = graph.input[0].name, graph.output[0].name
        self.nodes = []
        for node in graph.node:
            given = {a.name: self._read(helper.get_attribute_value(a)) for a in node.attribute}
            operation = partial(_OPERATIONS[node.op_type], **given)
            self.nodes.append((operation, list(filter(None, node.input)), node.output[0]))

    def __call__(self, given: Tensor) -> Tensor:
        values = self.weights | {self.input: given}
        for operation, inputs, output in self.nodes:
            values[output] = operation(*(values[name] for name in inputs))
        return values[self.output]

    def _read(self, value: Any) -> Any:
        if not isinstance(value, onnx.TensorProto):
            return value
        tensor = torch.tensor(numpy_helper.to_array(value))
        # Whole numbers are shapes, which Python reads, so they stay on the processor.
        return tensor.to(self.device) if tensor.is_floating_point() else tensor
