"""RVC's spectrogram and log-mel, always in float32."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from infer.rates import FRAME_RATE

_POWER_FLOOR, _MEL_FLOOR = 1e-6, 1e-5


class Spectrogram(nn.Module):
    window: Tensor
    bank: Tensor

    def __init__(self, sample_rate: int, fft_size: int, mel_bands: int) -> None:
        super().__init__()
        self.hop = sample_rate // FRAME_RATE
        bank = melscale_fbanks(
            fft_size // 2 + 1, 0, sample_rate / 2, mel_bands, sample_rate, "slaney", "slaney"
        )
        self.register_buffer("window", torch.hann_window(fft_size))
        self.register_buffer("bank", bank.T.contiguous())

    def forward(self, audio: Tensor) -> Tensor:
        """Magnitudes, [batch, bins, frames], with one frame for each hop."""
        size = len(self.window)
        padded = F.pad(audio.float(), ((size - self.hop) // 2,) * 2, mode="reflect")
        spectrum = torch.stft(
            padded, size, self.hop, window=self.window, center=False, return_complex=True
        )
        real, imaginary = torch.view_as_real(spectrum).unbind(dim=-1)
        return (real.square() + imaginary.square() + _POWER_FLOOR).sqrt()

    def log_mel(self, magnitudes: Tensor) -> Tensor:
        return (self.bank @ magnitudes).clamp(min=_MEL_FLOOR).log()
