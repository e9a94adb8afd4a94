"""Identify the visitor behind every request to a Space, and keep them to their own files.

Gradio hands any file in its cache to anyone, and takes any such file as an input.
"""

import json
import re
import secrets
import time
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.types import Message as Event

from runtime.hardware.machine import GB
from runtime.hardware.system import free_disk_bytes
from runtime.messages import Message
from voicewright._language import _, current_language, language_of, translate, use_language
from voicewright._server.middleware import FOR_PROGRAMS, is_login, replay_body
from voicewright._server.space.visitors import Visitor, Visitors, space_limit

COOKIE = "voicewright_visitor"
# What visitors see in place of the folder that holds their files.
ALIAS = "/files/"
_TOKEN = re.compile(r"[0-9a-f]{32}")
_FILE_ROUTE = re.compile(r"(.*?/file[=/])(.*)", re.DOTALL)
_SESSION_ROUTE = re.compile(r"/(?:heartbeat|stream)/([^/]+)")
_UPLOAD_ROUTE = "/gradio_api/upload"
_JSON_ROUTES = re.compile(r"/gradio_api/(queue/join|cancel|reset|call/[\w/]+)/?")
_MAX_JSON_BYTES = 1 << 20
# A call takes its uploads at once. Those that none has taken by then must not block the visitor.
_UNUSED_SECONDS = 60
_CHECKED, _CHECK_SECONDS = "cookie-check", 30
_NO_COOKIE = """<!doctype html><html lang="{language}"><meta charset="utf-8">
<title>Voicewright</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<main style="font: 18px/1.5 system-ui; max-width: 30em; margin: 4em auto; padding: 1em">
<h1>Voicewright</h1><p>{cause}</p><p><a href="./" target="_blank">{cure}</a></p></main>"""
NEEDS_COOKIE = Message("This Space needs its cookie. Open it in a tab of its own.")
_NOT_YOURS = Message("That is not yours, or it has been deleted. Upload or make it again.")
_TOO_MUCH, _DISK_FULL = "too-much.refused", "disk-full.refused"


def refusal_of(upload: str) -> Message | None:
    """Return why an upload was refused, if a file of that name stands in for it."""
    too_much = Message(
        "A visitor may upload {megabytes} MB at once. Add fewer files at a time, or try FLAC.",
        megabytes=f"{space_limit('uploads_mb'):g}",
    )
    disk_full = Message("This Space is busy: its disk is full. Try again later.")
    return {_TOO_MUCH: too_much, _DISK_FULL: disk_full}.get(upload)


class _Refusal(Exception):
    def __init__(self, words: object, status: int = 403) -> None:
        self.words, self.status = str(words), status

    def response(self, request: Request) -> Response:
        """Gradio's page reads every answer to a call as JSON, and shows its `error`."""
        use_language(language_of(request))
        if _JSON_ROUTES.fullmatch(request.scope["path"]):
            return JSONResponse({"error": translate(self.words)}, self.status)
        return PlainTextResponse(translate(self.words), self.status)


