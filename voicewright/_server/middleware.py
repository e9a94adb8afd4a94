"""Decide who may reach the page, and mend the answers that Gradio gives by itself."""

import ipaddress
import json
import re
import secrets
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.types import Message as Event
from starlette.websockets import WebSocketClose

from runtime.messages import Message, VoicewrightError
from voicewright._language import _, language_of, translate, use_language

# These routes fetch a web address on the visitor's behalf.
_RELAYING = re.compile(r"/(proxy=|file[=/]\s*https?:)", re.IGNORECASE)

_FILE_ROUTE = re.compile(r"/file[=/](?:.*[/\\])?(.*)", re.DOTALL)

FOR_PROGRAMS = "/v1"
LOGIN_HINT = Message("Type the password that Voicewright was started with. It needs no name.")
# Gradio times each control's wait on every frame, and for ever if the control is hidden meanwhile.
# The page shows no such time.
_SCRIPT = """<head><script>
Object.defineProperty(navigator, "language", {{ value: "{}" }});
window.requestAnimationFrame = ((next) => (draw) =>
  new Error().stack.includes("/statustracker-") ? 0 : next(draw))(requestAnimationFrame);
</script>"""


@dataclass(frozen=True, kw_only=True)
class Access:
    host: str
    password: str | None = None
    open_to_all: bool = False

    def __post_init__(self) -> None:
        if self.is_private and not is_loopback(self.host):
            raise VoicewrightError(
                f"On {self.host}, other computers could use and delete your voices. Set "
                "VOICEWRIGHT_PASSWORD or give --password, or allow that with --no-password."
            )

    @property
    def is_private(self) -> bool:
        """Return whether the page is only for this computer: no password, and not open to all."""
        return not (self.password or self.open_to_all)

    def check_password(self, user: str, password: str) -> bool:
        return secrets.compare_digest(password.encode(), (self.password or "").encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class HostCheck:
    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket" and (self._refusal(scope) or is_cross_site(scope)):
            return await WebSocketClose()(scope, receive, send)
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        if not refusal and is_login(scope):
            scope, receive = await _complete_login(Request(scope, receive))
        await (PlainTextResponse(refusal, 403) if refusal else self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        if _RELAYING.search(scope["path"]):
            return "Voicewright hands out only its own results."
        # A web site can point its own name at this computer, and so reach the page in a browser.
        name = re.sub(r":\d+$", "", Headers(scope=scope).get("host", ""))
        if self.access.is_private and not is_loopback(name):
            return (
                "To reach Voicewright under this name, start it with --password or --no-password."
            )
        return None


def is_cross_site(scope: Scope) -> bool:
    """A browser lets any site post or open a socket anywhere, and only says which site it is."""
    headers = Headers(scope=scope)
    own = headers.get("host"), headers.get("x-forwarded-host")
    return "origin" in headers and headers["origin"].partition("://")[2] not in own


def is_login(scope: Scope) -> bool:
    return scope.get("method") == "POST" and scope["path"].rstrip("/") == "/login"


def replay_body(body: bytes, receive: Receive) -> Receive:
    waiting = [{"type": "http.request", "body": body}]

    async def replay() -> Event:
        return waiting.pop() if waiting else await receive()

    return replay


async def _complete_login(request: Request) -> tuple[Scope, Receive]:
    """Fill in empty boxes, for which Gradio would say nothing. The user name does not matter."""
    async with request.form(max_files=0, max_fields=4) as form:
        typed = {"username": form.get("username") or "-", "password": form.get("password") or "\0"}
    body, scope = urlencode(typed).encode(), dict(request.scope)
    headers = MutableHeaders(scope=scope)
    headers["content-type"] = "application/x-www-form-urlencoded"
    headers["content-length"] = str(len(body))
    return scope, replay_body(body, request.receive)


@dataclass(frozen=True)
class MissingFiles:
    """This answers a link to a file that is gone with a sentence. Gradio's shows its path."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (wanted := _FILE_ROUTE.search(scope["path"])):
            return await self.app(scope, receive, send)
        refusal = None

        async def send_unless_refused(message: Event) -> None:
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
class FirstScript:
    """This gives Gradio's own words and the login the page's language, and stops its timers.

    Gradio reads what that needs once, before any other script of ours runs.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != "/":
            return await self.app(scope, receive, send)
        use_language(code := language_of(HTTPConnection(scope)))
        script = _SCRIPT.format(code.replace("_", "-")).encode()
        hints = LOGIN_HINT.encode(), json.dumps(translate(LOGIN_HINT))[1:-1].encode()
        del MutableHeaders(scope=scope)["accept-encoding"]

        async def send_with_script(message: Event) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            elif "body" in message:
                message["body"] = message["body"].replace(b"<head>", script, 1).replace(*hints)
            await send(message)

        await self.app(scope, receive, send_with_script)
