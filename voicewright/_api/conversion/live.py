"""Convert sound block by block, as it arrives. The voice and its options can change meanwhile."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infer.audio.grid import CONTENT_RATE, FRAME_RATE, Samples
from infer.options import LIVE_OPTIONS, ConvertOptions
from runtime.hardware.plan import Fallbacks, Plan
from runtime.messages import Message, Monitor, Stopped, VoicewrightError
from runtime.validation import check_value
from voicewright._api.conversion.runner import plan_for
from voicewright._api.workspace import Workspace

if TYPE_CHECKING:
    from infer.live.stream import VoiceStream

LIVE_RATE = 48_000
_FRAME_MS = 1000 // CONTENT_RATE
_STEP_MS = 1000 // FRAME_RATE
_RATES, _BLOCKS_MS = (8000, 192_000), (2 * _FRAME_MS, 1000)
# The blocks to try, in content frames, and the share of its time that one may take. Once the
# encoder has a past to attend to, that share rises to about 0.6.
BLOCKS, MAX_LOAD = (2, 3, 4, 5, 6, 8, 12, 16, 25, 40), 0.53
# It must also leave so many ms, for the moments at which the system is slow.
_SPARE_MS = 26
# A block may take so many times as long as in the trial before its sound is dropped.
_LEEWAY = 1.6
# A busy computer gets this limit instead, which leaves little to spare.
_BUSY_LOAD = 0.7
# Running a little above the trial's limit is safe for a moment, but not for good.
_MAX_LOAD_AFTER_CHANGE = 0.8


class Stream:
    """A stream converts live sound, one block at a time. `Converter.stream` makes one.

    It holds all of its state itself, and touches no device and no file while it runs.
    """

    def __init__(
        self,
        workspace: Workspace,
        voice: str,
        options: ConvertOptions,
        sample_rate: int,
        block_ms: int | None,
        monitor: Monitor,
        share: float = 1,
    ) -> None:
        """`share` is the part of the processor that other work leaves to the stream."""
        self._workspace, self._monitor, self._name = workspace, monitor.without_repeats(), voice
        self.sample_rate = _multiple("sample rate", sample_rate, CONTENT_RATE, _RATES)
        self._block = 0
        if block_ms is not None:
            self._block = (
                _multiple("block length in ms", block_ms, _FRAME_MS, _BLOCKS_MS) // _FRAME_MS
            )
        # The time that a block gets for its conversion. A trial can find that less will do.
        self._allowed_ms = self._block * _FRAME_MS + _SPARE_MS
        self._options, self._share = self._live_part(options), share
        self._current = self._start(voice, self._options, None)
        self.block_samples = self._block * self.sample_rate // CONTENT_RATE
        self._working_seconds, self._blocks = 0.0, 0
        self._next: VoiceStream | None = None
        # The stream of the voice before, and how many blocks it has still to speak.
        self._ending: tuple[VoiceStream, int] | None = None
        self._swapping = threading.Lock()

    @property
    def look_ahead_ms(self) -> int:
        """A sound comes out this much later in the output than it lay in the input."""
        return self._current.look_ahead_ms

    @property
    def delay_ms(self) -> int:
        """This is the look-ahead, and the wait for a block to fill."""
        return self.look_ahead_ms + self._block * _FRAME_MS

    @property
    def allowed_ms(self) -> int:
        """A block is ready so long after it was given, unless the computer is too busy."""
        return _STEP_MS * math.ceil(self._allowed_ms / _STEP_MS)

    @property
    def load(self) -> float:
        """This is the working time so far, as a share of the audio's time."""
        return self._working_seconds * CONTENT_RATE / max(1, self._blocks * self._block)

    def process(self, block: ArrayLike) -> Samples:
        """Take `block_samples` mono floats from -1 to 1, and return as many."""
        began, samples = time.perf_counter(), as_array(block)
        if samples.shape != (self.block_samples,) or samples.dtype.kind != "f":
            raise VoicewrightError(
                f"The block is {samples.dtype} of shape {samples.shape}. Give "
                f"{self.block_samples} floats from -1 to 1, in one channel."
            )
        # One broken sample would otherwise stay in the running estimates for good.
        samples = np.nan_to_num(samples.astype(np.float32)).clip(-4, 4)
        rest = np.zeros_like(samples)
        with self._swapping:
            if self._next and not self._ending:
                # The old voice finishes what it has heard, and the new one takes over from here.
                fade = (np.arange(len(samples)) * FRAME_RATE / self.sample_rate).clip(max=1)
                samples, rest = ((samples * share).astype(np.float32) for share in (fade, 1 - fade))
                owed = self.look_ahead_ms // (_FRAME_MS * self._block) + 3
                self._ending, self._current, self._next = (self._current, owed), self._next, None
        sound = self._current.push(samples, self._options)
        if self._ending:
            old, owed = self._ending
            closing = np.linspace(1, owed > 1, len(samples), dtype=np.float32)
            sound = (sound + closing * old.push(rest, self._options)).clip(-1, 1)
            self._ending = (old, owed - 1) if owed > 1 else None
        self._working_seconds += time.perf_counter() - began
        self._blocks += 1
        return sound

    def change(self, voice: str | None = None, options: ConvertOptions | None = None) -> None:
        """Go on with another voice or other options. Any thread may call this.

        A voice takes a moment to load, during which `process` goes on with the old one.
        """
        old, new = self._options, self._live_part(options or self._options)
        if voice is not None or (new.speaker, new.device) != (old.speaker, old.device):
            name = self._name if voice is None else voice
            following = self._start(name, new, self._current)
            with self._swapping:
                self._next, self._name = following, name
        self._options = new

    def _start(self, name: str, options: ConvertOptions, before: VoiceStream | None) -> VoiceStream:
        """Load a voice on the first device on which it works, and see that it keeps up."""
        from infer.engines.loading import engine_of, load_voice  # Late: it needs torch.
        from infer.live.analysis import Speaker
        from infer.live.stream import Blocks, load_of

        path, plan = self._workspace.existing_voice(name), Plan()
        if is_heavy := engine_of(path).streams_on_card:
            plan = plan_for(self._workspace, options, self._monitor)
        fallbacks = Fallbacks(plan, self._monitor.notify)
        speaker = before.analyser.speaker if before else Speaker()

        def load_at(block: int) -> float:
            if self._monitor.should_stop():
                raise Stopped
            trial = voice.stream(options, Blocks(self.sample_rate, block, Speaker()))
            return load_of(trial, options)

        while True:
            with fallbacks.attempt() as plan:
                voice = load_voice(path, self._workspace.weights(self._monitor), plan)
                is_unlike = before and voice.header.config != before.header.config
                if not self._block:
                    self._block, load = _shortest_block(cache(load_at), self._share, name, is_heavy)
                    self._allowed_ms = round(_LEEWAY * load * self._block * _FRAME_MS) + _STEP_MS
                elif is_unlike or plan.device != "cpu":  # A card shows its faults only at work.
                    is_too_slow = load_at(self._block) > _MAX_LOAD_AFTER_CHANGE
                    if is_too_slow and before:
                        raise VoicewrightError(
                            "“{name}” needs a longer delay. Stop, and start again with it.",
                            name=name,
                        )
                return voice.stream(options, Blocks(self.sample_rate, self._block, speaker))

    def _live_part(self, options: ConvertOptions) -> ConvertOptions:
        for name in options.changed():
            if name not in LIVE_OPTIONS:
                self._monitor.notify(f"“{name.replace('_', ' ')}” has no effect live.")
        return ConvertOptions(**options.values_of(LIVE_OPTIONS))


