"""Define the small network that tells speakers apart, through which both engines listen."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE
from infer.kernels.stft import powers
from train.engines.protocol import read_part

BANDS, EMBEDDING_WIDTH = 80, 128
# The features of each layer that `hear` returns.
WIDTHS = (1280, 960, 960, 640, 640, 256, 256, 512)
_WINDOW, _FFT_SIZE = 400, 480
_FLOOR = 1e-8


def _plane(inputs: int, outputs: int, kernel: int, stride: tuple[int, int]) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _line(inputs: int, outputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))


class SpeakerNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.planes = nn.ModuleList(
            [
                _plane(1, 32, 5, (2, 2)),
                _plane(32, 48, 3, (1, 2)),
                _plane(48, 48, 3, (1, 1)),
                _plane(48, 64, 3, (2, 2)),
                _plane(64, 64, 3, (1, 1)),
            ]
        )
        self.lines = nn.ModuleList(
            [_line(64 * BANDS // 8, 256, 1), _line(256, 256, 3), _line(256, 512, 1)]
        )
        self.head = nn.Sequential(nn.BatchNorm1d(1024), nn.Linear(1024, EMBEDDING_WIDTH))
        window = F.pad(torch.hann_window(_WINDOW), ((_FFT_SIZE - _WINDOW) // 2,) * 2)
        bank = melscale_fbanks(_FFT_SIZE // 2 + 1, 40, 7400, BANDS, ANALYSIS_RATE) / _WINDOW
        self.window = nn.Buffer(window, persistent=False)
        self.bank = nn.Buffer(bank, persistent=False)

    def mels(self, audio: Tensor) -> Tensor:
        """Return the power in each band of analysis-rate audio, [batch, frames, bands]."""
        return powers(audio, self.window, ANALYSIS_HOP) @ self.bank + _FLOOR

    def hear(self, audio: Tensor) -> list[Tensor]:
        """Return what each layer makes of analysis-rate audio, [batch, features, time]."""
        layers = self.layers(self.mels(audio))
        return [each.transpose(2, 3).flatten(1, 2) if each.ndim == 4 else each for each in layers]

    def layers(self, mels: Tensor) -> list[Tensor]:
        """Return each layer's output, [batch, channels, time] or with bands after that."""
        levels = mels.log()
        # Without its mean, a spectrum tells less of the microphone and more of the person.
        hidden = (levels - levels.mean(dim=1, keepdim=True))[..., None].permute(0, 3, 1, 2)
        outputs = []
        for plane in self.planes:
            outputs.append(hidden := plane(hidden))
        hidden = hidden.transpose(2, 3).flatten(1, 2)
        for line in self.lines:
            outputs.append(hidden := line(hidden))
        return outputs

    def embed(self, last: Tensor) -> Tensor:
        variance, mean = torch.var_mean(last, dim=2)
        return F.normalize(self.head(torch.cat([mean, (variance + 1e-4).sqrt()], dim=1)))

    def forward(self, mels: Tensor) -> Tensor:
        return self.embed(self.layers(mels)[-1])


def moments(heard: list[Tensor]) -> Tensor:
    """Return the mean and the root mean square of every feature, which describe a speaker."""
    pairs = (
        (each.mean(dim=(0, 2)), (each.square().mean(dim=(0, 2)) + 1e-4).sqrt()) for each in heard
    )
    return torch.cat([part for pair in pairs for part in pair])


def distance(made: Tensor, person: Tensor) -> Tensor:
    """Return the relative error of some moments, in which each layer counts the same."""
    sizes = [2 * width for width in WIDTHS]
    layers = zip((made - person).split(sizes), person.split(sizes), strict=True)
    return torch.stack([error.norm() / wanted.norm() for error, wanted in layers]).mean()


def to_analysis_rate(audio: Tensor, samples: int) -> Tensor:
    """Resample [batch, time] crops to that many samples, by dropping their top frequencies."""
    if audio.shape[1] == samples:
        return audio
    spectrum = torch.fft.rfft(audio, norm="forward")[:, : samples // 2 + 1]
    return torch.fft.irfft(spectrum, samples, norm="forward")


def load_speaker_network(path: Path) -> SpeakerNetwork:
    network = SpeakerNetwork()
    network.load_state_dict(read_part(path))
    return network.eval().requires_grad_(False)
