"""Define the diarisation network, which tells for each 80 ms what sounds and whose voice it is."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE

# Each of its frames covers so many of the frame grid's.
STRIDE = 8
WIDTH = 128
VOICE, OVERLAP, MUSIC, WHISPER, SINGING = KINDS = range(5)
_BANDS, _WINDOW, _FFT_SIZE, _FLOOR = 64, 400, 512, 1e-7
_CHANNELS = 320


def _plane(inputs: int, outputs: int, kernel: int, stride: tuple[int, int]) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _line(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class DiarisationNetwork(nn.Module):
    """Nothing is pooled inside it, so the embeddings of any frames add up to their speaker's."""

    def __init__(self) -> None:
        super().__init__()
        self.planes = nn.Sequential(
            _plane(1, 24, 5, (2, 2)),
            Residual(_plane(24, 24, 3, (1, 1))),
            _plane(24, 48, 3, (1, 2)),
            Residual(_plane(48, 48, 3, (1, 1))),
            _plane(48, 64, 3, (2, 2)),
            Residual(_plane(64, 64, 3, (1, 1)), _plane(64, 64, 3, (1, 1))),
        )
        self.lines = nn.Sequential(
            _line(64 * _BANDS // 8, _CHANNELS, 3, stride=2),
            *(Residual(_line(_CHANNELS, _CHANNELS, 3)) for _ in range(3)),
            _line(_CHANNELS, 768, 1),
            nn.Conv1d(768, WIDTH + len(KINDS), 1),
        )
        bank = melscale_fbanks(_FFT_SIZE // 2 + 1, 60, 7500, _BANDS, ANALYSIS_RATE) / _WINDOW
        self.window = nn.Buffer(torch.hann_window(_WINDOW), persistent=False)
        self.bank = nn.Buffer(bank, persistent=False)

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """Return embeddings, [batch, frames, width], and the log odds of each kind of sound.

        The audio is levelled, and at the analysis rate.
        """
        with torch.autocast(audio.device.type, enabled=False):
            # Moved by half a frame, so that each frame's centre is that of its own samples.
            lead = (STRIDE * ANALYSIS_HOP - _FFT_SIZE) // 2
            padded = F.pad(audio, (-lead, lead + _FFT_SIZE - ANALYSIS_HOP))
            spectra = torch.stft(
                padded, _FFT_SIZE, ANALYSIS_HOP, _WINDOW, self.window, False, return_complex=True
            )
            power = spectra.real.square() + spectra.imag.square()
            levels = (power.mT @ self.bank + _FLOOR).log() / 4 + 2
        hidden = self.planes(levels[..., None].permute(0, 3, 1, 2))
        found = self.lines(hidden.transpose(2, 3).flatten(1, 2)).float().mT
        return found[..., :WIDTH], found[..., WIDTH:]
