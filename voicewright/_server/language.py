"""Make Gradio's own few words, such as "Record", follow the language that the page is in.

Gradio reads the browser's first language once, before any script of ours runs.
"""

from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voicewright._page.language import language_of

_SCRIPT = '<head><script>Object.defineProperty(navigator, "language", {{ value: "{}" }})</script>'


@dataclass(frozen=True)
class GradioLanguage:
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
