"""Serve the socket through which the page's Live converts a microphone. It is internal.

Each message of sound is a block's number and its 16-bit samples, and is answered alike. Text that
comes in is a ping, and text that goes out is JSON.
"""

import asyncio
import gc
import time
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from runtime.messages import Monitor, VoicewrightError
from voicewright._api.conversion.live import Stream
from voicewright._language import _, language_of, use_language
from voicewright._page.host import ISSUED, Host, Ticket
from voicewright._page.widgets import markup

_HEADER_BYTES, _FULL_SCALE = 4, 32767
# The browser and the server take some of the processor, and make its timing less even.
_SHARE, _SPARE_MS = 0.8, 50
# Older blocks than these would come back too late to be played.
_WAITING_BLOCKS = 2
# A tab that sends nothing for this long has gone without a word.
_GONE_SECONDS = 15


def live_route(host: Host) -> WebSocketRoute:
    async def serve(socket: WebSocket) -> None:
        ticket, rate = (socket.query_params.get(name, "") for name in ("ticket", "rate"))
        if not ((found := ISSUED.get(ticket)) and rate.isdecimal() and len(rate) < 7):
            return await socket.close()
        await socket.accept()
        use_language(language_of(socket))
        try:
            with host.streaming() as seconds:
                await _Call(socket, found).run(int(rate), seconds)
        except (WebSocketDisconnect, TimeoutError):
            pass
        except Exception as error:
            with suppress(WebSocketDisconnect, RuntimeError):
                await socket.send_json({"error": markup.told(markup.error_message(error))})

    return WebSocketRoute("/live", serve)


class _Call:
    def __init__(self, socket: WebSocket, ticket: Ticket) -> None:
        self.socket, self.ticket, self.current = socket, ticket, ticket.wanted
        self.notices = deque[str]()
        self.waiting = asyncio.Queue[bytes](_WAITING_BLOCKS)

    async def run(self, rate: int, seconds: float) -> None:
        monitor = Monitor(notify=self.notices.append)
        self.stream = await asyncio.to_thread(
            Stream, self.ticket.workspace, *self.current, rate, None, monitor, _SHARE
        )
        gc.freeze()  # Collecting among the imports' objects would take several blocks' time.
        await self._report()
        work = self._listen(), self._convert(), self._follow(time.monotonic() + seconds)
        tasks = list(map(asyncio.create_task, work))
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()

    async def _listen(self) -> None:
        while True:
            message = await asyncio.wait_for(self.socket.receive(), _GONE_SECONDS)
            if message.get("text"):
                await self.socket.send_json({"pong": True})
                continue
            if len(message.get("bytes") or b"") != _HEADER_BYTES + 2 * self.stream.block_samples:
                return
            if self.waiting.full():
                self.waiting.get_nowait()
            self.waiting.put_nowait(message["bytes"])

    async def _convert(self) -> None:
        while True:
            message = await self.waiting.get()
            heard = np.frombuffer(message, "<i2", offset=_HEADER_BYTES) / _FULL_SCALE
            made = await asyncio.to_thread(self.stream.process, heard)
            samples = (made * _FULL_SCALE).round().astype("<i2")
            await self.socket.send_bytes(message[:_HEADER_BYTES] + samples.tobytes())

    async def _follow(self, deadline: float) -> None:
        """Apply what is chosen on the page, and send the figures, until the time is up."""
        while time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            if (wanted := self.ticket.wanted) != self.current:
                voice = None if wanted[0] == self.current[0] else wanted[0]
                try:
                    await asyncio.to_thread(self.stream.change, voice, wanted[1])
                except VoicewrightError as error:  # The stream goes on as it was.
                    self.notices.append(str(error))
                self.current = wanted
            await self._report()
        raise VoicewrightError(_("Your turn is over. Start again, unless someone else is live."))

    async def _report(self) -> None:
        while self.notices:
            await self.socket.send_json({"notice": markup.told(self.notices.popleft())})
        stream = self.stream
        figures: dict[str, Any] = {"block": stream.block_samples, "spare_ms": _SPARE_MS}
        figures |= {"look_ahead_ms": stream.look_ahead_ms, "load": stream.load}
        await self.socket.send_json({"stream": figures})
