"""The Full engine's convolutions over [batch, channels, time].

They run as 2-D convolutions with the channels last in memory, the layout that oneDNN favours.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class _Convolution(nn.Module):
    """With `normalised`, the weight is learnt as a gain and a direction for each first index."""

    def __init__(self, initial: nn.Conv1d | nn.ConvTranspose1d, normalised: bool) -> None:
        super().__init__()
        self.normalised = normalised
        if normalised:
            self.gain = nn.Parameter(initial.weight.detach().norm(dim=(1, 2), keepdim=True))
            self.direction = initial.weight
        else:
            self.weight = initial.weight
        self.bias = initial.bias

    def kernel(self) -> Tensor:
        weight = torch._weight_norm(self.direction, self.gain) if self.normalised else self.weight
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
    """Unless `padding` is given, it keeps the length, divided by the stride."""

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

    def forward(self, signal: Tensor) -> Tensor:
        return F.conv2d(signal.unsqueeze(2), self.kernel(), self.bias, *self.geometry).squeeze(2)


class Upsample(_Convolution):
    def __init__(self, inputs: int, outputs: int, size: int, rate: int) -> None:
        super().__init__(nn.ConvTranspose1d(inputs, outputs, size), normalised=True)
        self.geometry = ((1, rate), (0, (size - rate) // 2))

    def forward(self, signal: Tensor) -> Tensor:
        wide = F.conv_transpose2d(signal.unsqueeze(2), self.kernel(), self.bias, *self.geometry)
        return wide.squeeze(2)


def fold_weights(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, _Convolution):
            layer.fold()
