"""Convert audio into a Compact voice: analyse the whole source first, then synthesise."""

from collections.abc import Iterator
from dataclasses import replace

from infer.audio.loudness import levelling_gain
from infer.audio.rates import ANALYSIS_RATE
from infer.audio.waveform import Audio
from infer.effects.dynamics import follow_level
from infer.effects.excitation import unvoice
from infer.effects.tuning import transpose
from infer.engines.compact.synthesis import Synthesiser
from infer.engines.compact.voice import CompactVoice
from infer.engines.warnings import Warn, unheard, warn_of
from infer.features.extract import FeatureExtractor
from infer.features.performance import analyse
from infer.options import ConvertOptions
from infer.voice import VoiceHeader
from runtime.files.rows import pad_or_trim
from runtime.hardware.devices import activate
from runtime.hardware.plan import Plan
from runtime.progress import UNWATCHED, Meter

_IGNORED_OPTIONS = ("protect", "loudness_mix", "fill_pitch_gaps")


class CompactConverter:
    """This is the `Engine` for Compact voices."""

    load_voice = staticmethod(CompactVoice.load)

    def __init__(
        self, voice: CompactVoice, extractor: FeatureExtractor, options: ConvertOptions, plan: Plan
    ) -> None:
        self.header, self.extractor, self.options = voice.header, extractor, options
        self.synthesiser = Synthesiser(voice, activate(plan), plan.chunk_seconds, options.seed)

    @staticmethod
    def notices(header: VoiceHeader, options: ConvertOptions) -> Iterator[str]:
        for name in _IGNORED_OPTIONS:
            if getattr(options, name) != getattr(ConvertOptions, name):
                yield f"“{name.replace('_', ' ')}” has no effect on a Compact voice."

    def convert(self, source: Audio, meter: Meter = UNWATCHED, warn: Warn = unheard) -> Audio:
        """Return audio at the voice's rate, exactly as long as the source and about as loud."""
        analysing, synthesising = meter.split([6, 1])
        analysed = Audio(source.without_rumble().on_grid(ANALYSIS_RATE), ANALYSIS_RATE)
        levelled = analysed.scaled(levelling_gain(analysed.samples)).samples
        performance = analyse(levelled, self.extractor.tracker, self.extractor.encoder, analysing)

        f0_hz = transpose(performance.features, self.options, self.header.pitch_range)
        moved, rate = replace(performance.features, f0_hz=f0_hz), self.header.sample_rate
        warn_of(performance, moved, self.header, warn)
        rendered = self.synthesiser.synthesise(
            moved, self.options.retrieval, synthesising, self.options.breathiness
        )
        result = Audio(pad_or_trim(rendered, source.length_at(rate)), rate)
        return follow_level(unvoice(result, performance.voiceless), analysed.samples, performance)
