"""Turn features of any length into audio in a Compact voice, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.loudness import ACTIVE_DB
from infer.audio.rates import CONTENT_RATE, FRAME_RATE, FRAMES_PER_CONTENT, Samples, plan_chunks
from infer.engines.compact import enhance
from infer.engines.compact.network import ROOM_FRAMES
from infer.engines.compact.retrieval import match_clip, trust_in
from infer.engines.compact.vocoder import WINDOW_HOPS, Vocoder, frame_phase
from infer.engines.compact.voice import CompactVoice
from infer.features.frames import BatchFeatures, ClipFeatures
from runtime.files.lazy_array import LazyArray, Spool, concatenate
from runtime.progress import UNREPORTED, Reporter

# torch draws normal numbers in sixteens, so blocks of this size continue one another exactly.
_NOISE_BLOCK = 1 << 16
# Retrieval and the network give the same result at any chunk length, and run best on long chunks.
_FILTER_SECONDS = 20
# The content frames to each side that retrieval and the corrections to the filters look at.
_ENHANCEMENT_REACH = 9


class Synthesiser:
    def __init__(
        self, voice: CompactVoice, device: torch.device, chunk_seconds: float = 20, seed: int = 0
    ) -> None:
        self.voice, self.device, self.chunk_seconds = voice, device, chunk_seconds
        self.seed = seed % 2**63
        self.network = voice.network.to(device)
        self.retrieval, self.enhancement = voice.retrieval, voice.network.config.finish
        self.top_octave = voice.top_octave
        points = self.top_octave.points if self.top_octave else len(voice.mean_spectrum)
        self.vocoder = Vocoder(points, voice.header.sample_rate).to(device)

    @torch.no_grad()
    def synthesise(
        self,
        source: ClipFeatures,
        retrieval: float,
        reporter: Reporter = UNREPORTED,
        breathiness: float = 0,
    ) -> LazyArray:
        """Return one hop of audio for each frame."""
        filtering, drafting, rendering = reporter.split([3, 1, 1])
        matched = match_clip(source, self.network, self.retrieval, retrieval)
        reach, spool = (
            self.network.context_frames // FRAMES_PER_CONTENT + _ENHANCEMENT_REACH,
            Spool(),
        )
        chunks = plan_chunks(len(matched.content), _FILTER_SECONDS * CONTENT_RATE, reach)
        for chunk in filtering.over(chunks):
            frames = chunk.times(FRAMES_PER_CONTENT)
            piece = matched.cut(frames.context_start, frames.context_stop)
            blended = self.retrieval.blend(piece, retrieval, self.enhancement)
            spool.append(self.filters_for(blended, piece, breathiness)[frames.kept].numpy())
        filters = spool.array()

        draft = concatenate(self._render(filters, None, matched, drafting))
        active = source.loudness_db > ACTIVE_DB
        spectrum = enhance.mean_spectrum(self.network.vocoder, draft, active)
        del draft  # For a long clip, this frees gigabytes of disk.
        correction = trust_in(source) * self.balance(spectrum)
        return concatenate(self._render(filters, correction, matched, rendering))

    def balance(self, spectrum: Tensor) -> Tensor:
        """Return the log gains that move a result's long-term spectrum towards the voice's."""
        wanted = self.voice.mean_spectrum
        known = self.top_octave.known_points if self.top_octave else len(wanted)
        return F.pad(enhance.balance(spectrum[:known], wanted[:known]), (0, len(wanted) - known))

    def widened(self, filters: Tensor, voicing: Tensor) -> Tensor:
        """Return the network's filters as `vocoder` needs them."""
        return self.top_octave(filters, voicing) if self.top_octave else filters

    def filters_for(
        self, blended: BatchFeatures, source: BatchFeatures, breathiness: float
    ) -> Tensor:
        """Predict the filters for features after retrieval, and correct them by those before it."""
        usual, rate = self.voice.header.pitch_range, self.network.sample_rate
        blended = replace(blended, f0_hz=enhance.known_pitch(source.f0_hz, usual))
        filters = self.network.filters(blended.apply(lambda t: t[None].to(self.device)))
        filters = enhance.correct(filters[0].cpu(), source, self.network)
        filters = enhance.tune_formant(filters, source.f0_hz, usual, rate)
        filters = enhance.quieten_pauses(filters, source.loudness_db, self.enhancement.pause_cut)
        return enhance.breathe(filters, source.voicing, breathiness, rate)

    def _render(
        self,
        filters: LazyArray,
        correction: Tensor | None,
        source: ClipFeatures,
        reporter: Reporter,
    ) -> Iterator[Samples]:
        """Yield audio in chunks that share one phase and one noise, so they need no cross-fade.

        Without a correction it is a draft, which needs no top octave.
        """
        vocoder = self.network.vocoder if correction is None else self.vocoder
        hop, noise = vocoder.hop, _Noise(self.seed)
        tracks = (source.f0_hz, source.voicing, frame_phase(source.f0_hz))
        reach = WINDOW_HOPS + ROOM_FRAMES
        chunks = plan_chunks(source.frames, int(self.chunk_seconds * FRAME_RATE), reach)
        for chunk in reporter.over(chunks):
            samples = chunk.times(hop)
            piece = torch.from_numpy(filters[chunk.context])
            if correction is not None:
                piece = self.widened(piece + correction, source.voicing[chunk.context])
            inputs = [piece, *(each[chunk.context] for each in tracks), noise.read(samples.context)]
            dry = vocoder(*(t[None].to(self.device) for t in inputs))[0]
            yield self.network.room(dry, vocoder.sample_rate)[samples.kept].cpu().numpy()


class _Noise:
    """This endless white noise is read in spans that may overlap but never start earlier."""

    def __init__(self, seed: int) -> None:
        self.draws = torch.Generator().manual_seed(seed)
        self.held, self.start = torch.empty(0), 0

    def read(self, span: slice) -> Tensor:
        self.held, self.start = self.held[span.start - self.start :], span.start
        missing = range(len(self.held), span.stop - span.start, _NOISE_BLOCK)
        drawn = [torch.randn(_NOISE_BLOCK, generator=self.draws) for _ in missing]
        self.held = torch.cat([self.held, *drawn])
        return self.held[: span.stop - span.start]
