"""Convert sound block by block, as it arrives."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, TypeVar

from infer.audio.rates import CONTENT_RATE
from infer.options import LIVE_OPTIONS, ConvertOptions
from runtime.errors import VoicewrightError
from runtime.hardware.plan import Plan
from runtime.hardware.recovery import Fallbacks, fault_of, run_with_fallbacks
from runtime.progress import Monitor
from runtime.validation import check_value
from voicewright._api.conversion.running import plan_for
from voicewright._api.workspace import Workspace, existing_voice, models_folder

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import ArrayLike, NDArray

    from infer.live.opening import LiveVoice
    from infer.live.pipeline import Pipeline

T = TypeVar("T")
LIVE_RATE = 48_000
_FRAME_MS = 1000 // CONTENT_RATE
_RATES, _BLOCKS_MS = (8000, 192_000), (2 * _FRAME_MS, 1000)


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
        self._workspace, self._monitor, self._options = (
            workspace,
            monitor.without_repeats(),
            options,
        )
        rate = _multiple("sample rate", sample_rate, CONTENT_RATE, _RATES)
        if block_ms is not None:
            block_ms = _multiple("block length in ms", block_ms, _FRAME_MS, _BLOCKS_MS)

        def start(loaded: "LiveVoice") -> "Pipeline":
            from infer.live.pipeline import Pipeline  # Late: torch takes seconds to import.

            if not block_ms:
                return Pipeline(loaded, options, rate, loaded.shortest_block(options, rate, share))
            if loaded.device.type != "cpu":  # A card shows its faults only once it works.
                loaded.load_at(options, rate, block_ms // _FRAME_MS)
            return Pipeline(loaded, options, rate, block_ms // _FRAME_MS)

        self._name, self._pipeline = voice, self._with_voice(voice, options, start)

    @property
    def sample_rate(self) -> int:
        return self._pipeline.sample_rate

    @property
    def block_samples(self) -> int:
        return self._pipeline.block_samples

    @property
    def look_ahead_ms(self) -> int:
        """A sound comes out this much later in the output than it lay in the input."""
        return self._pipeline.chain.look_ahead_ms

    @property
    def delay_ms(self) -> int:
        """This is the look-ahead, and the wait for a block to fill."""
        return self.look_ahead_ms + self._pipeline.block * _FRAME_MS

    @property
    def load(self) -> float:
        """This is the working time so far, as a share of the audio's time."""
        pipeline = self._pipeline
        return pipeline.working_seconds * CONTENT_RATE / max(1, pipeline.blocks * pipeline.block)

    def process(self, block: "ArrayLike") -> "NDArray[float32]":
        """Take `block_samples` mono floats from -1 to 1, and return as many."""
        import numpy as np

        from voicewright._api.conversion.arrays import as_array

        samples = as_array(block)
        if samples.shape != (self.block_samples,) or samples.dtype.kind != "f":
            raise VoicewrightError(
                f"The block is {samples.dtype} of shape {samples.shape}. Give "
                f"{self.block_samples} floats from -1 to 1, in one channel."
            )
        # One broken sample would otherwise stay in the running estimates for good.
        return self._pipeline.push(np.nan_to_num(samples.astype(np.float32)).clip(-4, 4))

    def change(self, voice: str | None = None, options: ConvertOptions | None = None) -> None:
        """Go on with another voice or other options. Any thread may call this.

        A voice takes a moment to load, during which `process` goes on with the old one.
        """
        old, new = self._options, options or self._options
        if voice is not None or (new.speaker, new.device) != (old.speaker, old.device):
            name = self._name if voice is None else voice
            self._with_voice(name, new, lambda loaded: self._pipeline.change_voice(loaded, new))
            self._name = name
        self._report_unused(new)
        self._options = self._pipeline.options = new

    def _with_voice(self, name: str, options: ConvertOptions, use: Callable[["LiveVoice"], T]) -> T:
        """Load a voice and use it, on the first device on which that works."""
        path = existing_voice(self._workspace, name)
        from infer.live.opening import LiveVoice  # Late: torch takes seconds to import.
        from infer.pretrained.store import WeightStore

        self._report_unused(options)
        store = WeightStore(models_folder(self._workspace), self._monitor)
        loaded = LiveVoice.load(name, path, options, store)
        if not loaded.can_use_card:
            return use(loaded)

        def attempt(plan: Plan) -> T:
            try:
                return use(loaded.on(plan))
            except (RuntimeError, MemoryError) as error:
                raise fault_of(error) or error from error

        fallbacks = Fallbacks(plan_for(self._workspace, options, self._monitor), sized_by=None)
        return run_with_fallbacks(fallbacks, attempt, self._monitor.notify)

    def _report_unused(self, options: ConvertOptions) -> None:
        for each in fields(options):
            if each.name not in LIVE_OPTIONS and getattr(options, each.name) != each.default:
                self._monitor.notify(f"“{each.name.replace('_', ' ')}” has no effect live.")


def _multiple(label: str, value: int, step: int, within: tuple[int, int]) -> int:
    if (checked := int(check_value(label, int, value, within))) % step:
        raise VoicewrightError(f"The {label} is {checked}. Give a multiple of {step}.")
    return checked
