"""Convert audio into a Compact voice: analyse the whole source first, then synthesise."""

from dataclasses import replace

import numpy as np

from hardware.plan import Plan
from infer.analysis import Analyser
from infer.audio import Audio
from infer.compact.synthesis import Synthesiser
from infer.compact.voice import CompactVoice
from infer.device import activate
from infer.gate import gated
from infer.loudness import levelling_gain
from infer.options import ConvertOptions
from infer.rates import ANALYSIS_RATE
from infer.transposition import transposed


class CompactConverter:
    def __init__(
        self, voice: CompactVoice, analyser: Analyser, options: ConvertOptions, plan: Plan
    ) -> None:
        self.header, self.analyser, self.options = voice.header, analyser, options
        self.synthesiser = Synthesiser(voice, activate(plan), plan.chunk_seconds, options.seed)

    def convert(self, source: Audio) -> Audio:
        """At the voice's rate, exactly as long as the source, and about as loud."""
        analysed = source.without_rumble().on_grid(ANALYSIS_RATE)
        gain = levelling_gain(analysed)
        features = self.analyser.features(analysed * np.float32(gain))

        f0_hz = transposed(features, self.options.pitch, self.header.pitch_range)
        voiced = self.synthesiser.synthesise(replace(features, f0_hz=f0_hz), self.options.retrieval)

        rate = self.header.sample_rate
        result = Audio(voiced.numpy(), rate)
        result = result.scaled(levelling_gain(result.on_grid(ANALYSIS_RATE)) / gain)
        length = round(len(source.samples) * rate / source.sample_rate)
        return Audio(gated(result.samples[:length], rate, features.loudness_db.numpy()), rate)
