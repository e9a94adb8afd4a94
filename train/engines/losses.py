"""Measure how far generated audio is from the real: in its spectra and its periodicity."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from infer.audio.grid import FRAME_RATE
from infer.audio.loudness import ACTIVE_DB
from infer.features.frames import Features
from infer.kernels.stft import powers

# Perceived loudness grows about as magnitude to this power.
_COMPRESSION = 0.6
_FLOOR = 1e-8
# Up to 4 kHz, the long window's bins are compared one by one, so that each harmonic counts.
_DETAILED_BINS, _DETAIL_WEIGHT = 256, 0.5
# The bins of about 340 Hz and of 1 kHz, in a window of 32 ms.
_ENVELOPE_BINS, _FLATNESS_BINS = 11, 32
_PERIODICITY_MS, _PERIODICITY_WEIGHT = 20, 0.7
# A correlation with the next period at which the pitch is plain, though the voice may be rough.
_CLEAR_PITCH = 0.85
_BAND_EDGES_HZ = (500, 1000, 1500, 2000, 3000, 4000, 5500, 7000, 9000, 12_000, 16_000)


class Errors(NamedTuple):
    mel: Tensor
    periodicity: Tensor
    # These only guide the training.
    others: Tensor

    @property
    def reported(self) -> Tensor:
        return self.mel + self.periodicity

    @property
    def total(self) -> Tensor:
        return self.reported + self.others


class ReconstructionLoss(nn.Module):
    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        # One view for timing, one for harmonics, and one between them for flatness.
        self.short, self.long = Spectrogram(sample_rate, 16, 8), Spectrogram(sample_rate, 64, 16)
        self.middle = Spectrogram(sample_rate, 32, 16)
        self.short_mel, self.long_mel = (
            nn.Buffer(
                melscale_fbanks(view.bins, 0, sample_rate / 2, bands, sample_rate, None, "slaney")
            )
            for view, bands in ((self.short, 40), (self.long, 80))
        )
        self.periodicity = Periodicity(sample_rate)

    def forward(self, generated: Tensor, real: Tensor, given: Features) -> Errors:
        made, wanted = self._views(generated.float()), self._views(real.float())
        short, long, detail, flatness = (
            (ours - theirs).abs().mean() for ours, theirs in zip(made, wanted, strict=True)
        )
        # The logarithm alone spends as much on room tone as on the formants that make a voice.
        loud = (_loud_error(made[0], wanted[0]) + _loud_error(made[1], wanted[1])) / 2
        excess = self.periodicity(generated, given.f0_hz) - self.periodicity(real, given.f0_hz)
        excess = excess * _voiced_shares(given)[..., None]
        # Frame by frame, steady pulses are a safer guess than noise. The mean has no such bias.
        nearby = F.avg_pool1d(excess.mT, 3, stride=1, padding=1).abs().mean(dim=1).sum()
        return Errors(
            mel=(short + long) / 2,
            periodicity=_PERIODICITY_WEIGHT * (nearby + excess.sum(dim=(0, 1)).abs().mean()),
            others=loud + _DETAIL_WEIGHT * detail + flatness,
        )

    def _views(self, audio: Tensor) -> list[Tensor]:
        long = self.long(audio)
        spectra = (
            self.short(audio) @ self.short_mel,
            long @ self.long_mel,
            long[..., :_DETAILED_BINS],
        )
        return [*((each + _FLOOR).log() / 2 for each in spectra), _flatness(self.middle(audio))]


def _loud_error(made: Tensor, wanted: Tensor) -> Tensor:
    made, wanted = (_COMPRESSION * made).exp(), (_COMPRESSION * wanted).exp()
    return (made - wanted).abs().mean() / wanted.mean()


def _flatness(power: Tensor) -> Tensor:
    """Return how deep the gaps between each band's harmonics are, over three frames."""
    power = power[..., :-1] + _FLOOR / 50
    envelope = F.avg_pool1d(power, _ENVELOPE_BINS, 1, _ENVELOPE_BINS // 2, count_include_pad=False)
    bands = (power / envelope).log().unflatten(-1, (-1, _FLATNESS_BINS)).mean(dim=-1)
    return F.avg_pool1d(bands.mT, 3, stride=1)


class Spectrogram(nn.Module):
    def __init__(self, sample_rate: int, window_ms: int, hop_ms: int) -> None:
        super().__init__()
        size, self.hop = sample_rate * window_ms // 1000, sample_rate * hop_ms // 1000
        self.window, self.bins = nn.Buffer(torch.hann_window(size) / size**0.5), size // 2 + 1

    def forward(self, audio: Tensor) -> Tensor:
        return powers(audio, self.window, self.hop)


class Periodicity(nn.Module):
    """A mel band is too wide to tell harmonics from noise. This measures how each band repeats."""

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.sample_rate, size = sample_rate, sample_rate * _PERIODICITY_MS // 1000
        hz = torch.fft.rfftfreq(size, 1 / sample_rate)
        edges = torch.tensor([each for each in _BAND_EDGES_HZ if each < sample_rate / 2])
        self.window = nn.Buffer(torch.hann_window(size).sqrt())
        self.bands = nn.Buffer(F.one_hot(torch.bucketize(hz, edges)) / size)

    def forward(self, audio: Tensor, f0_hz: Tensor) -> Tensor:
        """Return each band's coherence with itself one period later, [batch, frames / 2, bands].

        Its magnitude is used, so a period that is slightly off does no harm.
        """
        spectra = torch.fft.rfft(self._pairs(audio, f0_hz))
        squares = torch.view_as_real(spectra).square()
        first, second = ((squares[..., 0] + squares[..., 1]) @ self.bands + 1e-10).unbind(dim=1)
        cross = spectra[:, 0] * spectra[:, 1].conj()
        scale = first.rsqrt() * second.rsqrt()
        real, imaginary = (each @ self.bands * scale for each in (cross.real, cross.imag))
        return (real.square() + imaginary.square() + 1e-6).sqrt()

    def lost_pitch(self, audio: Tensor, given: Features) -> Tensor:
        """Return how far voiced frames fall short of repeating at their pitch.

        This needs no recording to compare with, so it can judge a conversion.
        """
        first, second = self._pairs(audio, given.f0_hz).unbind(dim=1)
        power = (first.square() + second.square()).sum(dim=-1) + 1e-7
        lacking = (_CLEAR_PITCH - 2 * (first * second).sum(dim=-1) / power).clamp(min=0)
        return (lacking * _voiced_shares(given)).sum()

    def _pairs(self, audio: Tensor, f0_hz: Tensor) -> Tensor:
        """Return two windows a period apart at every other frame, [batch, 2, frames, samples]."""
        size, hop = len(self.window), self.sample_rate // FRAME_RATE
        periods = (self.sample_rate / f0_hz[:, ::2]).round().long()
        centres = 2 * hop * torch.arange(periods.shape[1], device=audio.device)
        last = audio.shape[1] - size - periods
        starts = (centres - (size + periods) // 2).clamp(min=0).minimum(last)
        within = torch.arange(size, device=audio.device)
        places = torch.stack([starts, starts + periods], dim=1)[..., None] + within
        return audio.float().gather(1, places.flatten(1)).view(places.shape) * self.window


def _voiced_shares(given: Features) -> Tensor:
    weight = (given.voicing * (given.loudness_db > ACTIVE_DB))[:, ::2]
    return weight / weight.sum().clamp(min=1)
