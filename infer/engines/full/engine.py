"""Convert into a Full voice: a whole clip by the steps that RVC takes, or block by block."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import scipy
import torch
from torch import Tensor

from infer.audio import grid
from infer.audio.grid import ANALYSIS_RATE, FRAME_RATE, FRAMES_PER_CONTENT, VOICED, Chunk, Samples
from infer.audio.loudness import ACTIVE_DB, hop_power, levelling_gain
from infer.audio.waveform import Audio
from infer.effects.excitation import restore_notes
from infer.effects.timbre import without_noise
from infer.effects.tuning import transposed
from infer.engines.base import LoadedVoice, usual_hz
from infer.engines.full.config import SOVITS
from infer.engines.full.retrieval import CentredRetrieval, StreamMatcher
from infer.engines.full.synthesis import Reflections, Synthesiser
from infer.engines.full.voice import FullVoice
from infer.features.analysis import analyse
from infer.features.frames import Features
from infer.live.analysis import PAST_FRAMES, last, slide
from infer.live.stream import Blocks, VoiceStream
from infer.options import ConvertOptions
from runtime.files.lazy_array import BLOCK_VALUES, LazyArray, concatenate, mirrored, part_of
from runtime.messages import UNREPORTED, Reporter

# A mirror image of this length on both sides keeps the networks' edge effects out of the result.
_PAD_SECONDS = 1
_HIGH_PASS_ORDER, _HIGH_PASS_HZ = 5, 48
# A decoder may add a constant offset, which must not count as level.
_OFFSET_HZ = 15
_ANY_VOICE_HZ = (80.0, 500.0)
_HIGH_PASS_PADDING = 3 * (_HIGH_PASS_ORDER + 1)

# The content frames that the encoder and the prior hear after a frame, before it is fixed.
_PROVISIONAL = 10


class LoadedFull(LoadedVoice):
    voice: FullVoice
    voice_class, streams_on_card = FullVoice, True

    def convert(
        self,
        audio: Audio,
        options: ConvertOptions,
        reporter: Reporter = UNREPORTED,
        bends: Samples | None = None,
    ) -> Audio:
        extractor, (analysing, synthesising) = self.extractor(options), reporter.split([1, 5])
        audio, rate = without_noise(audio, options.denoise_db), self.header.sample_rate
        source = high_pass(audio.on_grid(ANALYSIS_RATE))
        mirror = Audio(mirrored(source, _PAD_SECONDS * ANALYSIS_RATE), ANALYSIS_RATE)
        levelled = mirror.scaled(levelling_gain(source)).samples
        padded = analyse(levelled, extractor.tracker, extractor.encoder, analysing)
        own = self.header.pitch_of(options.speaker)
        bends = None if bends is None else np.pad(bends, _PAD_SECONDS * FRAME_RATE)
        moved = transposed(padded.features, options, own, bends)
        inner = _PAD_SECONDS * FRAME_RATE, moved.frames - _PAD_SECONDS * FRAME_RATE
        analysis, notes = padded.part(*inner), moved.part(*inner)
        self.warn_of(analysis, notes, own, reporter)

        synthesiser = Synthesiser(self.voice, options, self.device, self.plan.chunk_seconds)
        inputs, config = synthesiser.inputs(moved), self.voice.config
        if config.takes_volume and config.family == SOVITS:  # It hears the level as recorded.
            volume = frame_volume(mirrored(audio.on_grid(rate), _PAD_SECONDS * rate), config.hop)
            inputs = replace(inputs, volume=torch.from_numpy(volume[: len(inputs.f0_hz)]))
        kept = slice(_PAD_SECONDS * rate, _PAD_SECONDS * rate + audio.length_at(rate))
        rendered = Audio(synthesiser.synthesise(inputs, kept, synthesising), rate)
        rendered = rendered.without_rumble(_OFFSET_HZ) if len(rendered.samples) else rendered
        if config.pitched and not options.predict_pitch:
            (low_hz, high_hz), f0_hz = usual_hz(own) or _ANY_VOICE_HZ, notes.f0_hz.numpy()
            unusual = (notes.voicing.numpy() >= VOICED) & ((f0_hz < low_hz) | (f0_hz > high_hz))
            # An octave above its range, a shaped source's few harmonics miss the formants.
            top_hz = 2 * high_hz if config.filter_points else math.inf
            rendered = restore_notes(rendered, f0_hz, unusual, top_hz)
        return self.finish(rendered, source, analysis, options, options.loudness_mix)

    def stream(self, options: ConvertOptions, blocks: Blocks) -> VoiceStream:
        self.check(options)
        return FullStream(self, options, blocks)

    def notices(self, options: ConvertOptions) -> Iterator[str]:
        if options.breathiness:
            yield "“breathiness” has no effect on a Full voice."
        if not self.header.config["pitched"]:
            if options.pitch not in ("auto", 0) or options.autotune:
                yield "This voice was trained without pitch, so it cannot be transposed or tuned."
        elif options.predict_pitch and options.autotune:
            yield "Autotune has no effect while the voice predicts its own pitch."
        elif self.header.pitch_range is None and isinstance(options.pitch, str):
            yield (
                "This voice's own pitch is not known, so the clip keeps its pitch. To change it, "
                "give semitones: about 12 from a man's voice to a woman's, and -12 the other way."
            )


class FullStream(VoiceStream):
    """Each frame's latent and pitch are fixed once, and the decoder gets all the context that it
    can reach. So the blocks join as the chunks of a file do, with no cross-fade.
    """

    uses_all_threads = True

    def __init__(self, loaded: LoadedFull, options: ConvertOptions, blocks: Blocks) -> None:
        super().__init__(loaded.header, blocks, _PROVISIONAL)
        self.synthesiser = Synthesiser(loaded.voice, options, loaded.device)
        self.content = loaded.content_stream(_PROVISIONAL)
        config, hop = loaded.voice.config, loaded.header.sample_rate / FRAME_RATE
        self.settled = torch.zeros(PAST_FRAMES // FRAMES_PER_CONTENT, config.content_width)
        retrieval = self.synthesiser.retrieval
        self.matcher = StreamMatcher(retrieval) if isinstance(retrieval, CentredRetrieval) else None
        self.reflections = Reflections(self.synthesiser)
        self.pace = self.synthesiser.pace
        self.reach = self.synthesiser.network.decoder.context_frames
        waiting = FRAMES_PER_CONTENT * math.ceil((self.reach + 1) / self.pace / FRAMES_PER_CONTENT)
        self.ahead_frames += waiting
        self.sound = np.zeros(round(waiting * hop), "f")
        self.block_samples = round(self.frames * hop)
        # The number of our frames and of the network's that are fixed, and the latest of those.
        self.heard, self.fixed = 0, 0
        self.latent = torch.zeros(self.reach, config.latent_channels)
        self.f0_hz, self.phase = torch.zeros(self.reach), self.synthesiser.first_phase

    def render(self, samples: Tensor, tracks: Features, options: ConvertOptions) -> Samples:
        self.synthesiser.options, count = options, _PROVISIONAL + self.block
        fresh = self.content.push(samples)
        fresh = last(torch.cat([fresh[:1].expand(count, -1), fresh]), count)
        if self.matcher:
            active = tracks.loudness_db[PAST_FRAMES::FRAMES_PER_CONTENT][: self.block] > ACTIVE_DB
            fresh = self.matcher.push(fresh, active, options.retrieval)
        self._fix(replace(tracks, content=torch.cat([self.settled, fresh])))
        self.settled = slide(self.settled, fresh[: self.block])
        if len(self.latent) > 2 * self.reach:
            self.sound = np.concatenate([self.sound, self.reflections(self._decode())])
        done, self.sound = np.split(self.sound, [self.block_samples])
        return done

    def _fix(self, features: Features) -> None:
        """Draw the latent of the network's frames that lie in the block that has just settled."""
        origin, self.heard = self.heard - PAST_FRAMES, self.heard + self.frames
        first, stop = (math.ceil(n * self.pace) for n in (origin, origin + features.frames - 1))
        at = (torch.arange(first, stop, dtype=torch.float64) / self.pace - origin).clamp(min=0)
        inputs = self.synthesiser.inputs(features, at)
        latent, f0_hz = self.synthesiser.latent(inputs, slice(0, len(at)), first + 2 * PAST_FRAMES)
        start, self.fixed = self.fixed, math.ceil(self.heard * self.pace)
        new = slice(start - first, self.fixed - first)
        self.latent = torch.cat([self.latent, latent[new]])
        self.f0_hz = torch.cat([self.f0_hz, f0_hz[new]])

    def _decode(self) -> Samples:
        count, stop = len(self.latent) - 2 * self.reach, self.fixed + self.reach
        tile = Chunk(stop - len(self.latent), self.fixed - count, self.fixed, stop)
        phase = self.synthesiser.phase(self.f0_hz, self.phase)
        sound = self.synthesiser.decode(self.latent, self.f0_hz, phase, tile)
        self.latent = self.latent[count:]
        self.f0_hz = self.f0_hz[count:]
        self.phase = phase[count].double()
        return sound


def high_pass(samples: LazyArray) -> LazyArray:
    """Filter analysis-rate audio forward and backward, so that nothing is delayed."""
    sections = scipy.signal.butter(
        _HIGH_PASS_ORDER, _HIGH_PASS_HZ, "highpass", fs=ANALYSIS_RATE, output="sos"
    )
    # The filter's ringing is gone within the second of context.
    chunks = grid.plan_chunks(len(samples), BLOCK_VALUES, ANALYSIS_RATE)
    passed = partial(scipy.signal.sosfiltfilt, sections, padlen=_HIGH_PASS_PADDING)
    return concatenate(passed(samples[c.context])[c.kept].astype(np.float32) for c in chunks)


def frame_volume(samples: LazyArray, hop: int) -> Samples:
    """Return the RMS of one hop, centred on the start of each frame."""
    padded = part_of(mirrored(samples, hop // 2), 0, len(samples) // hop * hop)
    return np.sqrt(hop_power(padded, hop))
