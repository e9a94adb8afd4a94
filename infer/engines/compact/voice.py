"""A Compact voice is one file with all that conversion needs but the content encoder."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from torch import Tensor

from infer.audio.rates import ANALYSIS_RATE, FRAMES_PER_CONTENT
from infer.engines.compact.config import CompactConfig
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.retrieval import PooledRetrieval, Retrieval
from infer.engines.compact.vocoder import MATRIX_SHAPE, WIDE_RATE, TopOctave
from infer.voice import VOICE, Voice, VoiceHeader
from runtime.files import tensor_file
from runtime.files.tensor_file import nest, unnest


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
