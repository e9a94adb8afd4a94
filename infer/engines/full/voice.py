"""A Full voice holds its weights and its retrieval vectors. Two of one kind can be blended."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from infer.engines.full.config import MAX_FRAME_RATE, FullConfig
from infer.engines.full.convolution import fold_weights, tune_for_processor
from infer.engines.full.network import FullNetwork, meta_network
from infer.engines.full.retrieval import CentredRetrieval, Retrieval
from infer.engines.pooling import VECTORS, pooled
from infer.voice import STUDENT, VOICE, Voice, VoiceHeader
from runtime.files import tensor_file
from runtime.files.tensor_file import nest, unnest


@dataclass(frozen=True, kw_only=True)
class FullVoice(Voice):
    weights: dict[str, Tensor]
    retrieval_vectors: Tensor  # [n, content width]; n is 0 for a voice that came without an index

    @property
    def config(self) -> FullConfig:
        return FullConfig(**self.header.config)

    @cached_property
    def network(self) -> Callable[[torch.device], FullNetwork]:
        """Give the network for a device, ready for conversion. It is built only once."""
        return functools.cache(partial(_ready_network, self.config, self.header, self.weights))

    @cached_property
    def retrieval(self) -> Callable[[torch.device, int], Retrieval | CentredRetrieval]:
        """Give the retrieval for a device and a speaker's row."""
        counts, centres = list(self.header.speaker_vectors), self.header.encoder == STUDENT
        vectors = self.retrieval_vectors

        @functools.lru_cache(maxsize=2)
        def of_speaker(device: torch.device, row: int) -> Retrieval | CentredRetrieval:
            own = vectors.split(counts)[row] if counts else vectors
            return CentredRetrieval(own) if centres and len(own) else Retrieval(own.to(device))

        return of_speaker

    def tensors(self) -> dict[str, Tensor]:
        return {**nest("network", self.weights), "retrieval.vectors": self.retrieval_vectors}

    def pooled(self) -> "FullVoice":
        header, tensors = pooled(self.header, {VECTORS: self.retrieval_vectors})
        return replace(self, header=header, retrieval_vectors=tensors[VECTORS])

    @classmethod
    def load(cls, path: Path) -> Self:
        header = VoiceHeader.read(path)
        _, tensors = tensor_file.read(path, VOICE)
        try:
            voice = cls(
                header=header,
                weights=unnest("network", tensors),
                retrieval_vectors=tensors["retrieval.vectors"],
            )
            config = voice.config
        except (KeyError, TypeError, ValueError) as error:
            raise VOICE.damaged(path) from error
        if header.sample_rate > MAX_FRAME_RATE * config.hop:
            raise VOICE.damaged(path, f": it states over {MAX_FRAME_RATE} frames a second")
        expected = meta_network(config, header.sample_rate).state_dict()
        if not (
            _shapes(voice.weights) == _shapes(expected)
            and voice.retrieval_vectors.shape[1:] == (config.content_width,)
            and _fits(header.speaker_vectors, voice.retrieval_vectors)
            and all(0 <= row < config.speaker_slots for row in header.speakers.values())
            and all(tensor.isfinite().all() for tensor in tensors.values())
        ):
            raise VOICE.damaged(path)
        return voice


def _ready_network(
    config: FullConfig, header: VoiceHeader, weights: dict[str, Tensor], device: torch.device
) -> FullNetwork:
    network = meta_network(config, header.sample_rate)
    network.load_state_dict(
        {n: t.to(device, torch.float32) for n, t in weights.items()}, assign=True
    )
    if device.type == "cpu":
        tune_for_processor(network)
    fold_weights(network.requires_grad_(False))
    return network.to(device).eval()


def to_float16(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Round weights to float16 if they fit, so that a voice sounds the same in RVC's files."""
    rounded = {name: tensor.half() for name, tensor in weights.items()}
    fits = all(tensor.isfinite().all() for tensor in rounded.values())
    return rounded if fits else {name: tensor.float() for name, tensor in weights.items()}


def why_not_blendable(first: FullVoice, second: FullVoice) -> str | None:
    pairs = {
        "sample rates": (first.header.sample_rate, second.header.sample_rate),
        "content encoders": (first.header.encoder, second.header.encoder),
        "networks": (first.config, second.config),
    }
    return next((f"their {what} differ" for what, (a, b) in pairs.items() if a != b), None)


def blend(first: FullVoice, second: FullVoice, share: float) -> FullVoice:
    """Interpolate between two voices. `share` is the weight of the second."""
    first, second = first.pooled(), second.pooled()
    weights = {
        name: tensor.float().lerp(second.weights[name].float(), share)
        for name, tensor in first.weights.items()
    }
    vectors = [
        _subsample(first.retrieval_vectors, 1 - share),
        _subsample(second.retrieval_vectors, share),
    ]
    own, other = first.header.pitch_range, second.header.pitch_range
    pitches = own and other and own.towards(other, share)
    return FullVoice(
        header=replace(
            first.header, pitch_range=pitches, steps=0, speaker_ranges=(), speaker_vectors=()
        ),
        weights=to_float16(weights),
        retrieval_vectors=torch.cat(vectors),
    )


def _fits(counts: tuple[int, ...], vectors: Tensor) -> bool:
    return not counts or (min(counts) >= 0 and sum(counts) == len(vectors))


def _shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _subsample(vectors: Tensor, share: float) -> Tensor:
    return vectors[torch.linspace(0, len(vectors) - 1, round(share * len(vectors))).long()]