@dataclass(frozen=True)
class VisitorMiddleware:
    app: ASGIApp
    visitors: Visitors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Programs have a key instead of the cookie, and their routes check that.
        if scope["type"] != "http" or scope["path"].startswith(f"{FOR_PROGRAMS}/"):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        token = request.cookies.get(COOKIE, "")
        try:
            if _TOKEN.fullmatch(token):
                await self._dispatch(request, self.visitors.seen(token), send)
            elif _opens_the_page(request):
                await _cookie_check(request)(scope, receive, _with_new_cookie(request, send))
            elif is_login(scope):
                await self.app(scope, receive, _partitioned(send))
            elif request.method in ("GET", "HEAD") and not _is_personal(request):
                await self.app(scope, receive, _with_new_cookie(request, send))
            else:
                raise _Refusal(NEEDS_COOKIE)
        except _Refusal as refusal:
            await refusal.response(request)(scope, receive, send)

    async def _dispatch(self, request: Request, visitor: Visitor, send: Send) -> None:
        scope, receive, route = dict(request.scope), request.receive, request.scope["path"]
        if route == "/" and _CHECKED in request.query_params:  # People share what the bar shows.
            query = request.url.remove_query_params(_CHECKED).query
            return await RedirectResponse(f"./?{query}" if query else "./")(scope, receive, send)
        self._claim(_session_in(request), visitor)
        if wanted := _FILE_ROUTE.fullmatch(route):
            scope["path"] = wanted[1] + self._own_path(wanted[2], visitor)
            return await self.app(scope, receive, send)
        if is_login(scope):
            return await self.app(scope, receive, _partitioned(send))
        if request.method == "POST" and route == _UPLOAD_ROUTE:
            return await self._upload(request, visitor, send)
        if request.method == "POST" and _JSON_ROUTES.fullmatch(route):
            receive = replay_body(await self._check_body(request, visitor), receive)
        elif request.method not in ("GET", "HEAD"):
            raise _Refusal("This Space does not offer that.")
        await self.app(scope, receive, self._with_aliases(send))

    async def _upload(self, request: Request, visitor: Visitor, send: Send) -> None:
        size, max_mb = _stated_size(request), space_limit("uploads_mb")
        if not visitor.arriving_bytes and time.time() - visitor.uploaded_at > _UNUSED_SECONDS:
            self.visitors.release(visitor, list(visitor.uploads.elements()))
        if visitor.uploaded_bytes() + size > max_mb * 1e6:
            return await self._refuse_upload(request, visitor, send, _TOO_MUCH, 413)
        if free_disk_bytes(self.visitors.folder) - size < space_limit("least_free_gb") * GB:
            return await self._refuse_upload(request, visitor, send, _DISK_FULL, 503)
        send_aliased, status = self._with_aliases(send), 0

        async def record_uploads(message: Event) -> None:
            nonlocal status
            status = message.get("status", status)
            if status == 200 and message.get("body"):
                visitor.uploads.update(map(Path, json.loads(message["body"])))
            await send_aliased(message)

        visitor.arriving_bytes += size
        try:
            await self.app(request.scope, request.receive, record_uploads)
        finally:
            visitor.arriving_bytes -= size
            visitor.uploaded_at = time.time()

    async def _refuse_upload(
        self, request: Request, visitor: Visitor, send: Send, name: str, status: int
    ) -> None:
        """Gradio's clients show a refused upload as a bare status, so they get an empty stand-in.

        The call that it is given to then says the reason.
        """
        agent = request.headers.get("user-agent", "")
        if "gradio_client" not in agent and "upload_id" not in request.query_params:
            raise _Refusal(refusal_of(name), status)
        (folder := self.visitors.folder / secrets.token_hex(20)).mkdir()
        (folder / name).touch()
        visitor.uploads[folder / name] += 1
        answer = JSONResponse([f"{ALIAS}{folder.name}/{name}"])
        await answer(request.scope, request.receive, send)

    async def _check_body(self, request: Request, visitor: Visitor) -> bytes:
        def check(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {name: check(each, name) for name, each in value.items()}
            if isinstance(value, list):
                return [check(each) for each in value]
            if key == "session_hash" and value is not None:
                self._claim(str(value), visitor)
            if isinstance(value, str) and (key == "path" or value.startswith(ALIAS)):
                return self._own_path(value, visitor)
            return value

        if _stated_size(request) > _MAX_JSON_BYTES:
            raise _Refusal(Message("That request is too large. Give a shorter text."), 413)
        try:
            return json.dumps(check(await request.json())).encode()
        except (ValueError, RecursionError) as error:
            raise _Refusal("That request is not valid JSON.", 400) from error

    def _own_path(self, alias: str, visitor: Visitor) -> str:
        path = self.visitors.folder / alias.removeprefix(ALIAS)
        if not alias.startswith(ALIAS) or "\0" in alias or not visitor.owns(path):
            raise _Refusal(_NOT_YOURS)
        return str(path)

    def _claim(self, session: str | None, visitor: Visitor) -> None:
        if session and not self.visitors.claim(session, visitor):
            raise _Refusal(_NOT_YOURS)

    def _with_aliases(self, send: Send) -> Send:
        """Hide the visitors' folder in answers. Gradio sends each JSON body or event whole."""
        folder, is_data = f"{self.visitors.folder}/".encode(), False

        async def send_aliased(message: Event) -> None:
            nonlocal is_data
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                kind = headers.get("content-type", "")
                if is_data := kind.startswith(("application/json", "text/event-stream")):
                    del headers["content-length"]
            elif is_data and "body" in message:
                message["body"] = message["body"].replace(folder, ALIAS.encode())
            await send(message)

        return send_aliased


def _opens_the_page(request: Request) -> bool:
    is_shown = request.headers.get("sec-fetch-dest") in ("document", "iframe")
    return request.method == "GET" and request.scope["path"] == "/" and is_shown


def _cookie_check(request: Request) -> Response:
    """Ask once more with a new cookie. A page that gets none would only pile up errors."""
    asked_at, now = request.query_params.get(_CHECKED, "")[:12], round(time.time())
    if not (asked_at.isdecimal() and abs(now - int(asked_at)) < _CHECK_SECONDS):
        return RedirectResponse("?" + request.url.include_query_params(**{_CHECKED: now}).query)
    use_language(language_of(request))
    cause = _(
        "This Space needs a cookie to keep your files apart from other visitors', and your "
        "browser does not allow one here."
    )
    page = _NO_COOKIE.format(
        language=current_language().replace("_", "-"),
        cause=escape(cause),
        cure=escape(_("Open it in a tab of its own")),
    )
    return HTMLResponse(page, headers={"cache-control": "no-store"})


def _partitioned(send: Send) -> Send:
    """Let Gradio's cookie of a login be kept in a frame on another site."""

    async def send_partitioned(message: Event) -> None:
        if message["type"] == "http.response.start":
            for index, (name, value) in enumerate(message["headers"]):
                if name == b"set-cookie" and b"Secure" in value:
                    message["headers"][index] = name, value + b"; Partitioned"
        await send(message)

    return send_partitioned


def _session_in(request: Request) -> str | None:
    in_route = _SESSION_ROUTE.search(request.scope["path"])
    return in_route[1] if in_route else request.query_params.get("session_hash")


def _is_personal(request: Request) -> bool:
    route = request.scope["path"]
    return bool(_session_in(request) or _FILE_ROUTE.fullmatch(route) or "/call/" in route)


def _stated_size(request: Request) -> int:
    if not (stated := request.headers.get("content-length", "")).isdecimal():
        raise _Refusal("The request does not say how large it is.", 411)
    return int(stated)


def _with_new_cookie(request: Request, send: Send) -> Send:
    """Set a cookie, but only with the page or its configuration, or other files would race to."""
    if request.scope["path"].rstrip("/") not in ("", "/config"):
        return send
    # A Space is shown in a frame on another site, where only a partitioned cookie is kept.
    is_secure = request.headers.get("x-forwarded-proto", request.url.scheme) == "https"
    reach = "SameSite=None; Secure; Partitioned" if is_secure else "SameSite=Lax"
    cookie = f"{COOKIE}={secrets.token_hex(16)}; Path=/; HttpOnly; {reach}"

    async def send_with_cookie(message: Event) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return send_with_cookie
