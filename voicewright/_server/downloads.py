"""Answer a link to a file that is gone with a sentence. Gradio's own answer shows its path."""

import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voicewright._language import _, use_language
from voicewright._page.language import language_of

_FILE_ROUTE = re.compile(r"/file[=/](?:.*[/\\])?(.*)", re.DOTALL)


@dataclass(frozen=True)
class MissingFiles:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (wanted := _FILE_ROUTE.search(scope["path"])):
            return await self.app(scope, receive, send)
        refusal = None

        async def send_unless_refused(message: Message) -> None:
            nonlocal refusal
            if message.get("status") in (403, 404):
                is_gradios = "json" in Headers(raw=message["headers"]).get("content-type", "")
                refusal = message["status"] if is_gradios else None
            if not refusal:
                await send(message)

        await self.app(scope, receive, send_unless_refused)
        if refusal:
            use_language(language_of(HTTPConnection(scope)))
            words = _("“{name}” is not here any more. Make or export it again.", name=wanted[1])
            await PlainTextResponse(words, refusal)(scope, receive, send)
