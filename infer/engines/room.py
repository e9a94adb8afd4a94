"""Give a voice the room of its recordings."""

from typing import Any

import torch
from torch import Tensor, nn

from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE

ROOM_FRAMES = 12
_FIRST_REFLECTION_SECONDS, _DECAY_NEPERS = 0.001, 3.0
# The scale sets how fast the taps learn beside the network's weights.
_SCALE, _FIRST_DEVIATION = 0.25, 0.05
# Echoes of the lowest harmonics would blur a pitch that moves.
_DRY_HZ, _WET_HZ = 300, 900


class Room(nn.Module):
    """This learns the recordings' room as an impulse response, which no frame's filter can hold.

    A voice that was stored without taps has zeros, and so stays dry.
    """

    def __init__(self, sample_rate: int, speakers: tuple[int, ...] = ()) -> None:
        super().__init__()
        length = ROOM_FRAMES * sample_rate // FRAME_RATE
        self.taps = nn.Parameter(torch.zeros(*speakers, length))
        envelope = torch.linspace(0, -_DECAY_NEPERS, length).exp()
        envelope[: round(_FIRST_REFLECTION_SECONDS * sample_rate)] = 0
        scale = _SCALE * (ANALYSIS_RATE / sample_rate) ** 0.5
        self.envelope = nn.Buffer(scale * envelope, persistent=False)
        hz = torch.fft.rfftfreq(length, 1 / sample_rate)
        passed = ((hz - _DRY_HZ) / (_WET_HZ - _DRY_HZ)).clamp(0, 1)
        self.passed = nn.Buffer(passed, persistent=False)
        self.register_load_state_dict_pre_hook(zero_what_is_missing)

    @torch.no_grad()
    def open(self) -> None:
        """Give a dry room the faint reflections that training starts from, alike on every rank."""
        if not self.taps.any():
            draws = torch.Generator().manual_seed(0)
            self.taps.copy_(_FIRST_DEVIATION * torch.randn(self.taps.shape, generator=draws))

    def forward(self, audio: Tensor, sample_rate: int, rows: list[int] | None = None) -> Tensor:
        """Add the reflections to [..., samples] at any rate: each speaker's, if there are rows."""
        own = self.taps if rows is None else self.taps[rows]
        taps, samples = ROOM_FRAMES * sample_rate // FRAME_RATE, audio.shape[-1]
        response = torch.fft.irfft(torch.fft.rfft(own * self.envelope) * self.passed, taps)
        size = 1 << (samples + taps).bit_length()
        spectrum = torch.fft.rfft(audio, size) * torch.fft.rfft(response, size)
        return audio + torch.fft.irfft(spectrum, size)[..., :samples]


def zero_what_is_missing(
    module: nn.Module, stored: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    for name, own in module.state_dict().items():
        stored.setdefault(prefix + name, torch.zeros_like(own))
