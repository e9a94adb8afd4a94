"""Catch a voice that makes only silence or one steady tone, which a falling loss can hide."""

import torch
from torch import Tensor

_SILENT_SHARE = 0.01
# Speech scores about 1, white noise 0.5, and a tone or a buzz next to 0.
_STEADY_VARIATION = 0.15
_WINDOW = 1024


def sound_defect(made: Tensor, real: Tensor) -> str | None:
    """Of [crops, samples] that the voice made from the features of the real ones."""
    if not made.isfinite().all():
        return "broken numbers instead of sound"
    made, real = (audio - audio.mean(dim=1, keepdim=True) for audio in (made, real))
    if made.norm() < _SILENT_SHARE * real.norm():
        return "only silence"
    if _variation(made) < min(_STEADY_VARIATION, _variation(real) / 2):
        return "only a steady tone"
    return None


def _variation(audio: Tensor) -> float:
    """How far the spectrum strays from its own average, relative to that average."""
    window = torch.hann_window(_WINDOW)
    spectra = torch.stft(audio, _WINDOW, window=window, center=False, return_complex=True).abs()
    frames = spectra.transpose(1, 2).flatten(0, 1)
    average = frames.mean(dim=0)
    return float((frames - average).norm(dim=1).median() / average.norm().clamp(min=1e-12))
