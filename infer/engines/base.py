"""Define a loaded voice, and the steps of a conversion that every engine shares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from infer.audio.grid import FRAME_RATE, VOICED, Samples
from infer.audio.waveform import Audio
from infer.effects.dynamics import follow_level
from infer.effects.excitation import unvoice
from infer.effects.timbre import shift_formants
from infer.effects.tuning import pitch_range, sings_above
from infer.features.analysis import FeatureExtractor, SourceAnalysis, load_extractor
from infer.features.content import check_fingerprint
from infer.features.frames import Features
from infer.features.hubert import read_projection
from infer.features.pitch import ADD_PYWORLD, is_installed
from infer.features.student import load_student
from infer.live.content import ContentStream, load_stream_encoder
from infer.live.stream import Blocks, VoiceStream
from infer.options import PITCH_METHODS, ConvertOptions
from infer.pretrained.store import WeightStore
from infer.voice import STUDENT, PitchRange, Voice, VoiceHeader
from runtime.files.lazy_array import LazyArray, peak_of
from runtime.hardware.devices import activate, analysis_device
from runtime.hardware.plan import WRONG_RESULTS, Fault, Plan
from runtime.messages import UNREPORTED, Message, Reporter, VoicewrightError

HOLDS_MUSIC = Message("seems to hold music, which will be lost or sung as babble")
# A fifth beyond the voice's usual range, for a good part of the clip or for a long note.
# Singing may lie another octave above a range of speech.
_FAR, _FAR_SHARE, _FAR_FRAMES = 1.5, 0.2, 10 * FRAME_RATE
# An imported voice knows only its median pitch.
_ASSUMED_SPREAD = 1.5
_BELOW, _ABOVE = Message("below"), Message("above")


def usual_hz(own: PitchRange | None) -> tuple[float, float] | None:
    if not own:
        return None
    spread = _ASSUMED_SPREAD if own.low_hz == own.high_hz else 1
    return own.low_hz / spread, own.high_hz * spread


class LoadedVoice(ABC):
    """This is a voice on a device. Each engine subclasses it. Encoders load when first needed."""

    voice_class: ClassVar[type[Voice]]
    # Merely choosing a card takes some of its memory, so a stream does so only if it gains.
    streams_on_card: ClassVar[bool]

    def __init__(self, voice: Any, store: WeightStore, plan: Plan) -> None:
        self.voice, self.store, self.plan = voice, store, plan
        self.header: VoiceHeader = voice.header
        self.device = activate(plan)

    @abstractmethod
    def convert(
        self,
        audio: Audio,
        options: ConvertOptions,
        reporter: Reporter = UNREPORTED,
        bends: Samples | None = None,
    ) -> Audio:
        """Return mono audio at the voice's rate, as long as the source and about as loud.

        `bends` moves each frame's pitch by so many semitones.
        """

    @abstractmethod
    def stream(self, options: ConvertOptions, blocks: Blocks) -> VoiceStream:
        """Start converting block by block."""

    @abstractmethod
    def notices(self, options: ConvertOptions) -> Iterator[str]:
        """Yield a sentence for each option that has no effect on this voice."""

    def check(self, options: ConvertOptions) -> None:
        """Refuse options that the voice cannot follow, before anything is downloaded."""
        self.header.speaker_row(options.speaker)
        if options.predict_pitch and not self.header.config.get("predicts_pitch"):
            raise VoicewrightError(
                "This voice has no pitch predictor; only some so-vits-svc voices do. "
                "Convert without predicting the pitch."
            )
        for sentence in self.notices(options):
            self.store.monitor.notify(sentence)

    def extractor(self, options: ConvertOptions) -> FeatureExtractor:
        """Return the encoder and the pitch tracker for a clip. They stay loaded for the next."""
        self.check(options)
        header, method = self.header, options.pitch_method or self._own_pitch_method()
        extractor = load_extractor(
            header.engine, header.encoder, method, self.store, analysis_device(self.plan)
        )
        if extractor.encoder.width != (needed := header.config["content_width"]):
            raise VoicewrightError(
                f"The encoder {header.encoder.name} gives features {extractor.encoder.width} wide, "
                f"but this voice needs {needed}. Import it again with its own encoder."
            )
        return extractor

    def content_stream(self, provisional: int, layers: tuple[int, ...] = ()) -> ContentStream:
        """Start encoding block by block: the voice's own layers, or else those."""
        if (own := self.header.encoder) == STUDENT:
            student = load_student(own, threads=1)
            return ContentStream(student.network, provisional, student.projection)
        folder, cache = self.store.encoder_folder(own.name), self.store.quantised
        encoder, fingerprint = load_stream_encoder(folder, layers or own.layers, cache)
        check_fingerprint(own, fingerprint, folder)
        return ContentStream(
            encoder, provisional, read_projection(folder) if own.projected else None
        )

    def warn_of(
        self, analysis: SourceAnalysis, moved: Features, own: PitchRange | None, reporter: Reporter
    ) -> None:
        """Say what about a clip, and its transposed features, will not convert well."""
        if analysis.has_music:
            reporter.warn(HOLDS_MUSIC, Message("If it is a song, make a cover of it instead"))
        if not (usual := usual_hz(own)) or not self.header.config.get("pitched", True):
            return
        low_hz, high_hz = usual
        sung_hz = moved.f0_hz[moved.voicing >= VOICED]
        top_hz = high_hz * _FAR * (2 if sings_above(pitch_range(moved), own) else 1)
        for side, far in ((_BELOW, sung_hz < low_hz / _FAR), (_ABOVE, sung_hz > top_hz)):
            if far.sum() > min(_FAR_SHARE * len(sung_hz), _FAR_FRAMES):
                problem = Message(
                    "lies far {side} the voice's usual {low} to {high} Hz for {share} of its "
                    "notes, which will sound less like the person",
                    side=side,
                    low=round(low_hz),
                    high=round(high_hz),
                    share=f"{far.float().mean():.0%}",
                )
                reporter.warn(
                    problem,
                    Message("Choose another pitch setting, or train the voice on such notes"),
                )

    def finish(
        self,
        rendered: Audio,
        source: LazyArray,
        analysis: SourceAnalysis,
        options: ConvertOptions,
        own_dynamics: float = 0,
    ) -> Audio:
        """Give the network's sound the source's whispers and levels, and shift its formants."""
        result = follow_level(unvoice(rendered, analysis.voiceless), source, analysis, own_dynamics)
        if not math.isfinite(peak_of(result.samples)):
            raise Fault(WRONG_RESULTS, "the audio is not finite")
        return shift_formants(result, options.formant_shift) if len(result.samples) else result

    def _own_pitch_method(self) -> str:
        if (own := self.header.pitch_method) and not is_installed(own):
            self.store.monitor.notify(
                f"This voice's pitch method, {own}, needs pyworld, so {PITCH_METHODS[0]} is used. "
                f"To use its own, {ADD_PYWORLD}."
            )
            return PITCH_METHODS[0]
        return own or PITCH_METHODS[0]
