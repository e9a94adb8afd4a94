"""Run a stream between a microphone and an output, through PortAudio."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from infer.audio.grid import Samples
from runtime.messages import Notify, VoicewrightError
from voicewright._api.conversion.live import LIVE_RATE, Stream

# What the sound card holds on each side, and how much it hands over at a time.
_BUFFER_SECONDS, _PERIOD_SAMPLES = 0.02, LIVE_RATE // 100
# A device that sends nothing for this long is opened again, and after as long again it is gone.
_GONE_SECONDS = 2
_NOTICE_SECONDS = 10
# Any real microphone has some noise. One that macOS has not been told to allow gives zeros.
_MUTE_SECONDS = 2
# Windows' default, MME, needs longer buffers, and cuts names off at this length.
_WASAPI, _MME_NAME_LENGTH = "Windows WASAPI", 31
_KINDS = {"input": "microphone", "output": "output"}
_RING_SECONDS = 8


@dataclass(frozen=True, kw_only=True)
class SoundDevice:
    number: int
    name: str
    # "input" or "output". A device that is both is listed twice.
    kind: str
    is_default: bool


@dataclass(frozen=True, kw_only=True)
class LiveStatus:
    seconds: float
    # From the microphone to the output: the stream, the time for its work, and the card's buffers.
    whole_delay_ms: int
    load: float
    # The share of the time for which nothing could be played.
    dropouts: float


def sound_devices() -> list[SoundDevice]:
    """List the devices of one of the system's interfaces. Windows has each under four."""
    library = _portaudio()
    listed = library.query_devices()
    usual = _interface(library) if listed else {"devices": []}
    return [
        SoundDevice(
            number=number,
            name=listed[number]["name"],
            kind=kind,
            is_default=number == usual[f"default_{kind}_device"],
        )
        for kind in _KINDS
        for number in usual["devices"]
        if listed[number][f"max_{kind}_channels"]
    ]


def find_device(kind: str, typed: str | None) -> SoundDevice:
    """Return the device with that number, name or part of a name, or else the default one."""
    listed = [each for each in sound_devices() if each.kind == kind]
    if not listed:
        raise VoicewrightError(f"This computer has no {_KINDS[kind]}. Plug one in, and try again.")
    if not (wanted := (typed or "").strip().casefold()):
        return next((each for each in listed if each.is_default), listed[0])
    exact = [each for each in listed if wanted in (str(each.number), each.name.casefold())]
    shown = wanted[:_MME_NAME_LENGTH].rstrip()
    found = exact or [each for each in listed if wanted in each.name.casefold()]
    found = found or [each for each in listed if shown == each.name.casefold().rstrip()]
    if len(found) != 1:
        choices = ", ".join(f"{each.number} for “{each.name}”" for each in found or listed)
        problem = "fits several devices" if found else f"is no {_KINDS[kind]} of this computer"
        raise VoicewrightError(f"“{typed}” {problem}. Give a number: {choices}.")
    return found[0]


def run_live(
    stream: Stream,
    microphone: SoundDevice,
    output: SoundDevice,
    notify: Notify,
    on_status: Callable[[LiveStatus], None],
    should_stop: Callable[[], bool],
) -> None:
    library = _portaudio()
    buffer = JitterBuffer(stream.block_samples, stream.allowed_ms, stream.sample_rate)
    names, card_gaps = f"“{microphone.name}” or “{output.name}”", 0

    def exchange(heard: Any, played: Any, count: int, clock: Any, status: Any) -> None:
        nonlocal card_gaps
        card_gaps += count * (status.input_overflow or status.output_underflow)
        # An interface with two sockets has the microphone on one side only.
        played[:] = buffer.exchange(heard.mean(axis=1))[:, None]

    def start() -> Any:
        settings = _settings(library, microphone, output)
        card = library.Stream(stream.sample_rate, _PERIOD_SAMPLES, callback=exchange, **settings)
        card.start()
        return card

    gc.freeze()  # Collecting among the imports' objects would take several blocks' time.
    try:
        card = start()
    except library.PortAudioError as error:
        raise VoicewrightError(
            f"{names} cannot be opened ({error.args[0]}). Close other programs that use it, and "
            "allow this one to use the microphone."
        ) from error
    waiting_ms = 1000 * (buffer.lag / stream.sample_rate + sum(card.latency))
    reported, next_notice_at, is_mute = 0, 0.0, True
    try:
        while not should_stop():
            if (taken := buffer.take(_GONE_SECONDS)) is None:
                card.close()  # PortAudio gives up on a device after a long stall of this program.
                with suppress(library.PortAudioError):
                    card = start()
                    card_gaps += _GONE_SECONDS * stream.sample_rate
                    taken = buffer.take(_GONE_SECONDS)
            if taken is None:
                raise VoicewrightError(f"{names} has stopped. Plug it in, and start again.")
            buffer.give(taken[0], stream.process(taken[1]))
            is_mute = is_mute and not taken[1].any()
            if is_mute and taken[0] >= _MUTE_SECONDS * stream.sample_rate:
                is_mute = False
                notify(
                    f"“{microphone.name}” gives only silence. Check that it is not muted, and that "
                    "this terminal may use the microphone. On a Mac, that is in System Settings, "
                    "under Privacy & Security."
                )
            lost = buffer.dropped + card_gaps
            if lost > reported and time.monotonic() > next_notice_at:
                notify(
                    f"The computer fell behind, so {1000 * (lost - reported) // LIVE_RATE} ms of "
                    "sound were dropped. If that goes on, close other programs, or give "
                    "a longer --block-ms."
                )
                reported, next_notice_at = lost, time.monotonic() + _NOTICE_SECONDS
            on_status(
                LiveStatus(
                    seconds=buffer.now / stream.sample_rate,
                    whole_delay_ms=round(stream.look_ahead_ms + waiting_ms),
                    load=stream.load,
                    dropouts=lost / max(lost, buffer.now),
                )
            )
    finally:
        card.close()


