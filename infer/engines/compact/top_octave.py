"""Give a voice that was recorded at 16 kHz the octave above its recordings."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE
from infer.engines.vocoder import level_at, points_at, points_hz, pulse_gate

WIDE_RATE = 2 * ANALYSIS_RATE
# The known bands end where the recordings' own low-pass filter begins.
KNOWN_EDGES_HZ = (300, 2000, 4000, 5200, 6200, 7200)
TOP_EDGES_HZ = (7200, 8000, 9000, 10_000, 11_500, 13_000, 14_500, 16_001)
MATRIX_SHAPE = (len(KNOWN_EDGES_HZ) - 1, len(TOP_EDGES_HZ) - 1)
_SILENT = -20.0


def band_means(hz: Tensor, edges: tuple[int, ...]) -> Tensor:
    """Return the [frequencies, bands] matrix that averages over each band."""
    inside = F.one_hot(torch.bucketize(hz, torch.tensor(edges), right=True), len(edges) + 1)[
        :, 1:-1
    ]
    return inside / inside.sum(dim=0).clamp(min=1)


def slopes(levels: Tensor) -> Tensor:
    """Return the known bands' log magnitudes relative to the last, whose place a constant takes."""
    return F.pad(levels[..., :-1] - levels[..., -1:], (0, 1), value=1)


class TopOctave(nn.Module):
    """Up there a voice is mostly air, and its level follows from the bands below.

    A small matrix, which the base has fitted to full-band speech, tells how.
    """

    def __init__(self, matrix: Tensor, points: int) -> None:
        super().__init__()
        self.points = points_at(WIDE_RATE, points, ANALYSIS_RATE)
        hz, edges = points_hz(self.points, WIDE_RATE), torch.tensor(TOP_EDGES_HZ)
        self.known_points = int((hz < KNOWN_EDGES_HZ[-1]).sum())
        distances = (hz[self.known_points :] - (edges[1:, None] + edges[:-1, None]) / 2) / 600
        self.matrix = nn.Buffer(matrix.float())
        self.to_known = nn.Buffer(band_means(hz[:points], KNOWN_EDGES_HZ))
        self.to_points = nn.Buffer((-distances.square()).softmax(dim=0))

    def forward(self, filters: Tensor, voicing: Tensor) -> Tensor:
        """Map [..., 2, points] filters for 16 kHz to those for twice that rate."""
        filters = filters + level_at(WIDE_RATE, ANALYSIS_RATE)
        pulses, noise = (2 * filters).exp().unbind(dim=-2)
        power = pulses * pulse_gate(voicing)[..., None].square() + noise
        levels = (power @ self.to_known + 1e-20).log() / 2
        # Air that rose above the last known band would be heard as a hiss apart from the voice.
        air = ((slopes(levels) @ self.matrix).clamp(max=0) + levels[..., -1:]) @ self.to_points
        top = torch.stack([torch.full_like(air, _SILENT), air], dim=-2)
        return torch.cat([filters[..., : self.known_points], top], dim=-1)
