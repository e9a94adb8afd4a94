"""Make a song's separated vocals out of speech: a lead, harmonies, doubles, reverb and bleed.

Audio is [crops, samples], or [crops, 2, samples] in stereo, at the analysis rate.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE
from infer.lead.network import RATE, WINDOW_HOPS, band_filters, power_of, spectrum_of
from train.base import scenes
from train.base.scenes import chance, rms, smooth, to_samples, uniform

# In semitones. A third or a sixth is minor or major from note to note.
_INTERVALS = (3.5, 3.5, 3.5, -3.5, -3.5, 7, 7, 7, 7, -7, 5, -5, 8.5, -8.5, 12, -12)
_LEVEL = 0.05
# Until a voice is this far below the lead's usual power, it counts as heard.
_HEARD = 10 ** (-28 / 10)


@dataclass(frozen=True)
class Chorus:
    spectrum: Tensor  # [crops, 2, frames, bins]
    powers: Tensor  # [crops, frames, parts, bands]
    # These are [crops, frames]. A spoken lead's pitch is not known, and given as 0.
    f0_hz: Tensor
    voiced: Tensor
    sounds: Tensor
    # [crops, frames, 2], which is 0 where that backing singer has no note.
    others_hz: Tensor


def draw_chorus(speech: Tensor, other_speech: Tensor, bands: Tensor) -> Chorus:
    """Make a crop of each row of speech. `bands` holds music to draw from."""
    like, words = speech, _words(speech)
    notes = _notes(words[1]) + uniform(like, 39, 74)
    melody, phrases = _performed(notes), _phrases(like, notes.shape[1])
    is_spoken = chance(like, 0.15)
    lead = _levelled(torch.where(is_spoken, speech, _sung(melody, *words, like)) * phrases)

    backing, doubles = torch.zeros(2, len(like), 2, like.shape[1])
    has_harmony, has_doubles = chance(like, 0.6), chance(like, 0.15) & ~is_spoken
    pan, others_hz = uniform(like, -1, 1) * chance(like, 0.5), []
    for second in range(2):
        steps = like.new_tensor(_INTERVALS)[uniform(like, 0, len(_INTERVALS)).long()]
        steps = (steps + (notes * 1.7 + uniform(like, 0, 9)).sin() * 0.4).round()
        # A harmony is a shifted copy of the lead, or sung apart, or on words and notes of its own.
        is_free, own = chance(like, 0.2) | is_spoken, _words(other_speech.roll(second, 0))
        own_notes = _notes(own[1]) + notes.mean(dim=1, keepdim=True) + uniform(like, -6, 9)
        line = _performed(torch.where(is_free, own_notes, notes + steps))
        line = torch.where(chance(like, 0.4) & ~is_free, melody + steps, line)
        sings = has_harmony & chance(like, 0.35 if second else 1)
        envelope = torch.where(is_free[..., None], own[0], words[0])
        voicing = torch.where(sings & is_free, own[1], words[1])
        voice = _sung(
            torch.where(sings, line, _performed(notes)),
            torch.where(sings[..., None], envelope, words[0]),
            voicing,
            like,
        )
        voice = _levelled(voice * phrases).roll(int(torch.randint(-400, 600, ())), 1)
        harmony = voice * _entry(like) * sings * 10 ** (uniform(like, -11, -3) / 20)
        others_hz.append(_on_frames(_hz(line) * (voicing > 0.5)) * _is_heard(harmony))
        backing += _panned(harmony, pan := -pan)
        double = voice * (has_doubles & ~sings) * 10 ** (uniform(like, -10, -3) / 20)
        doubles += _panned(double, pan)

    lead_pan = uniform(like, -1, 1) ** 3 * chance(like, 0.25)
    dry = _panned(lead, lead_pan) + doubles
    wet, seconds = chance(like, 0.7) * 10 ** uniform(like, -1.1, 0.05), uniform(like, 0.5, 3)
    room, their_room = _reverberated(torch.stack([dry, backing]), seconds) * wet[..., None]
    band = bands[torch.randint(len(bands), (len(like), 2))] * (0.5 + uniform(like, -0.5, 0, 2, 1))
    band += bands[torch.randint(len(bands), (len(like), 1))]
    band *= (chance(like, 0.85) * _LEVEL * 10 ** uniform(like, -0.6, 0.25))[..., None]
    half = WINDOW_HOPS * ANALYSIS_RATE // RATE // 2
    parts = F.pad(torch.stack([dry, backing + their_room, room, band], dim=1), (half, half))
    spectra = spectrum_of(parts * 10 ** uniform(like, -0.6, 0.4)[..., None, None], ANALYSIS_RATE)
    spectra *= _separators_mask(spectra[:, :3].sum(dim=1), spectra[:, 3])[:, None, None]

    return Chorus(
        spectrum=spectra.sum(dim=1),
        powers=power_of(spectra).mean(dim=2).transpose(1, 2) @ band_filters(),
        f0_hz=_on_frames(_hz(melody)) * ~is_spoken,
        voiced=(_on_frames(words[1]) > 0.5) & _is_heard(lead),
        sounds=_is_heard(lead),
        others_hz=torch.stack(others_hz, dim=2),
    )


def _on_frames(track: Tensor) -> Tensor:
    return track[:, :: FRAME_RATE // RATE]


def _is_heard(voice: Tensor) -> Tensor:
    hop = ANALYSIS_RATE // RATE
    return F.avg_pool1d(voice.square(), hop, padding=hop // 2) > _HEARD * _LEVEL**2


def _words(speech: Tensor) -> tuple[Tensor, Tensor]:
    """Return held vowels, which a singer keeps more even than a speaker does, and their voicing."""
    envelope, voicing = scenes.held(speech, uniform(speech, 0.7, 3.8).square())
    level = envelope.square().sum(dim=1).sqrt()
    level = (level / level.amax(dim=1, keepdim=True)).clamp(min=0.15)
    return envelope / (level ** uniform(speech, 0, 1))[:, None], voicing


def _notes(voicing: Tensor) -> Tensor:
    """Return semitones that change with most syllables, and sometimes within one."""
    count = voicing.shape[1]
    begins = (voicing > 0.5).float().diff(prepend=voicing[:, :1]) > 0.5
    changes = uniform(voicing, 0, 1, count) < uniform(voicing, 0.003, 0.04) + 0.7 * begins
    steps = (uniform(voicing, -1, 1, count) * uniform(voicing, 1, 2.8, count) ** 2).round()
    walk = (steps * changes).cumsum(dim=1)
    return (walk - walk.mean(dim=1, keepdim=True).round()).clamp(-9, 9)


def _performed(notes: Tensor) -> Tensor:
    """Add a singer's glides, drift, flutter and vibrato."""
    count = notes.shape[1]

    def wander(frames: int, most: float) -> Tensor:
        noise = smooth(smooth(torch.randn_like(notes)[:, None], frames), frames)[:, 0]
        return noise * math.sqrt(frames) * uniform(notes, 0.1, 1) * most

    quick, slow = (smooth(smooth(notes[:, None], n), n)[:, 0] for n in (3, 11))
    glides = quick.lerp(slow, uniform(notes, 0, 1.2).clamp(max=1))
    cycles = torch.arange(count) * uniform(notes, 4.5, 7) / FRAME_RATE + wander(31, 0.3)
    depth = (uniform(notes, 0, 0.9) ** 2 * (1 + wander(41, 1))).clamp(0, 1)
    return glides + wander(21, 0.45) + wander(3, 0.14) + depth * (cycles * math.tau).sin()


