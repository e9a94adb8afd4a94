"""Audio to features. Training and conversion both come through here."""

from pathlib import Path

import torch

from infer.content import load_encoder
from infer.features import Features
from infer.loudness import loudness_db
from infer.pitch import track_pitch
from infer.rates import Samples


class Analyser:
    def __init__(
        self, encoder_folder: Path, layers: tuple[int, ...], pitch_method: str, device: torch.device
    ) -> None:
        self.encoder = load_encoder(encoder_folder, layers, device)
        self.pitch_method = pitch_method

    def features(self, samples: Samples) -> Features:
        """Of levelled audio on the analysis grid."""
        loudness = loudness_db(samples)
        f0_hz, voicing = track_pitch(samples, loudness, self.pitch_method)
        return Features(
            content=self.encoder.encode(torch.from_numpy(samples)),
            f0_hz=torch.from_numpy(f0_hz),
            voicing=torch.from_numpy(voicing),
            loudness_db=torch.from_numpy(loudness),
        )
