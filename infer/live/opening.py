"""Load a voice for streaming, and find the shortest block with which this computer keeps up."""

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.rates import CONTENT_RATE
from infer.engines import COMPACT, FULL
from infer.engines.protocol import Voice
from infer.engines.registry import ENGINES, load_voice
from infer.features.content import check_fingerprint, fingerprint_of, load_up_to, read_projection
from infer.features.quantised import QuantisedEncoder
from infer.kernels.threads import SMALL_STEP_THREADS
from infer.live.chain import Chain, Renderer
from infer.live.compact import CompactRenderer
from infer.live.full import FullRenderer
from infer.live.listening import Speaker
from infer.options import ConvertOptions
from infer.pretrained.store import WeightStore
from runtime.errors import VoicewrightError
from runtime.hardware.devices import activate
from runtime.hardware.plan import Plan

# The blocks to try, in content frames, and the share of its time that one may take. Once the
# encoder has a past to attend to, that share rises to about 0.6.
BLOCKS, MAX_LOAD = (2, 3, 4, 5, 6, 8, 12, 16, 25, 40), 0.53
_WARM_UP_BLOCKS, _TIMED_BLOCKS = 2, 7
_RENDERERS: dict[str, Callable[..., Renderer]] = {COMPACT: CompactRenderer, FULL: FullRenderer}
_FOR_CARDS, _PROCESSOR = (FULL,), torch.device("cpu")


@dataclass(frozen=True)
class LiveVoice:
    name: str
    voice: Voice
    encoder_folder: Path
    device: torch.device = _PROCESSOR

    @staticmethod
    def load(name: str, path: Path, options: ConvertOptions, store: WeightStore) -> "LiveVoice":
        voice = load_voice(path)
        voice.header.speaker_row(options.speaker)  # Refuses a wrong one before any download.
        for sentence in ENGINES[voice.header.engine].notices(voice.header, options):
            store.monitor.notify(sentence)
        return LiveVoice(name, voice, store.encoder_folder(voice.header.encoder.name))

    @property
    def can_use_card(self) -> bool:
        """Merely choosing a card takes some of its memory, so only such a voice may."""
        return self.voice.header.engine in _FOR_CARDS

    def on(self, plan: Plan) -> "LiveVoice":
        return replace(self, device=activate(plan))

    def chain(
        self, options: ConvertOptions, speaker: Speaker, sample_rate: int, block: int
    ) -> Chain:
        header = self.voice.header
        renderer = _RENDERERS[header.engine](self.voice, options, block, self._encoder, self.device)
        return Chain(header, renderer, speaker, sample_rate, block)

    def load_at(self, options: ConvertOptions, sample_rate: int, block: int) -> float:
        """Return the working time over the audio's time, for a buzz that keeps the gate open."""
        chain, seconds = self.chain(options, Speaker(), sample_rate, block), []
        times = np.arange(block * sample_rate // CONTENT_RATE) / sample_rate
        buzz = (0.2 * (times * 150 % 1) - 0.1).astype(np.float32)
        for _ in range(_WARM_UP_BLOCKS + _TIMED_BLOCKS):
            began = time.perf_counter()
            with working_on(chain):
                chain.push(buzz, options)
            seconds.append(time.perf_counter() - began)
        return statistics.median(seconds[_WARM_UP_BLOCKS:]) * CONTENT_RATE / block

    def shortest_block(self, options: ConvertOptions, sample_rate: int, share: float) -> int:
        """`share` is the part of the processor that other work leaves to the stream."""
        least, most = 0.0, share * MAX_LOAD
        for block in BLOCKS:
            # A longer block takes no less time, so those that it would not fit need no trial.
            if block >= least or block == BLOCKS[-1]:
                if (load := self.load_at(options, sample_rate, block)) <= most:
                    return block
                least = block * load / most
        raise VoicewrightError(
            f"This computer cannot keep up with “{self.name}” live: it would be busy {load:.0%} of "
            "the time, even with a long delay. Close other programs, or use a Compact voice."
        )

    def _encoder(
        self, layers: tuple[int, ...]
    ) -> tuple[QuantisedEncoder, Callable[[Tensor], Tensor]]:
        encoder, fingerprint = _load_encoder(self.encoder_folder, layers)
        check_fingerprint(own := self.voice.header.encoder, fingerprint, self.encoder_folder)
        if not own.projected:
            return encoder, lambda features: features
        weight, bias = read_projection(self.encoder_folder)
        return encoder, lambda features: F.linear(features, weight, bias)


@contextmanager
def working_on(chain: Chain) -> Iterator[None]:
    """Keep Compact's torch to one thread. Its steps are so small that a second only adds waits."""
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(threads if chain.renderer.uses_all_threads else 1)
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


@functools.lru_cache(maxsize=2)
def _load_encoder(folder: Path, layers: tuple[int, ...]) -> tuple[QuantisedEncoder, str]:
    model: Any = load_up_to(max(layers), folder)
    if not QuantisedEncoder.fits(model.config):
        raise VoicewrightError(
            f"The content encoder in “{folder}” is of a kind that cannot run live. Convert files "
            "with this voice, or use a voice with one of the usual encoders."
        )
    return QuantisedEncoder(model, layers, SMALL_STEP_THREADS), fingerprint_of(model)
