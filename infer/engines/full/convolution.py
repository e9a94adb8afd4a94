"""The Full engine's convolutions work on [batch, channels, time].

They run as 2-D convolutions with the channels last in memory, the layout that oneDNN favours.
Once tuned for a processor, the wide ones run as matrix products instead.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.kernels import winograd
from infer.kernels.matmul import linear, prefers_onednn, tune_linear_layers

# With fewer channels, or channels times kernel size, the transforms cost more than they save.
_MIN_WINOGRAD_CHANNELS, _MIN_WINOGRAD_REACH = 64, 384
_MIN_PRODUCT_CHANNELS = 32
# Where oneDNN's own convolutions far outrun MKL, only the largest layers gain by either method.
_MIN_REACH_BESIDE_ONEDNN = 1400


class _Convolution(nn.Module):
    """With `normalised`, the weight is learnt as a gain and a direction for each first index."""

    def __init__(self, initial: nn.Conv1d | nn.ConvTranspose1d, normalised: bool) -> None:
        super().__init__()
        self.normalised = normalised
        if normalised:
            weight = initial.weight.detach()
            # Without values, torch takes seconds over the norms of a network, only for their shape.
            gain = weight[:, :1, :1] if weight.is_meta else weight.norm(dim=(1, 2), keepdim=True)
            self.gain = nn.Parameter(gain)
            self.direction = initial.weight
        else:
            self.weight = initial.weight
        self.bias = initial.bias

    def plain_kernel(self) -> Tensor:
        return torch._weight_norm(self.direction, self.gain) if self.normalised else self.weight

    def kernel(self) -> Tensor:
        weight = self.plain_kernel()
        if weight.device.type == "mps":
            return weight[:, :, None]
        return weight[:, :, None].contiguous(memory_format=torch.channels_last)

    def fold(self) -> None:
        """Work the kernel out once. The layer can no longer be trained or saved."""
        self.weight = nn.Parameter(self.kernel()[:, :, 0].detach(), requires_grad=False)
        if self.normalised:
            del self.gain, self.direction
            self.normalised = False


class Conv(_Convolution):
    """This 1-D convolution keeps the length, divided by the stride, unless `padding` is given."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        padding: int | None = None,
        bias: bool = True,
        normalised: bool = False,
    ) -> None:
        super().__init__(nn.Conv1d(inputs, outputs, size, groups=groups, bias=bias), normalised)
        padding = dilation * (size - 1) // 2 if padding is None else padding
        self.geometry = ((1, stride), (0, padding), (1, dilation), groups)
        self.size, self.stride, self.padding, self.dilation = size, stride, padding, dilation
        width = min(inputs, outputs) if groups == 1 and bias else 0
        if prefers_onednn() and width * size < _MIN_REACH_BESIDE_ONEDNN:
            width = 0
        keeps_length = (stride, 2 * padding) == (1, dilation * (size - 1))
        self.suits_winograd = (
            width >= _MIN_WINOGRAD_CHANNELS
            and width * size >= _MIN_WINOGRAD_REACH
            and keeps_length
            and size in winograd.KERNEL_SIZES
        )
        self.suits_product = width >= _MIN_PRODUCT_CHANNELS and (stride > 1 or size == 1)
        self.tuned = False
        self.evaluated: Tensor | None = None

    def fold(self) -> None:
        super().fold()
        if self.tuned and self.suits_winograd:
            self.evaluated = winograd.evaluated(self.weight)
            del self.weight

    def forward(self, signal: Tensor) -> Tensor:
        if self.tuned and self.suits_winograd:
            return self._by_winograd(signal.transpose(1, 2)).transpose(1, 2)
        if self.tuned and self.suits_product and self.dilation == 1:
            return self._by_product(signal.transpose(1, 2)).transpose(1, 2)
        return F.conv2d(signal.unsqueeze(2), self.kernel(), self.bias, *self.geometry).squeeze(2)

    def _by_winograd(self, signal: Tensor) -> Tensor:
        assert self.bias is not None
        if self.evaluated is not None:
            return winograd.convolve(signal, self.evaluated, self.bias, self.size, self.dilation)
        return winograd.Convolution.apply(signal, self.plain_kernel(), self.bias, self.dilation)

    def _by_product(self, signal: Tensor) -> Tensor:
        """Convolve by a matrix product; oneDNN is up to 3 times slower at the weights' gradient."""
        if self.size > 1 or self.stride > 1 or self.padding:
            padded = F.pad(signal, (0, 0, self.padding, self.padding))
            signal = padded.unfold(1, self.size, self.stride).flatten(2)
        return linear(signal, self.plain_kernel().flatten(1), self.bias)


class Upsample(_Convolution):
    def __init__(self, inputs: int, outputs: int, size: int, rate: int) -> None:
        super().__init__(nn.ConvTranspose1d(inputs, outputs, size), normalised=True)
        self.geometry = ((1, rate), (0, (size - rate) // 2))

    def forward(self, signal: Tensor) -> Tensor:
        wide = F.conv_transpose2d(signal.unsqueeze(2), self.kernel(), self.bias, *self.geometry)
        return wide.squeeze(2)


def tune_for_processor(network: nn.Module) -> None:
    """Switch a float32 network to the faster CPU kernels. A GPU's library chooses its own."""
    tune_linear_layers(network)
    for layer in network.modules():
        if isinstance(layer, Conv):
            layer.tuned = True


def fold_weights(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, _Convolution):
            layer.fold()
