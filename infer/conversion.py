"""Convert audio into a voice: analyse the whole source first, then synthesise."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from infer.analysis import Analyser
from infer.audio import Audio
from infer.device import resolve_device
from infer.encoder_choice import encoder_folder
from infer.errors import Notify
from infer.loudness import FLOOR_DB, levelling_gain
from infer.options import ConvertOptions
from infer.rates import ANALYSIS_RATE, Samples
from infer.synthesis import Synthesiser
from infer.transposition import pitch_range, semitones_for
from infer.voice import Voice

# Output fades in over this range of the source's loudness, so silence stays silent.
_GATE_DB = (FLOOR_DB, FLOOR_DB + 15)
_F0_LIMITS_HZ = (20.0, 4000.0)


class Converter:
    def __init__(
        self, voice_path: Path, options: ConvertOptions, models: Path, notify: Notify
    ) -> None:
        voice, device = Voice.load(voice_path), resolve_device(options.device)
        self.header, self.options = voice.header, options
        self.synthesiser = Synthesiser(voice, device)
        self.analyser = Analyser(
            encoder_folder(self.header.encoder, models, notify),
            self.header.encoder.layers,
            options.pitch_method or self.header.pitch_method,
            device,
        )

    def convert(self, source: Audio) -> Audio:
        """At the voice's rate, exactly as long as the source, and about as loud."""
        analysed = source.without_rumble().on_grid(ANALYSIS_RATE)
        gain = levelling_gain(analysed)
        features = self.analyser.features(analysed * np.float32(gain))

        source_range = pitch_range(features.f0_hz, features.voicing)
        semitones = semitones_for(self.options.pitch, source_range, self.header.pitch_range)
        f0_hz = (features.f0_hz * 2 ** (semitones / 12)).clamp(*_F0_LIMITS_HZ)
        voiced = self.synthesiser.synthesise(replace(features, f0_hz=f0_hz), self.options.retrieval)

        rate = self.header.sample_rate
        result = Audio(voiced.numpy(), rate)
        result = result.scaled(levelling_gain(result.on_grid(ANALYSIS_RATE)) / gain)
        length = round(len(source.samples) * rate / source.sample_rate)
        return Audio(_gated(result.samples, features.loudness_db.numpy())[:length], rate)


def _gated(samples: Samples, loudness_db: Samples) -> Samples:
    gate = np.interp(loudness_db, _GATE_DB, (0, 1)).astype(np.float32)[:, None]
    frames = samples.reshape(len(gate), -1)
    ramp = np.linspace(0, 1, frames.shape[1], endpoint=False, dtype=np.float32)
    return (frames * (gate + np.diff(gate, axis=0, append=gate[-1:]) * ramp)).ravel()
