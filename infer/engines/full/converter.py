"""Convert audio into a Full voice, by the steps that RVC takes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy import signal

from infer.audio.chunks import plan_chunks
from infer.audio.loudness import hop_power, levelling_gain
from infer.audio.rates import ANALYSIS_RATE, FRAME_RATE, FRAMES_PER_CONTENT, VOICED, Samples
from infer.audio.waveform import Audio
from infer.effects.dynamics import follow_level
from infer.effects.excitation import restore_notes, unvoice
from infer.effects.tuning import transpose
from infer.engines.full.config import SOVITS
from infer.engines.full.synthesis import FrameInputs, Synthesiser
from infer.engines.full.voice import FullVoice
from infer.engines.warnings import Warn, unheard, usual_hz, warn_of
from infer.features.extract import FeatureExtractor
from infer.features.frames import ClipFeatures
from infer.features.performance import analyse
from infer.options import ConvertOptions
from infer.voice import VoiceHeader
from runtime.files.rows import BLOCK_VALUES, Rows, collect, mirrored, part_of
from runtime.hardware.devices import activate
from runtime.hardware.plan import Plan
from runtime.progress import UNWATCHED, Meter

# A mirror image of this length on both sides keeps the networks' edge effects out of the result.
_PAD_SECONDS = 1
_HIGH_PASS_ORDER, _HIGH_PASS_HZ = 5, 48
# A decoder may add a constant offset, which must not count as level.
_OFFSET_HZ = 15
_ANY_VOICE_HZ = (80.0, 500.0)
_HIGH_PASS_PADDING = 3 * (_HIGH_PASS_ORDER + 1)


class FullConverter:
    """This is the `Engine` for Full voices."""

    load_voice = staticmethod(FullVoice.load)

    def __init__(
        self, voice: FullVoice, extractor: FeatureExtractor, options: ConvertOptions, plan: Plan
    ) -> None:
        self.header, self.config = voice.header, voice.config
        self.extractor, self.options = extractor, options
        self.synthesiser = Synthesiser(voice, options, activate(plan), plan.chunk_seconds)

    @staticmethod
    def notices(header: VoiceHeader, options: ConvertOptions) -> Iterator[str]:
        if options.breathiness:
            yield "“breathiness” has no effect on a Full voice."
        if not header.config["pitched"]:
            if options.pitch not in ("auto", 0) or options.autotune:
                yield "This voice was trained without pitch, so it cannot be transposed or tuned."
        elif options.predict_pitch and options.autotune:
            yield "Autotune has no effect while the voice predicts its own pitch."
        elif header.pitch_range is None and isinstance(options.pitch, str):
            yield (
                "This voice's own pitch is not known, so the clip keeps its pitch. To change it, "
                "give semitones: about 12 from a man's voice to a woman's, and -12 the other way."
            )

    def convert(self, source: Audio, meter: Meter = UNWATCHED, warn: Warn = unheard) -> Audio:
        """Return audio at the voice's rate, exactly as long as the source and about as loud."""
        analysing, synthesising = meter.split([1, 5])
        analysed = high_pass(source.on_grid(ANALYSIS_RATE))
        mirror = Audio(mirrored(analysed, _PAD_SECONDS * ANALYSIS_RATE), ANALYSIS_RATE)
        levelled = mirror.scaled(levelling_gain(analysed)).samples
        padded = analyse(levelled, self.extractor.tracker, self.extractor.encoder, analysing)
        pad = _PAD_SECONDS * FRAME_RATE
        performance = padded.part(pad, padded.features.frames - pad)

        f0_hz = transpose(padded.features, self.options, self.header.pitch_range)[pad:-pad]
        warn_of(performance, replace(performance.features, f0_hz=f0_hz), self.header, warn)
        rate, inputs = self.header.sample_rate, self.inputs(padded.features, source)
        result = Audio(self.render(inputs, source.length_at(rate), synthesising), rate)
        result = result.without_rumble(_OFFSET_HZ) if len(result.samples) else result
        if self.config.pitched and not self.options.predict_pitch:
            low_hz, high_hz = usual_hz(self.header) or _ANY_VOICE_HZ
            unusual = (performance.features.voicing >= VOICED) & (
                (f0_hz < low_hz) | (f0_hz > high_hz)
            )
            result = restore_notes(result, f0_hz.numpy(), unusual.numpy())
        return follow_level(
            unvoice(result, performance.voiceless), analysed, performance, self.options.loudness_mix
        )

    def inputs(self, padded: ClipFeatures, source: Audio) -> FrameInputs:
        """Transpose, and move to the network's frames: so-vits-svc has about 86 a second."""
        hop, rate = self.config.hop, self.header.sample_rate
        frames = padded.frames * rate // (FRAME_RATE * hop)
        at = torch.arange(frames, dtype=torch.float64) * (FRAME_RATE * hop) / rate
        nearest = at.round().long().clamp(max=padded.frames - 1)
        voiced = padded.voicing[nearest] >= VOICED
        f0_hz = transpose(padded, self.options, self.header.pitch_range)[nearest] * voiced
        if self.config.family == SOVITS:
            f0_hz = torch.from_numpy(fill_gaps_early(f0_hz.numpy()))
        elif self.options.fill_pitch_gaps:
            f0_hz = torch.from_numpy(fill_gaps(f0_hz.numpy()))
        volume = torch.zeros(frames)
        if self.config.takes_volume:
            samples = mirrored(source.on_grid(rate), _PAD_SECONDS * rate)
            volume = torch.from_numpy(frame_volume(samples, hop)[:frames])
        return FrameInputs(
            content=padded.content,
            content_rows=at.long() // FRAMES_PER_CONTENT,
            f0_hz=f0_hz,
            voiced=voiced,
            volume=volume,
        )

    def render(self, inputs: FrameInputs, length: int, meter: Meter = UNWATCHED) -> Rows:
        """Synthesise `length` samples, starting where the padding ends."""
        hop = self.config.hop
        start, skipped = divmod(_PAD_SECONDS * self.header.sample_rate, hop)
        stop = start + (skipped + length) // hop + 1
        pieces = self.synthesiser.synthesise(inputs, start, stop, meter)
        return part_of(collect(piece.numpy() for piece in pieces), skipped, skipped + length)


