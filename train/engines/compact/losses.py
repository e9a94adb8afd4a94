"""Measure the spectral distance between generated and real audio."""

import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from infer.kernels.stft import powers

# Window and hop in milliseconds, and mel bands: one view for timing and one for harmonics.
_RESOLUTIONS = ((16, 8, 40), (64, 16, 80))
# Perceived loudness grows about as magnitude to this power.
_COMPRESSION = 0.6


class LogMel(nn.Module):
    window: Tensor
    bands: Tensor

    def __init__(self, sample_rate: int, window_ms: int, hop_ms: int, bands: int) -> None:
        super().__init__()
        size, self.hop = sample_rate * window_ms // 1000, sample_rate * hop_ms // 1000
        bank = melscale_fbanks(
            size // 2 + 1, 0, sample_rate / 2, bands, sample_rate, mel_scale="slaney"
        )
        self.register_buffer("window", torch.hann_window(size))
        self.register_buffer("bands", bank / size)

    def forward(self, audio: Tensor) -> Tensor:
        return 0.5 * torch.log(powers(audio.float(), self.window, self.hop) @ self.bands + 1e-8)


class MelLoss(nn.Module):
    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.views = nn.ModuleList(LogMel(sample_rate, *each) for each in _RESOLUTIONS)

    def forward(self, generated: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean error of the log-mels, and the relative error of their loud parts.

        The first alone spends as much effort on room tone as on the formants that make a voice.
        """
        log_errors, loud_errors = [], []
        for view in self.views:
            made, wanted = view(generated), view(real)
            log_errors.append((made - wanted).abs().mean())
            made, wanted = (_COMPRESSION * made).exp(), (_COMPRESSION * wanted).exp()
            loud_errors.append((made - wanted).abs().mean() / wanted.mean())
        return torch.stack(log_errors).mean(), torch.stack(loud_errors).mean()