def _phrases(like: Tensor, count: int) -> Tensor:
    """Return a gain that swells and rests."""
    frames = torch.arange(count)
    beyond = (frames - uniform(like, 0, count)).abs() - uniform(like, -25, 70)
    gate = (beyond / uniform(like, 1.2, 4.5) ** 2).clamp(0, 1).square()
    swell = smooth(smooth(uniform(like, -1, 1, 1, count), 31), 15)[:, 0] * uniform(like, 0, 5)
    return to_samples(gate * swell.exp(), like)


def _entry(like: Tensor) -> Tensor:
    """Return a gain with which a backing singer may join in or leave."""
    place = torch.linspace(0, 1, like.shape[1]) - uniform(like, 0.1, 0.9)
    return (place * uniform(like, -1, 1).sign() * 60).sigmoid().maximum(chance(like, 0.65))


def _sung(midi: Tensor, envelope: Tensor, voicing: Tensor, like: Tensor) -> Tensor:
    f0_hz, hz = _hz(midi), torch.linspace(0, ANALYSIS_RATE / 2, envelope.shape[1])
    # A soft or a high voice is mostly its fundamental, and every throat and room has its ripples.
    usual_hz = f0_hz.mean(dim=1, keepdim=True)
    tilt = (hz / usual_hz).clamp(1, 5) ** -uniform(like, -0.4, 1.3)
    ripples = smooth(uniform(like, -1, 1, 1, len(hz)), 5)[:, 0] * uniform(like, 0, 3)
    sound = scenes.voiced_at(f0_hz, envelope * (tilt * ripples.exp())[..., None], voicing, like)
    return scenes.coloured(sound, 6)


