"""Make what the corpora lack out of their speech: singing, whispers, music, rooms and microphones.

All audio is [crops, samples] at the analysis rate, and all draws are on its device.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE

_FFT_SIZE, _ENVELOPE_BINS = 512, 17
_INSTRUMENTS, _HARMONICS, _TABLE, _NOTES = 5, 24, 256, 64
_SCALE = (0, 2, 4, 5, 7, 9, 11)


def uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Draw a value for each crop, or that shape of them."""
    return like.new_empty(len(like), *(shape or (1,))).uniform_(low, high)


def chance(like: Tensor, share: float, *shape: int) -> Tensor:
    return uniform(like, 0, 1, *shape) < share


def rms(audio: Tensor) -> Tensor:
    return (audio.square().mean(dim=-1, keepdim=True) + 1e-12).sqrt()


def whispered(speech: Tensor) -> Tensor:
    hz = torch.linspace(0, ANALYSIS_RATE / 2, _FFT_SIZE // 2 + 1, device=speech.device)
    # A whisper has little below its first formant.
    low_cut = (hz / uniform(speech, 100, 900)).clamp(max=1).square()[..., None]
    envelope = _envelope(speech) ** uniform(speech, 0.75, 1)[..., None] * low_cut
    sound = _filtered(torch.randn_like(speech), envelope)
    return sound * rms(speech) / rms(sound)


def sung(speech: Tensor) -> Tensor:
    """Hold the vowels, and put them on notes of any height."""
    envelope, voicing = held(speech, uniform(speech, 0, 3).square())
    frames = torch.arange(count := voicing.shape[1], device=speech.device)
    changes = uniform(speech, 0, 1, count) < uniform(speech, 0.005, 0.05)
    notes = uniform(speech, -5, 5, count).round().gather(1, changes.cumsum(dim=1))
    wobble = smooth(uniform(speech, -1, 1, 1, count), 9)[:, 0] * uniform(speech, 0, 1.5)
    vibrato = (frames * uniform(speech, 4.5, 7) * math.tau / FRAME_RATE).sin()
    semitones = smooth(notes[:, None], 7)[:, 0] + wobble + vibrato * uniform(speech, 0, 0.9) ** 2
    f0_hz = 100 * 2 ** (uniform(speech, 0, 2.4) + semitones / 12)
    sound = voiced_at(f0_hz, envelope, voicing, speech)
    return sound * rms(speech) / rms(sound)


def held(speech: Tensor, longer: Tensor) -> tuple[Tensor, Tensor]:
    """Return the spectral envelope and the voicing, with each vowel so many times longer."""
    envelope = _envelope(speech)
    low, high = envelope[:, :32].mean(dim=1), envelope[:, 96:].mean(dim=1)
    is_vowel = (low > 4 * high) & (low > 0.25 * low.amax(dim=1, keepdim=True))
    lengths = 1 + is_vowel * longer
    frames = torch.arange(low.shape[1], device=speech.device).expand_as(low).contiguous()
    heard = torch.searchsorted(lengths.cumsum(dim=1), frames + 0.5)
    voicing = smooth((low > 1.5 * high).gather(1, heard).float()[:, None], 3)[:, 0]
    return smooth(envelope.take_along_dim(heard[:, None], dim=2), 3), voicing


def voiced_at(f0_hz: Tensor, envelope: Tensor, voicing: Tensor, like: Tensor) -> Tensor:
    f0_hz = to_samples(f0_hz, like)
    cycles = (f0_hz / ANALYSIS_RATE).cumsum(dim=1)
    period = ANALYSIS_RATE / f0_hz
    pulses = torch.sinc((cycles - cycles.round()) * period) * period.sqrt()
    noise, voicing = torch.randn_like(like), to_samples(voicing, like)
    breath = (noise - noise.roll(1, 1)) * uniform(like, 0.02, 0.6)
    return _filtered(voicing * (pulses + breath) + (1 - voicing) * noise, envelope)


def music(like: Tensor) -> Tensor:
    """Return a band of plucked and held notes, with or without drums, at a level of 1."""

    def each(low: float, high: float, *shape: int) -> Tensor:
        return uniform(like, low, high, _INSTRUMENTS, *(shape or (1,)))

    seconds = torch.arange(like.shape[1], device=like.device) / ANALYSIS_RATE
    beats = (seconds * uniform(like, 1, 3) + uniform(like, 0, 4))[:, None]
    places = beats * 2 ** each(-2.5, 2.4).round()
    degrees = each(0, 14, _NOTES).long()
    semitones = like.new_tensor(_SCALE)[degrees % 7] + 12 * (degrees // 7 + each(0, 3.5).floor())
    notes_hz = uniform(like, 45, 90)[..., None] * 2 ** (semitones / 12 + each(-0.008, 0.008))
    cycles = (notes_hz.gather(2, places.long() % _NOTES) / ANALYSIS_RATE).cumsum(dim=2)
    numbers = torch.arange(1, _HARMONICS + 1, device=like.device)
    partials = each(0, 1, _HARMONICS) ** each(0, 3) * numbers ** -each(0.4, 3)
    table = torch.fft.irfft(F.pad(partials, (1, 0)) * 1j, _TABLE)
    at = cycles.frac() * _TABLE
    tones = table.gather(2, at.long() % _TABLE).lerp(
        table.gather(2, (at.long() + 1) % _TABLE), at.frac()
    )
    shape = (-places.frac() * each(0, 2.5).square()).exp() * (
        places.frac() / each(0, 0.3) ** 2
    ).tanh()
    # One plain melody is too like a singer to be called music, so two always play.
    plays = chance(like, 0.7, _INSTRUMENTS, 1) | (numbers[:_INSTRUMENTS, None] <= 2)
    band = (tones / rms(table) * shape * plays * 10 ** each(-0.6, 0)).sum(dim=1)
    band = torch.where(chance(like, 0.3), (band * uniform(like, 1, 12)).tanh(), band)

    ticks = beats * 2 ** uniform(like, -0.5, 2.4, 3, 1).round()
    hits = chance(like, 0.6, 3, _NOTES).gather(2, ticks.long() % _NOTES)
    noises = coloured(torch.randn_like(like).repeat(3, 1), 25).view(3, *like.shape).transpose(0, 1)
    drums = (noises / rms(noises) * hits * (-ticks.frac() * uniform(like, 3, 30, 3, 1)).exp()).sum(
        1
    )
    whole = coloured(band / rms(band) + drums * chance(like, 0.6) * uniform(like, 0, 2), 8)
    whole = in_rooms(whole, 0.7)
    return whole / rms(whole)


def noise(like: Tensor) -> Tensor:
    """Return hiss of any colour, sometimes with hum or with clicks, at a level of 1."""
    seconds = torch.arange(like.shape[1], device=like.device) / ANALYSIS_RATE
    mains = (seconds * uniform(like, 49, 61) * math.tau).sin()
    hum = (mains * uniform(like, 1, 9) + uniform(like, 0, 1)).tanh()
    bursts = to_samples(uniform(like, 0, 1, like.shape[1] // ANALYSIS_HOP) ** 150, like)
    hiss = coloured(torch.randn_like(like) * (1 + 30 * bursts * chance(like, 0.2)), 15)
    sound = hiss / rms(hiss) + hum * chance(like, 0.15) * uniform(like, 0, 4)
    return sound / rms(sound)


def in_rooms(audio: Tensor, share: float) -> Tensor:
    rows = chance(audio, share)[:, 0].nonzero()[:, 0]
    if not len(dry := audio[rows]):
        return audio
    seconds = torch.arange(ANALYSIS_RATE // 2, device=audio.device) / ANALYSIS_RATE
    decay = (-seconds * math.log(1000) / uniform(dry, 0.3, 0.95).square()).exp()
    tail = torch.randn_like(decay) * decay
    tail *= (seconds > uniform(dry, 0.001, 0.02)) / tail.norm(dim=1, keepdim=True)
    tail *= 10 ** uniform(dry, -1, 0.1)
    size = audio.shape[1] + len(seconds)
    wet = torch.fft.irfft(torch.fft.rfft(dry, size) * torch.fft.rfft(tail, size))
    return audio.index_add(0, rows, wet[:, : audio.shape[1]])


def coloured(audio: Tensor, most_db: float, cut_share: float = 0) -> Tensor:
    """Pass each crop through a smooth curve, and that share of them through a narrow band too."""
    spectrum = torch.fft.rfft(audio)
    hz = torch.linspace(0, ANALYSIS_RATE / 2, spectrum.shape[1], device=audio.device)
    height = torch.log1p(hz / 300) / math.log1p(ANALYSIS_RATE / 600)
    orders = torch.arange(1, 9, device=audio.device)
    waves = (orders[:, None] * height * math.pi).cos() / orders[:, None] ** 0.7
    curve_db = uniform(audio, -1, 1, len(orders)) @ waves * uniform(audio, 0, most_db)
    top = 1 + chance(audio, cut_share) * (hz / uniform(audio, 3200, 7500)) ** 24
    bottom = 1 + chance(audio, cut_share) * (uniform(audio, 60, 350) / (hz + 1)) ** 2
    return torch.fft.irfft(spectrum * 10 ** (curve_db / 20) / (top * bottom), audio.shape[1])


def _spectra(audio: Tensor) -> Tensor:
    window = torch.hann_window(_FFT_SIZE, device=audio.device)
    return torch.stft(audio, _FFT_SIZE, ANALYSIS_HOP, window=window, return_complex=True)


def _envelope(audio: Tensor) -> Tensor:
    """Return magnitudes without the harmonics, [crops, bins, frames]."""
    bins = torch.arange(_FFT_SIZE // 2 + 1, device=audio.device)
    near = (1 - (bins - bins[:, None]).abs() / (_ENVELOPE_BINS / 2)).clamp(min=0)
    return (near @ _spectra(audio).abs().square() + 1e-12).sqrt()


def _filtered(source: Tensor, envelope: Tensor) -> Tensor:
    window, spectra = torch.hann_window(_FFT_SIZE, device=source.device), _spectra(source)
    return torch.istft(
        spectra * envelope, _FFT_SIZE, ANALYSIS_HOP, window=window, length=source.shape[1]
    )


def smooth(tracks: Tensor, frames: int) -> Tensor:
    return F.avg_pool1d(tracks, frames, 1, frames // 2, count_include_pad=False)


def to_samples(track: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(track[:, None], like.shape[1], mode="linear")[:, 0]
