"""Define the lead network, which shares out a song's vocals and follows the lead's pitch.

Its frequency axis is logarithmic, so a note's harmonics have one pattern at every pitch.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.kernels.stft import spectra
from runtime.bundled import ASSETS
from runtime.files import tensor_file
from runtime.files.storage import Format

LEAD_NETWORK = Format("lead", 1, "Install Voicewright again")
NETWORK_FILE = ASSETS / "base" / "lead.safetensors"

RATE, WINDOW_HOPS = 50, 4
LOWEST_HZ, PER_OCTAVE, BANDS, PITCHES = 48.0, 36, 264, 180
# The bins of a spectrum up to 8 kHz, which are the same at every sample rate.
BIN_HZ, BINS = RATE / WINDOW_HOPS, 641
# What a band's sound may belong to. Doubles count as the lead, and the room is the lead's reverb.
LEAD, BACKING, ROOM, BLEED = PARTS = range(4)
# No output depends on frames that are further away.
REACH = 64

_HARMONICS = (0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10)
_BAND_WIDTH, _PITCH_WIDTH, _FRAME_WIDTH, _GATHERED, _SCATTERED = 16, 16, 64, 4, 4
_TRACKS, _FLOOR = 2, 1e-9


class Heard(NamedTuple):
    """All of these begin with [batch, frames]."""

    shares: Tensor  # Log odds, [parts, bands].
    pitch: Tensor  # Log odds, [pitches].
    chosen: Tensor  # The weights of the pitches that the shares are for.
    others: Tensor  # The log odds of a backing singer on each of the pitches.
    # The log odds that the lead is heard, and that it is on a pitch.
    sounds: Tensor
    voiced: Tensor


def band_hz() -> Tensor:
    return LOWEST_HZ * 2 ** (torch.arange(BANDS) / PER_OCTAVE)


@functools.cache
def band_filters() -> Tensor:
    """Return [bins, bands], triangles that are at least one bin wide."""
    widths = (band_hz() * math.log(2) / PER_OCTAVE).clamp(min=BIN_HZ)
    distances = (torch.arange(BINS)[:, None] * BIN_HZ - band_hz()).abs()
    weights = (1 - distances / widths).clamp(min=0)
    return weights / weights.sum(dim=0)


def spectrum_of(audio: Tensor, sample_rate: int) -> Tensor:
    """Return [..., frames, bins], whose values do not depend on the rate."""
    hop = sample_rate // RATE
    return spectra(audio, torch.hann_window(WINDOW_HOPS * hop) / hop, hop)


def power_of(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()


def _plane(inputs: int, outputs: int, dilation: int = 1, bands: int = 3) -> nn.Module:
    padding = (dilation, bands // 2)
    convolution = nn.Conv2d(inputs, outputs, (3, bands), 1, padding, (dilation, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Contest(nn.Module):
    """This block lets each pitch compare itself with the strongest ones of the frames around."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.near = _plane(_PITCH_WIDTH, _PITCH_WIDTH, dilation)
        self.over_time = nn.Conv1d(
            _PITCH_WIDTH + _FRAME_WIDTH, _FRAME_WIDTH, 3, padding=dilation, dilation=dilation
        )
        self.back = nn.Conv1d(_FRAME_WIDTH, _PITCH_WIDTH, 1)

    def forward(self, pitches: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        strongest = F.max_pool2d(pitches, (1, PITCHES))[..., 0]
        frames = frames + self.over_time(torch.cat([strongest / 4, frames], dim=1)).relu()
        return pitches + self.near(pitches + self.back(frames)[..., None]), frames


class LeadNetwork(nn.Module):
    """It gathers each pitch's harmonics, picks the singers, and scatters them back to the bands."""

    def __init__(self) -> None:
        super().__init__()
        self.first = _plane(5, _BAND_WIDTH, bands=5)
        self.second = _plane(_BAND_WIDTH, _BAND_WIDTH, 3)
        self.to_gather = nn.Conv2d(_BAND_WIDTH, _GATHERED, 1)
        self.gathered = nn.Sequential(
            nn.Conv2d(_GATHERED * len(_HARMONICS), _PITCH_WIDTH, 1, bias=False),
            nn.BatchNorm2d(_PITCH_WIDTH),
            nn.ReLU(inplace=True),
        )
        self.outline = nn.Conv1d(_BAND_WIDTH * 6, _FRAME_WIDTH, 1)
        self.contests = nn.ModuleList(Contest(dilation) for dilation in (1, 4, 12, 2))
        self.whole = nn.Sequential(
            nn.Conv1d(_FRAME_WIDTH, _FRAME_WIDTH, 5, padding=16, dilation=8),
            nn.ReLU(),
            nn.Conv1d(_FRAME_WIDTH, _TRACKS + _BAND_WIDTH, 3, padding=1),
        )
        self.to_scatter = nn.Conv2d(_PITCH_WIDTH, _SCATTERED, 1)
        self.scattered = nn.Conv2d(2 * _SCATTERED, _BAND_WIDTH, 1)
        self.last = nn.Sequential(
            _plane(_BAND_WIDTH, _BAND_WIDTH, 2), nn.Conv2d(_BAND_WIDTH, len(PARTS), 1)
        )
        self.combs = nn.Buffer(_combs(), persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, spectrum: Tensor, choose: Callable[[Tensor, Tensor], Tensor]) -> Heard:
        """Take levelled stereo vocals, [batch, 2, frames, bins].

        From the log odds of the pitches and the chance of any, `choose` weights the lead's pitches.
        """
        bands = self.first(_features(spectrum))
        bands = bands + self.second(bands)
        padded = F.pad(self.to_gather(bands).permute(0, 2, 3, 1), (0, 0, PER_OCTAVE, PER_OCTAVE))
        starts = (round(PER_OCTAVE * math.log2(2 * number)) for number in _HARMONICS)
        stacked = torch.cat([padded[:, :, start : start + PITCHES] for start in starts], dim=3)
        pitches = self.gathered(stacked.permute(0, 3, 1, 2))
        frames = self.outline(F.avg_pool2d(bands, (1, BANDS // 6)).transpose(2, 3).flatten(1, 2))
        for contest in self.contests:
            pitches, frames = contest(pitches, frames)
        whole, odds = self.whole(frames), self.to_scatter(pitches).contiguous()
        tracks, others = whole[:, :_TRACKS].unbind(1), odds[:, 2:] - 4
        voiced = tracks[1].detach().sigmoid()
        lead = choose(odds[:, 0].detach(), voiced) * voiced[..., None]
        singers = torch.cat([lead[:, None], odds[:, 1:2].softmax(dim=3), others.sigmoid() / 2], 1)
        combed = (singers @ self.combs).unflatten(3, (2, BANDS)).permute(0, 2, 4, 1, 3).flatten(3)
        bands = bands + self.scattered(4 * combed.permute(0, 3, 1, 2)) + whole[:, _TRACKS:, :, None]
        return Heard(self.last(bands).transpose(1, 2), odds[:, 0], lead, others[:, 0], *tracks)


def _features(spectrum: Tensor) -> Tensor:
    left, right = spectrum[..., :BINS].unbind(1)
    middle, side = (power_of(each) @ band_filters() / 4 for each in (left + right, left - right))
    power = middle + side + _FLOOR
    relative = power / power.amax(dim=2, keepdim=True)
    height = torch.linspace(-1, 1, BANDS).expand_as(power)
    levels = [power.log() / 4 + 3, (relative + 1e-6).log() / 4 + 2, 4 * relative.sqrt()]
    return torch.stack([*levels, 3 * (side / power).sqrt(), height], dim=3).permute(0, 3, 1, 2)


def _combs() -> Tensor:
    """Return [pitches, 2 * bands]: how near a band is to any harmonic, and to a low one."""
    f0_hz, hz = band_hz()[:PITCHES, None], band_hz()
    numbers = (hz / f0_hz).round().clamp(min=1)
    near = (-((hz - numbers * f0_hz) / (1.3 * BIN_HZ + 0.012 * hz)).square()).exp()
    return torch.cat([near, near / numbers], dim=1)


@functools.cache
def load_network() -> LeadNetwork:
    if not NETWORK_FILE.is_file():
        raise LEAD_NETWORK.damaged(NETWORK_FILE, ": it is missing")
    with torch.random.fork_rng([]):  # Its first weights must not use up a caller's draws.
        network = LeadNetwork()
    network.load_state_dict(tensor_file.read(NETWORK_FILE, LEAD_NETWORK)[1])
    return network.eval()
