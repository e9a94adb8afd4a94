"""Serve the socket through which the page's Live converts a microphone. It is internal.

Each message of sound is a block's number and its 16-bit samples, and is answered alike. Text that
comes in is "ping", or "switch" for the voice that the tab shows. Text that goes out is JSON.
"""

import asyncio
import gc
import threading
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from runtime.messages import Monitor, Stopped, VoicewrightError
from voicewright._api.conversion.live import Stream
from voicewright._language import _, language_of, use_language
from voicewright._page.host import Host
from voicewright._page.tab import ISSUED, Ticket
from voicewright._page.widgets import markup

_HEADER_BYTES, _FULL_SCALE = 4, 32767
# The browser and the server take some of the processor, and make its timing less even.
_SHARE, _SPARE_MS = 0.8, 20
# Older blocks than these would come back too late to be played.
_WAITING_BLOCKS = 2
# A tab that sends nothing for this long has gone without a word.
_GONE_SECONDS = 15
# A tab that starts again closes its socket and opens another, and either may arrive first.
_CLOSING_TENTHS = 20
# A voice that is still loading for a closed socket would spoil the next one's trial.
_loading = threading.Lock()


def live_route(host: Host) -> WebSocketRoute:
    async def serve(socket: WebSocket) -> None:
        ticket, rate = (socket.query_params.get(name, "") for name in ("ticket", "rate"))
        if not ((found := ISSUED.get(ticket)) and rate.isdecimal() and len(rate) < 7):
            return await socket.close()
        await socket.accept()
        use_language(language_of(socket))
        try:
            await _Call(socket, found).run(host, int(rate))
        except WebSocketDisconnect:
            pass
        except Exception as error:
            with suppress(WebSocketDisconnect, RuntimeError):
                await socket.send_json({"error": markup.told(markup.error_message(error))})

    return WebSocketRoute("/live", serve)


class _Call:
    def __init__(self, socket: WebSocket, ticket: Ticket) -> None:
        self.socket, self.ticket, (self.name, self.options) = socket, ticket, ticket.live
        self.voice = ticket.tasks.voice(self.name)
        self.notices = deque[str]()
        self.waiting = asyncio.Queue[bytes](_WAITING_BLOCKS)
        self.heard_at, self.wants_switch, self.has_ended = 0.0, False, False

    async def run(self, host: Host, rate: int) -> None:
        try:
            await _until_one_ends(self._listen(), self._speak(host, rate))
        finally:
            self.has_ended = True

    async def _speak(self, host: Host, rate: int) -> None:
        for _tenth in range(_CLOSING_TENTHS):
            await asyncio.sleep(0.1 * host.is_live())
        with host.streaming() as seconds:
            self.stream = await asyncio.to_thread(self._load, rate)
            gc.freeze()  # Collecting among the imports' objects would take several blocks' time.
            self.heard_at = time.monotonic()
            await self._report()
            await _until_one_ends(self._convert(), self._follow(self.heard_at + seconds))

    def _load(self, rate: int) -> Stream:
        monitor = Monitor(notify=self.notices.append, should_stop=lambda: self.has_ended)
        with _loading:
            if self.has_ended:
                raise Stopped
            return Stream(
                self.ticket.workspace, self.name, self.options, rate, None, monitor, _SHARE
            )

    async def _listen(self) -> None:
        while True:
            message, self.heard_at = await self.socket.receive(), time.monotonic()
            if text := message.get("text"):
                self.wants_switch |= text == "switch"
                if text == "ping":
                    await self.socket.send_json({"pong": True})
                continue
            if not message.get("bytes"):
                return
            if self.waiting.full():
                self.waiting.get_nowait()
            self.waiting.put_nowait(message["bytes"])

    async def _convert(self) -> None:
        while True:
            message = await self.waiting.get()
            if len(message) != _HEADER_BYTES + 2 * self.stream.block_samples:
                return
            heard = np.frombuffer(message, "<i2", offset=_HEADER_BYTES) / _FULL_SCALE
            made = await asyncio.to_thread(self.stream.process, heard)
            samples = (made * _FULL_SCALE).round().astype("<i2")
            await self.socket.send_bytes(message[:_HEADER_BYTES] + samples.tobytes())

    async def _follow(self, deadline: float) -> None:
        """Apply what is chosen on the page, and send the figures, until the time is up."""
        while time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            if time.monotonic() - self.heard_at > _GONE_SECONDS:
                return
            await asyncio.to_thread(self._change)
            await self._report()
        raise VoicewrightError(_("Your turn is over. Start again, unless someone else is live."))

    def _change(self) -> None:
        """Follow the options and a new name. The voice changes only when the user asks."""
        ticket, voice = self.ticket, self.voice
        with ticket.tasks.lock:  # A rename holds this.
            if not ticket.workspace.voice_path(voice.name).exists():
                raise VoicewrightError("“{name}” is gone, so Live has stopped.", name=voice.name)
        shown, options = ticket.live
        if is_switching := bool(self.wants_switch and shown):
            voice = ticket.tasks.voice(shown)
        if shown != voice.name:  # The page offers the speakers of the voice that it shows.
            options = replace(options, speaker=self.options.speaker)
        self.wants_switch, is_other = False, is_switching or voice.name != self.name
        if is_other or options != self.options:
            try:
                self.stream.change(voice.name if is_other else None, options)
                self.voice = voice
            except VoicewrightError as error:  # The stream goes on as it was.
                self.notices.append(str(error))
            self.name, self.options = self.voice.name, options

    async def _report(self) -> None:
        while self.notices:
            await self.socket.send_json({"notice": markup.told(self.notices.popleft())})
        stream = self.stream
        figures: dict[str, Any] = {"block": stream.block_samples}
        figures |= {"allowed_ms": stream.allowed_ms + _SPARE_MS}
        figures |= {"look_ahead_ms": stream.look_ahead_ms, "load": stream.load, "voice": self.name}
        await self.socket.send_json({"stream": figures})


async def _until_one_ends(*work: Coroutine[Any, Any, None]) -> None:
    tasks = list(map(asyncio.create_task, work))
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