def _interface(library: Any) -> Any:
    interfaces = library.query_hostapis()
    wasapi = (each for each in interfaces if each["name"] == _WASAPI and each["devices"])
    return next(wasapi, interfaces[library.default.hostapi])


def _settings(library: Any, *ends: SoundDevice) -> dict[str, Any]:
    """Return how to open a microphone and an output together."""
    stated = [(each.kind, library.query_devices(each.number)) for each in ends]
    is_wasapi = _interface(library)["name"] == _WASAPI
    return {
        "device": [each.number for each in ends],
        "channels": [min(2, own[f"max_{kind}_channels"]) for kind, own in stated],
        "dtype": "float32",
        "latency": [max(_BUFFER_SECONDS, own[f"default_low_{k}_latency"]) for k, own in stated],
        # Otherwise WASAPI takes only the rate that the device is set to.
        "extra_settings": library.WasapiSettings(auto_convert=True) if is_wasapi else None,
    }


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise VoicewrightError(
            "The sound library PortAudio is missing. Install your system's package of it, such as "
            "libportaudio2, or use Live on the page, which does not need it."
        ) from error
    return sounddevice


class JitterBuffer:
    """This passes sound between the card's callback and the converting thread, at a fixed delay.

    Each converted sample has one moment at which it can be played. One that comes later is
    dropped, so the delay cannot grow, and it needs no recovery after a stall.
    """

    def __init__(self, block_samples: int, allowed_ms: int, sample_rate: int) -> None:
        self.block, self.lag = block_samples, block_samples + allowed_ms * sample_rate // 1000
        size = _RING_SECONDS * sample_rate
        self._heard, self._made = np.zeros(size, np.float32), np.zeros(size, np.float32)
        # These count samples: all that have come in, those handed out, and those played as a gap.
        self.now = self._taken = self.dropped = 0
        self._is_ready = np.zeros(size, bool)
        self._is_ready[-self.lag :] = True
        self._arrived = threading.Condition()

    def exchange(self, heard: Samples) -> Samples:
        """Take the microphone's samples, and return as many to play."""
        with self._arrived:
            coming, going = (self._places(self.now - lag, len(heard)) for lag in (0, self.lag))
            self._heard[coming], self._is_ready[coming] = heard, False
            self.now += len(heard)
            self.dropped += len(heard) - int(self._is_ready[going].sum())
            self._arrived.notify()
            return np.asarray(self._made[going] * self._is_ready[going])

    def take(self, timeout_seconds: float) -> tuple[int, Samples] | None:
        """Wait for the next block that can still be played, and return its start and samples."""
        with self._arrived:
            if not self._arrived.wait_for(
                lambda: self.now - self._taken >= self.block, timeout_seconds
            ):
                return None
            if self.now - self._taken > self.lag:
                self._taken = self.now - self.block
            start, self._taken = self._taken, self._taken + self.block
            return start, self._heard[self._places(start, self.block)]

    def give(self, start: int, converted: Samples) -> None:
        with self._arrived:
            if self.now - start < self.lag + self.block:
                places = self._places(start, self.block)
                self._made[places], self._is_ready[places] = converted, True

    def _places(self, start: int, count: int) -> np.ndarray:
        return np.arange(start, start + count) % len(self._heard)
