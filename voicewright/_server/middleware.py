"""Mend the answers that Gradio gives by itself, so that they suit the visitor."""

import re
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voicewright._language import _, use_language
from voicewright._page.language import language_of

_FILE_ROUTE = re.compile(r"/file[=/](?:.*[/\\])?(.*)", re.DOTALL)

_SCRIPT = '<head><script>Object.defineProperty(navigator, "language", {{ value: "{}" }})</script>'


@dataclass(frozen=True)
class MissingFiles:
    """This answers a link to a file that is gone with a sentence. Gradio's shows its path."""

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


@dataclass(frozen=True)
class GradioLanguage:
    """This makes Gradio's own words, such as "Record", follow the page's language.

    Gradio reads the browser's first language once, before any script of ours runs.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != "/":
            return await self.app(scope, receive, send)
        script = _SCRIPT.format(language_of(HTTPConnection(scope)).replace("_", "-")).encode()
        del MutableHeaders(scope=scope)["accept-encoding"]

        async def send_with_script(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            elif "body" in message:
                message["body"] = message["body"].replace(b"<head>", script, 1)
            await send(message)

        await self.app(scope, receive, send_with_script)
