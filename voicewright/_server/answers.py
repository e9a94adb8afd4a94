"""Run slow work in a thread of its own, and send what it yields as it comes."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Callable, Generator
from concurrent.futures import CancelledError
from contextlib import closing, suppress

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from runtime.messages import Monitor, Stopped

Work = Callable[[Monitor], Generator[bytes, None, None]]
# That is more than a text has sentences, so a slow listener keeps nobody else waiting.
_HELD_PARTS = 2048
_GONE = 499


class _Answer(StreamingResponse):
    def __init__(self, parts: AsyncIterator[bytes], ended: Callable[[], None], kind: str) -> None:
        super().__init__(parts, media_type=kind, headers={"cache-control": "no-store"})
        self.ended = ended

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self.ended()


async def answer(
    request: Request, work: Work, media_type: str, notices: list[str], held: int = _HELD_PARTS
) -> Response:
    """Wait for the first part, so that an error before it can still choose the status.

    The work stops when the caller goes. A later error breaks the connection off.
    """
    loop, has_ended = asyncio.get_running_loop(), threading.Event()
    queue = asyncio.Queue[bytes | Exception | None](held)

    def put(part: bytes | Exception | None) -> None:
        waiting = asyncio.run_coroutine_threadsafe(queue.put(part), loop)
        while not has_ended.is_set():
            with suppress(TimeoutError):
                return waiting.result(0.2)
        waiting.cancel()
        raise Stopped

    def run() -> None:
        with suppress(Stopped, CancelledError):
            try:
                with closing(
                    work(Monitor(notify=notices.append, should_stop=has_ended.is_set))
                ) as parts:
                    for part in filter(None, parts):
                        put(part)
            except Exception as error:
                put(error)
            else:
                put(None)

    async def parts(part: bytes | Exception | None) -> AsyncIterator[bytes]:
        while part is not None:
            if isinstance(part, Exception):
                raise part
            yield part
            part = await queue.get()

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    first, leaving = asyncio.ensure_future(queue.get()), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([first, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        if first.cancel():
            has_ended.set()
    if has_ended.is_set():
        return Response(status_code=_GONE)
    if isinstance(part := first.result(), Exception):
        raise part
    return _Answer(parts(part), has_ended.set, media_type)
