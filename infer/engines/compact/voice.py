"""Hold a Compact voice's file, and turn features of any length into its sound."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio import grid
from infer.audio.grid import ANALYSIS_RATE, CONTENT_RATE, FRAME_RATE, FRAMES_PER_CONTENT, Samples
from infer.audio.loudness import ACTIVE_DB
from infer.engines.compact import enhance
from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.top_octave import MATRIX_SHAPE, WIDE_RATE, TopOctave
from infer.engines.retrieval import PooledRetrieval, Retrieval, match_clip, trust_in
from infer.engines.room import ROOM_FRAMES
from infer.engines.vocoder import WINDOW_HOPS, Vocoder, frame_phase
from infer.features.frames import Features
from infer.voice import VOICE, Voice, VoiceHeader
from runtime.files import tensor_file
from runtime.files.lazy_array import LazyArray, Spool, blocks, concatenate
from runtime.files.tensor_file import nest, unnest
from runtime.messages import UNREPORTED, Reporter

# torch draws normal numbers in sixteens, so blocks of this size continue one another exactly.
_NOISE_BLOCK = 1 << 16
# Retrieval and the network give the same result at any chunk length, and run best on long chunks.
_FILTER_SECONDS = 20
# The content frames to each side that retrieval and the corrections to the filters look at.
_ENHANCEMENT_REACH = 9


@dataclass(frozen=True, kw_only=True)
class CompactVoice(Voice):
    network: CompactNetwork
    retrieval_vectors: Tensor  # [n, channels]
    retrieval_loudness_db: Tensor  # [n, 2]
    mean_spectrum: Tensor  # [filter points]
    # With this matrix, the network works at 16 kHz and the voice sounds at twice that rate.
    top_octave_matrix: Tensor | None = None

    @cached_property
    def top_octave(self) -> TopOctave | None:
        matrix = self.top_octave_matrix
        return None if matrix is None else TopOctave(matrix, len(self.mean_spectrum))

    @cached_property
    def retrieval(self) -> Retrieval:
        whitening = self.network.config.finish.whitening
        kind = PooledRetrieval if self.header.pooled else Retrieval
        return kind(self.retrieval_vectors, self.retrieval_loudness_db, whitening)

    def tensors(self) -> dict[str, Tensor]:
        return {
            **nest("network", self.network.state_dict()),
            "retrieval.vectors": self.retrieval_vectors.half(),
            "retrieval.loudness_db": self.retrieval_loudness_db.half(),
            "mean_spectrum": self.mean_spectrum,
            **({"top_octave": self.top_octave.matrix} if self.top_octave else {}),
        }

    @classmethod
    def load(cls, path: Path) -> Self:
        header = VoiceHeader.read(path)
        _, tensors = tensor_file.read(path, VOICE)
        config = VOICE.build(CompactConfig, header.config, path)
        if config.least_weights > sum(tensor.numel() for tensor in tensors.values()):
            raise VOICE.damaged(path, ": it states a larger network than it holds")
        matrix = tensors.get("top_octave")
        try:
            network = CompactNetwork(
                config, header.sample_rate if matrix is None else ANALYSIS_RATE
            )
            network.load_state_dict(unnest("network", tensors))
            voice = cls(
                header=header,
                network=network.eval().requires_grad_(False),
                retrieval_vectors=tensors["retrieval.vectors"],
                retrieval_loudness_db=tensors["retrieval.loudness_db"],
                mean_spectrum=tensors["mean_spectrum"],
                top_octave_matrix=matrix,
            )
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise VOICE.damaged(path) from error
        vectors = len(voice.retrieval_vectors) if voice.retrieval_vectors.ndim else -1
        if not (
            voice.retrieval_vectors.shape == (vectors, config.channels)
            and voice.retrieval_loudness_db.shape == (vectors, FRAMES_PER_CONTENT)
            and voice.mean_spectrum.shape == (config.filter_points,)
            and (matrix is None or (matrix.shape, header.sample_rate) == (MATRIX_SHAPE, WIDE_RATE))
            and all(tensor.isfinite().all() for tensor in tensors.values())
        ):
            raise VOICE.damaged(path)
        return voice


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
        source: Features,
        retrieval: float,
        reporter: Reporter = UNREPORTED,
        breathiness: float = 0,
    ) -> LazyArray:
        """Return one hop of audio for each frame."""
        filtering, trying, rendering = reporter.split([3, 1, 1])
        matched = embed_clip(source, self.network, self.retrieval, retrieval)
        reach = self.network.context_frames // FRAMES_PER_CONTENT + _ENHANCEMENT_REACH
        spool = Spool()
        chunks = grid.plan_chunks(len(matched.content), _FILTER_SECONDS * CONTENT_RATE, reach)
        for chunk in filtering.over(chunks):
            frames = chunk.times(FRAMES_PER_CONTENT)
            piece = matched.cut(frames.context_start, frames.context_stop)
            blended = self.retrieval.blend(piece, retrieval, self.enhancement)
            spool.append(self.filters_for(blended, piece, breathiness)[frames.kept].numpy())
        filters = spool.array()

        rough = concatenate(self._render(filters, None, matched, trying))
        active = source.loudness_db > ACTIVE_DB
        spectrum = enhance.mean_spectrum(self.network.vocoder, rough, active)
        del rough  # For a long clip, this frees gigabytes of disk.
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

    def filters_for(self, blended: Features, source: Features, breathiness: float) -> Tensor:
        """Predict the filters for features after retrieval, and correct them by those before it."""
        usual, rate = self.voice.header.pitch_range, self.network.sample_rate
        blended = replace(blended, f0_hz=enhance.known_pitch(source.f0_hz, usual))
        filters = self.network.filters(blended.apply(lambda t: t[None].to(self.device)))
        filters = enhance.correct(filters[0].cpu(), source, self.network)
        filters = enhance.tune_formant(filters, source.f0_hz, usual, rate)
        filters = enhance.quieten_pauses(filters, source.loudness_db, self.enhancement.pause_cut)
        return enhance.breathe(filters, source.voicing, breathiness, rate)

    def _render(
        self, filters: LazyArray, correction: Tensor | None, source: Features, reporter: Reporter
    ) -> Iterator[Samples]:
        """Yield audio in chunks that share one phase and one noise, so they need no cross-fade.

        Without a correction it is only measured, and needs no top octave.
        """
        vocoder = self.network.vocoder if correction is None else self.vocoder
        hop, noise = vocoder.hop, _Noise(self.seed)
        tracks = (source.f0_hz, source.voicing, frame_phase(source.f0_hz))
        reach = WINDOW_HOPS + ROOM_FRAMES
        chunks = grid.plan_chunks(source.frames, int(self.chunk_seconds * FRAME_RATE), reach)
        for chunk in reporter.over(chunks):
            samples = chunk.times(hop)
            piece = torch.from_numpy(filters[chunk.context])
            if correction is not None:
                piece = self.widened(piece + correction, source.voicing[chunk.context])
            inputs = [piece, *(each[chunk.context] for each in tracks), noise.read(samples.context)]
            dry = vocoder(*(t[None].to(self.device) for t in inputs))[0]
            yield self.network.room(dry, vocoder.sample_rate)[samples.kept].cpu().numpy()


def embed_clip(
    source: Features, network: CompactNetwork, retrieval: Retrieval, amount: float
) -> Features:
    """Return a clip as the network's own features, matched to the voice as a whole."""
    settings, spread = network.config.finish, network.config.spread_matching
    embedded = replace(source, content=embed_all(network, source.content))
    if settings.keeps_voicing:
        embedded = replace(embedded, f0_hz=enhance.hold_pitch(source.f0_hz, source.voicing))
    return match_clip(embedded, retrieval, amount, settings, spread)


def embed_all(network: CompactNetwork, content: LazyArray) -> LazyArray:
    device = network.content_mean.device
    pieces = (torch.from_numpy(block).to(device).float() for block in blocks(content))
    return concatenate(network.embed(piece).cpu().numpy() for piece in pieces)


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
