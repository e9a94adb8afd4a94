"""The posterior encoder: the latent that real audio implies. Only training needs it."""

from torch import Tensor, nn

from infer.full.config import FullConfig
from infer.full.convolution import Conv
from infer.full.flow import GatedStack
from infer.full.prior import Gaussian


class Posterior(nn.Module):
    def __init__(self, config: FullConfig, depth: int) -> None:
        super().__init__()
        self.entry = Conv(config.spectrogram_bins, config.hidden_channels)
        self.stack = GatedStack(config, depth)
        self.out = Conv(config.hidden_channels, 2 * config.latent_channels)

    def forward(self, magnitudes: Tensor, mask: Tensor, speaker: Tensor) -> Gaussian:
        hidden = self.stack(self.entry(magnitudes) * mask, mask, speaker)
        return Gaussian(*(self.out(hidden) * mask).float().chunk(2, dim=1))
