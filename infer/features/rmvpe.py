"""RMVPE is the pitch estimator that RVC uses: a U-Net over log-mels, then a GRU."""

import functools
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, Samples
from infer.pretrained.foreign import RMVPE_NAMES, read_torch_file, take_weights

_WIDTHS = (1, 16, 32, 64, 128, 256)
_MIDDLE_WIDTH, _MIDDLE_LEVELS, _BLOCKS = 512, 4, 4
_FFT_SIZE, _BANDS, _LOWEST_HZ = 1024, 128, 30
_PITCH_BINS, _FIRST_CENTS, _CENTS_PER_BIN = 360, 1997.3794084376191, 20
_PEAK_REACH, _MIN_SALIENCE = 4, 0.03


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for width in (inputs, outputs):
            convolution = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
            self.body.extend(nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU()))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, image: Tensor) -> Tensor:
        return self.body(image) + self.shortcut(image)


class Rmvpe(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        rising = list(pairwise((_MIDDLE_WIDTH, *_WIDTHS[:0:-1])))
        middle = (_WIDTHS[-1], *[_MIDDLE_WIDTH] * _MIDDLE_LEVELS)
        self.input_norm = nn.BatchNorm2d(1)
        self.down = nn.ModuleList(_level(*widths) for widths in pairwise(_WIDTHS))
        self.middle = nn.Sequential(*(_level(*widths) for widths in pairwise(middle)))
        self.enlarge = nn.ModuleList(_upsample_block(*widths) for widths in rising)
        self.up = nn.ModuleList(_level(*widths) for widths in rising)
        self.reduce = nn.Conv2d(_WIDTHS[1], 3, 3, padding=1)
        self.gru = nn.GRU(3 * _BANDS, 256, batch_first=True, bidirectional=True)
        self.out = nn.Linear(512, _PITCH_BINS)

    def forward(self, mel: Tensor) -> Tensor:
        """Map log-mels, [bands, frames], to the salience of each pitch bin, [frames, bins]."""
        frames = mel.shape[1]
        image = self.input_norm(F.pad(mel, (0, -frames % 2 ** len(self.down))).T[None, None])
        skips = []
        for level in self.down:
            skips.append(level(image))
            image = F.avg_pool2d(skips[-1], 2)
        image = self.middle(image)
        for enlarge, level in zip(self.enlarge, self.up, strict=True):
            image = level(torch.cat([enlarge(image), skips.pop()], dim=1))
        sequence, _ = self.gru(self.reduce(image).transpose(1, 2).flatten(2))
        return self.out(sequence)[0, :frames].sigmoid()

    @torch.no_grad()
    def track(
        self, samples: Samples, audible: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Track pitch as a `Tracker`, without refining it: RVC's voices were trained on that."""
        mel = log_mel(torch.from_numpy(samples)).to(self.out.weight.device)
        f0_hz = decode_salience(self(mel).cpu())[: len(audible)].numpy()
        return f0_hz, (f0_hz > 0).astype(np.float64)


def log_mel(samples: Tensor) -> Tensor:
    # numpy, because it can mirror a clip that is shorter than the padding.
    padded = torch.from_numpy(np.pad(samples.numpy(), _FFT_SIZE // 2, mode="reflect"))
    window = torch.hann_window(_FFT_SIZE)
    spectrum = torch.stft(
        padded, _FFT_SIZE, ANALYSIS_HOP, window=window, center=False, return_complex=True
    )
    bank = melscale_fbanks(
        len(spectrum), _LOWEST_HZ, ANALYSIS_RATE / 2, _BANDS, ANALYSIS_RATE, "slaney", "htk"
    )
    return (bank.T @ spectrum.abs()).clamp(min=1e-5).log()


def decode_salience(salience: Tensor) -> Tensor:
    """Return f0 in Hz from the bins around each frame's peak, or 0 where the peak is too weak."""
    height, peak = salience.max(dim=1, keepdim=True)
    bins = torch.arange(_PITCH_BINS)
    weights = salience.double() * ((bins - peak).abs() <= _PEAK_REACH)
    cents = _FIRST_CENTS + _CENTS_PER_BIN * (weights * bins).sum(dim=1) / weights.sum(dim=1)
    return torch.where(height[:, 0] > _MIN_SALIENCE, 10 * 2 ** (cents / 1200), 0)


@functools.lru_cache(maxsize=1)
def load_rmvpe(path: Path, device: torch.device) -> Rmvpe:
    with torch.device("meta"):
        network = Rmvpe()
    stored = read_torch_file(path)
    # so-vits-svc's file of this name is a training checkpoint, with a filter that is never run.
    state = stored["model"] if isinstance(stored.get("model"), dict) else stored
    used = {name: t for name, t in state.items() if not str(name).startswith("unet.tf.")}
    weights = take_weights(network, used, RMVPE_NAMES, path, "RMVPE")
    network.load_state_dict(weights, assign=True)
    return network.to(device, torch.float32).eval().requires_grad_(False)


def _level(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*(Block(outputs if n else inputs, outputs) for n in range(_BLOCKS)))


def _upsample_block(inputs: int, outputs: int) -> nn.Sequential:
    convolution = nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