def _hz(midi: Tensor) -> Tensor:
    return 440 * 2 ** ((midi.clamp(33, 88) - 69) / 12)


def _levelled(audio: Tensor) -> Tensor:
    return audio * _LEVEL / rms(audio)


def _panned(audio: Tensor, pan: Tensor) -> Tensor:
    return audio[:, None] * torch.stack([1 - pan, 1 + pan], dim=1).sqrt()


def _reverberated(dry: Tensor, seconds: Tensor) -> Tensor:
    """Return only the reverb of [sounds, crops, 2, samples], about as loud as they are."""
    like, length = dry[0, :, 0], dry.shape[-1]
    times = torch.arange(2 * ANALYSIS_RATE) / ANALYSIS_RATE
    noise = torch.randn(len(like), 2, len(times))
    noise[:, 1] = noise[:, 1].lerp(noise[:, 0], (uniform(like, -1, 1.4)).clamp(0, 1))
    treble = noise.diff(prepend=noise[..., :1]) / 2
    fading = (-times * math.log(1000) / seconds)[:, None]
    tail = (noise - treble) * fading.exp() + treble * (fading * uniform(like, 1, 3)[:, None]).exp()
    tail *= (times > uniform(like, 0.005, 0.06))[:, None]
    tail /= tail.norm(dim=2, keepdim=True)
    # A delay's echo.
    echo = (uniform(like, 0.08, 0.45) * ANALYSIS_RATE).long()[..., None].expand(-1, 2, 1)
    tail.scatter_add_(2, echo, chance(like, 0.15)[..., None] * uniform(like, 0, 0.7, 2, 1))
    size = length + len(times)
    spectrum = torch.fft.rfft(dry.mean(dim=2, keepdim=True), size) * torch.fft.rfft(tail, size)
    return torch.fft.irfft(spectrum, size)[..., :length]


def _separators_mask(vocals: Tensor, band: Tensor) -> Tensor:
    """Return the vocals' share as a separator might guess it: blurred, and wrong in patches."""
    powers = torch.stack([power_of(each).sum(dim=1) for each in (vocals, band)])
    blurred = F.avg_pool2d(powers, (3, 5), 1, (1, 2)) + 1e-12
    odds, like = (blurred[0] / blurred[1]).log(), powers[0, :, 0]
    for patches, most in (((10, 12), 1.5), ((30, 100), 1.8)):
        noise = torch.randn(len(like), 1, *patches) * uniform(like, 0.2, most)[..., None, None]
        odds = odds + F.interpolate(noise, odds.shape[1:], mode="bilinear")[:, 0]
    return (odds * uniform(like, 0.6, 1)[..., None] + uniform(like, -0.5, 1.5)[..., None]).sigmoid()
