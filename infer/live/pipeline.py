"""Hold the state of one live conversion, whose voice and options can change while it runs."""

import threading
import time

import numpy as np

from infer.audio.rates import CONTENT_RATE, FRAME_RATE, Samples
from infer.live.chain import Chain
from infer.live.listening import Speaker
from infer.live.opening import LiveVoice, working_on
from infer.options import ConvertOptions
from runtime.errors import VoicewrightError

# Running a little above the trial's limit is safe for a moment, but not for good.
_MAX_LOAD_AFTER_CHANGE = 0.8


class Pipeline:
    def __init__(
        self, voice: LiveVoice, options: ConvertOptions, sample_rate: int, block: int
    ) -> None:
        self.options, self.sample_rate, self.block = options, sample_rate, block
        self.block_samples = block * sample_rate // CONTENT_RATE
        self.chain = voice.chain(options, Speaker(), sample_rate, block)
        self.working_seconds, self.blocks = 0.0, 0
        self._next: Chain | None = None
        # The chain of the voice before, and how many blocks it has still to speak.
        self._ending: tuple[Chain, int] | None = None
        self._swapping = threading.Lock()

    def push(self, block: Samples) -> Samples:
        began, rest = time.perf_counter(), np.zeros_like(block)
        with self._swapping:
            if self._next and not self._ending:
                # The old voice finishes what it has heard, and the new one takes over from here.
                fade = (np.arange(len(block)) * FRAME_RATE / self.sample_rate).clip(max=1)
                block, rest = (
                    (block * fade).astype(np.float32),
                    (block * (1 - fade)).astype(np.float32),
                )
                owed = self.chain.look_ahead_ms * CONTENT_RATE // (1000 * self.block) + 3
                self._ending, self.chain, self._next = (self.chain, owed), self._next, None
        with working_on(self.chain):
            sound = self.chain.push(block, self.options)
            if self._ending:
                old, owed = self._ending
                closing = np.linspace(1, owed > 1, len(block), dtype=np.float32)
                sound = (sound + closing * old.push(rest, self.options)).clip(-1, 1)
                self._ending = (old, owed - 1) if owed > 1 else None
        self.working_seconds += time.perf_counter() - began
        self.blocks += 1
        return sound

    def change_voice(self, voice: LiveVoice, options: ConvertOptions) -> None:
        """Prepare a voice, which speaks from the next block on. Another thread may call this."""
        header, own = voice.voice.header, self.chain.header
        is_alike = (header.engine, header.config) == (own.engine, own.config)
        if (not is_alike or voice.device.type != "cpu") and voice.load_at(
            options, self.sample_rate, self.block
        ) > _MAX_LOAD_AFTER_CHANGE:
            raise VoicewrightError(
                f"“{voice.name}” needs a longer delay. Stop, and start again with it."
            )
        chain = voice.chain(options, self.chain.listener.speaker, self.sample_rate, self.block)
        with self._swapping:
            self._next = chain