def high_pass(samples: Rows) -> Rows:
    """Filter analysis-rate audio forward and backward, so that nothing is delayed."""
    sections = signal.butter(
        _HIGH_PASS_ORDER, _HIGH_PASS_HZ, "highpass", fs=ANALYSIS_RATE, output="sos"
    )
    # The filter's ringing is gone within the second of context.
    return collect(
        signal.sosfiltfilt(sections, samples[chunk.context], padlen=_HIGH_PASS_PADDING)[
            chunk.kept
        ].astype(np.float32)
        for chunk in plan_chunks(len(samples), BLOCK_VALUES, ANALYSIS_RATE)
    )


def frame_volume(samples: Rows, hop: int) -> Samples:
    """Return the RMS of one hop, centred on the start of each frame."""
    padded = part_of(mirrored(samples, hop // 2), 0, len(samples) // hop * hop)
    return np.sqrt(hop_power(padded, hop))


def fill_gaps(f0_hz: Samples) -> Samples:
    """Bridge the zeros with straight lines, holding the ends."""
    known = np.flatnonzero(f0_hz > 0)
    if len(known) == 0:
        return f0_hz
    return np.interp(np.arange(len(f0_hz)), known, f0_hz[known]).astype(np.float32)


def fill_gaps_early(f0_hz: Samples) -> Samples:
    """Bridge the zeros as so-vits-svc does: each glide arrives one frame before its gap ends."""
    voiced = np.flatnonzero(f0_hz > 0)
    if len(voiced) > 1 and voiced[-1] == len(f0_hz) - 1 and voiced[-2] < len(f0_hz) - 2:
        voiced = voiced[:-1]  # A last frame on its own does not end a gap.
    after_gaps = voiced[1:][np.diff(voiced) > 1]
    known = np.zeros_like(f0_hz)
    known[voiced], known[after_gaps - 1] = f0_hz[voiced], f0_hz[after_gaps]
    return fill_gaps(known)
