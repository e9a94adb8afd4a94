"""Cut wav2vec 2.0 down to the student's size, and refit what remains to do the work of the rest."""

import copy
from typing import Any

import torch
from scipy.linalg import lapack
from torch import Tensor, nn
from torch.nn import functional as F

# The channels of each convolution, the width of each layer's middle, and the positions' taps.
CHANNELS, MIDDLE, TAPS = (128, 128, 192, 256, 384, 448, 512), 2048, 48
_RIDGE = 1e-3


@torch.no_grad()
def pruned(teacher: Any, audio: Tensor) -> Any:
    """Return a smaller copy of the model, which does much the same with [clips, samples]."""
    student = copy.deepcopy(teacher)
    fronts = [each.feature_extractor.conv_layers for each in (teacher, student)]
    _prune_front(fronts[0], fronts[1], audio)
    wanted, heard = (teacher.feature_projection(_through(each, audio).mT)[0] for each in fronts)
    _shorten(student.encoder.pos_conv_embed, heard.mean(dim=(0, 1)))
    wanted, heard = (
        model.encoder.layer_norm(each + model.encoder.pos_conv_embed(each))
        for model, each in ((teacher, wanted), (student, heard))
    )
    for whole, layer in zip(teacher.encoder.layers, student.encoder.layers, strict=True):
        wanted, heard = (layer.layer_norm(x + layer.attention(x)[0]) for x in (wanted, heard))
        wanted, feed = wanted + whole.feed_forward(wanted), layer.feed_forward
        middle = F.gelu(feed.intermediate_dense(heard))
        kept = _most_telling(middle, feed.output_dense.weight, MIDDLE)
        _keep(feed.intermediate_dense, kept)
        target = wanted - heard - feed.output_dense.bias
        feed.output_dense.weight = nn.Parameter(least_squares(middle[..., kept], target))
        wanted, heard = map(layer.final_layer_norm, (wanted, heard + feed(heard)))
    return student


def least_squares(inputs: Tensor, wanted: Tensor) -> Tensor:
    """Return the weight of the linear layer that best maps [..., inputs] to [..., outputs]."""
    inputs, wanted = inputs.flatten(0, -2), wanted.flatten(0, -2)
    scatter = (inputs.T @ inputs).double()
    scatter += (_RIDGE * scatter.diag() + 1e-12).diag()
    return torch.linalg.solve(scatter, (inputs.T @ wanted).double()).T.float().contiguous()


def _prune_front(teacher: Any, student: Any, audio: Tensor) -> None:
    following = [*(each.conv.weight for each in teacher[1:]), None]
    for index, (count, reader) in enumerate(zip(CHANNELS, following, strict=True)):
        # An earlier layer has twice the frames, so half of the clips give it as many.
        clips = audio[: 1 + (len(audio) >> len(teacher) - 1 - index)]
        before, heard = (_through(each[:index], clips) for each in (teacher, student))
        whole, conv = teacher[index], student[index].conv
        kept = slice(None) if reader is None else _most_telling(whole(before).mT, reader, count)
        if norm := getattr(student[index], "layer_norm", None):
            _keep(conv, kept)
            _keep(norm, kept)
            norm.num_groups = len(norm.weight)
        else:
            taps = heard.unfold(2, conv.kernel_size[0], conv.stride[0]).transpose(1, 2)
            weight = least_squares(taps.flatten(2), whole.conv(before)[:, kept].mT)
            conv.weight = nn.Parameter(weight.unflatten(1, taps.shape[2:]))


def _through(layers: Any, audio: Tensor) -> Tensor:
    return torch.cat([nn.Sequential(*layers)(each[None, None]) for each in audio])


def _shorten(positions: Any, mean: Tensor) -> None:
    """Keep the middle taps. The others mostly add what they make of the mean frame."""
    long, taps = positions.conv, min(TAPS, positions.conv.kernel_size[0])
    short = nn.Conv1d(long.in_channels, long.out_channels, taps, 1, taps // 2, groups=long.groups)
    weight = long.weight[..., long.padding[0] - taps // 2 :][..., :taps]
    dropped = (long.weight.sum(dim=2) - weight.sum(dim=2))[..., None]
    bias = F.conv1d(mean[:, None], dropped, long.bias, groups=long.groups)[:, 0]
    short.load_state_dict({"weight": weight, "bias": bias})
    positions.conv = short


def _most_telling(outputs: Tensor, reader: Tensor, count: int) -> Tensor:
    """Choose channels one by one: each time that which those before it explain least."""
    rows = outputs.flatten(0, -2) * reader.transpose(0, 1).flatten(1).norm(dim=1)
    _, order, *_ = lapack.dpstrf((rows.T @ rows).double().numpy())
    return torch.from_numpy(order[:count] - 1).long()


def _keep(layer: nn.Module, outputs: Tensor | slice) -> None:
    for name, weight in list(layer.named_parameters()):
        setattr(layer, name, nn.Parameter(weight[outputs]))