def _shortest_block(
    load_at: Callable[[int], float], share: float, name: str, is_heavy: bool
) -> tuple[int, float]:
    """Return the shortest block that leaves time to spare, or else that keeps up, and its load."""
    for most in (share * MAX_LOAD, _BUSY_LOAD):
        least = 0.0
        for block in BLOCKS:
            # A longer block takes no less time, so those that it would not fit need no trial.
            if block >= least or block == BLOCKS[-1]:
                if (load := load_at(block)) <= min(most, 1 - _SPARE_MS / (block * _FRAME_MS)):
                    return block, load
                least = block * load / most
    hint = Message("Close other programs, or use a Compact voice.")
    raise VoicewrightError(
        "This computer cannot keep up with “{name}” live: it would be busy {share} of the time, "
        "even with a long delay. {hint}",
        name=name,
        share=f"{load:.0%}",
        hint=hint if is_heavy else Message("Close other programs, and start again."),
    )


def as_array(samples: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(samples)
    except (ValueError, TypeError, RuntimeError) as error:
        raise VoicewrightError(
            f"The samples do not make an array ({str(error).partition('. ')[0].rstrip('.')}). "
            "Give numbers, in rows of equal length."
        ) from error


def _multiple(label: str, value: int, step: int, within: tuple[int, int]) -> int:
    if (checked := int(check_value(label, int, value, within))) % step:
        raise VoicewrightError(f"The {label} is {checked}. Give a multiple of {step}.")
    return checked
