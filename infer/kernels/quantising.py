"""Turn a HuBERT-style encoder into graphs with 8-bit products."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from infer.audio.grid import Samples
from infer.kernels.encoder import Front, Layout, with_norm
from infer.kernels.graph import RUNTIME, Graph, quantised_product


def quantise(model: Any, layers: Sequence[int]) -> tuple[Layout, dict[str, Tensor]]:
    """Return all that a `QuantisedEncoder` needs of a model, in a form that can be stored."""
    (first, *later), positions = model.feature_extractor.conv_layers, model.encoder.pos_conv_embed
    hop, span = Front.reach([each.conv for each in later])
    heads, depth = model.config.num_attention_heads, len(model.encoder.layers)
    graphs = {
        "front": _front_graph(later, model.feature_projection),
        "transformer": _transformer_graph(model, layers),
    }
    return Layout(stride=first.conv.stride[0], hop=hop, span=span, heads=heads, depth=depth), {
        "first": with_norm(first),
        "positions": positions.conv.weight,
        "positions_bias": positions.conv.bias,
        **{n: torch.frombuffer(bytearray(each), dtype=torch.int8) for n, each in graphs.items()},
    }


def _front_graph(later: Sequence[Any], projection: Any) -> bytes:
    graph = Graph()
    hidden = graph.add("Gelu", graph.add("Gemm", "windows", "weight", "bias"))
    for layer in later:
        taps, stride = layer.conv.kernel_size[0], layer.conv.stride[0]
        stops = [tap + 1 - taps or 2**31 for tap in range(taps)]
        tapped = [
            graph.add("Slice", hidden, *np.array([[tap], [stop], [0], [stride]]))
            for tap, stop in enumerate(stops)
        ]
        rows = graph.add("Concat", *tapped, axis=1)
        hidden = graph.add("Gelu", quantised_product(graph, rows, layer.conv.weight.mT.flatten(1)))
    if norm := getattr(projection, "layer_norm", None):
        hidden = _norm(graph, hidden, norm)
    linear = projection.projection
    frames = graph.add("Gemm", hidden, _array(linear.weight.T), _array(linear.bias))
    return graph.serialise({"windows": [None] * 2, "weight": [None] * 2, "bias": [None]}, [frames])


def _transformer_graph(model: Any, chosen: Sequence[int]) -> bytes:
    graph, heads = Graph(), model.config.num_attention_heads
    states, present = [_norm(graph, "hidden", model.encoder.layer_norm)], []
    for index, layer in enumerate(model.encoder.layers):
        attention, feed = layer.attention, layer.feed_forward
        joint = _linear(graph, states[-1], attention.q_proj, attention.k_proj, attention.v_proj)
        mixed, *kept = graph.add_several(
            3,
            "MultiHeadAttention",
            *graph.add_several(3, "Split", joint, axis=2, num_outputs=3),
            *("", "", "", f"past{2 * index}", f"past{2 * index + 1}"),
            num_heads=heads,
            domain=RUNTIME,
        )
        present += kept
        hidden = graph.add("Add", states[-1], _linear(graph, mixed, attention.out_proj))
        hidden = _norm(graph, hidden, layer.layer_norm)
        wide = graph.add("Gelu", _linear(graph, hidden, feed.intermediate_dense))
        hidden = graph.add("Add", hidden, _linear(graph, wide, feed.output_dense))
        states.append(_norm(graph, hidden, layer.final_layer_norm))
    features = graph.add("Concat", *(states[layer] for layer in chosen), axis=2)
    past = {f"past{index}": [1, heads, None, None] for index in range(len(present))}
    return graph.serialise({"hidden": [1, None, None], **past}, [features, *present])


def _linear(graph: Graph, rows: str, *layers: nn.Linear) -> str:
    weight, bias = (torch.cat([getattr(each, n) for each in layers]) for n in ("weight", "bias"))
    return graph.add("Add", quantised_product(graph, rows, weight), _array(bias))


def _norm(graph: Graph, rows: str, norm: nn.LayerNorm) -> str:
    weights = _array(norm.weight), _array(norm.bias)
    return graph.add("LayerNormalization", rows, *weights, epsilon=norm.eps)


def _array(tensor: Tensor) -> Samples:
    return tensor.detach().contiguous().numpy()
