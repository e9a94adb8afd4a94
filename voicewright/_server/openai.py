"""Speak OpenAI's protocol for speech to other programs, and convert a clip that they post."""

import base64
import json
import mimetypes
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from infer.audio.streaming import STREAM_FORMATS, encoded
from infer.options import ConvertOptions
from infer.tts import voices
from infer.tts.languages import LANGUAGES
from infer.tts.lines import Line, lines_of_text
from runtime.files.archives import is_zip
from runtime.files.storage import scratch_folder
from runtime.messages import Monitor, Stopped, VoicewrightError, WriteError, sentences
from voicewright._api.conversion.clips import Converter
from voicewright._api.conversion.runner import new_batch, run_batch
from voicewright._api.conversion.speech import AUTO, reader_for
from voicewright._language import language_of, use_language
from voicewright._page.host import Busy, Host, too_large
from voicewright._page.widgets import markup
from voicewright._server.answers import answer
from voicewright._server.endpoints import parse_options
from voicewright._server.middleware import FOR_PROGRAMS, Access, is_cross_site

# OpenAI's own rate, which a caller of raw samples counts on.
RATE = 24_000
_MOST_CALLS, _RETRY_SECONDS = 16, 5
_MAX_JSON_BYTES, _BLOCK_BYTES, _HELD_BLOCKS = 1 << 16, 1 << 18, 8
_KINDS = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}

Handler = Callable[[Request, list[str]], Awaitable[Response]]


class _VoiceId(BaseModel):
    id: str


class _Speech(BaseModel):
    model: str
    input: Annotated[str, Field(min_length=1, max_length=4096)]
    voice: str | _VoiceId
    instructions: str | None = None
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] | None = None
    speed: Annotated[float, Field(ge=0.25, le=4)] | None = None
    stream_format: Literal["audio", "sse"] | None = None


class _Refusal(VoicewrightError):
    def __init__(self, words: str, status: int = 400, param: str = "", code: str = "") -> None:
        super().__init__(words)
        self.status, self.param, self.code = status, param, code


def speech_routes(host: Host, access: Access) -> Mount:
    calls = _Calls(host, access)
    handlers: dict[str, tuple[str, Handler]] = {
        "/audio/speech": ("POST", calls.speech),
        "/audio/conversion": ("POST", calls.conversion),
        "/audio/voices": ("GET", calls.voices),
        "/audio/models": ("GET", _models),
        "/models": ("GET", _models),
        "/models/{name}": ("GET", _model),
    }
    routes = [Route(p, partial(calls.guarded, h), methods=[m]) for p, (m, h) in handlers.items()]
    other = Route("/{rest:path}", partial(calls.guarded, _unknown), methods=["GET", "POST"])
    return Mount(FOR_PROGRAMS, routes=[*routes, other])


class _Calls:
    def __init__(self, host: Host, access: Access) -> None:
        self.host, self.access, self.waiting = host, access, 0

    async def guarded(self, handle: Handler, request: Request) -> Response:
        use_language(language_of(request))
        notices: list[str] = []
        self.waiting += 1
        try:
            self._admit(request)
            if request.method == "POST" and self.waiting > _MOST_CALLS:
                raise Busy("Too many calls are waiting. Try again in a few seconds.")
            return await handle(request, notices)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            return _error(error, notices)
        finally:
            self.waiting -= 1

    def _admit(self, request: Request) -> None:
        if is_cross_site(request.scope):
            raise _Refusal("A page of another site may not call Voicewright.", 403)
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        # Headers are read as Latin-1, and a password may have any letters.
        key = key.strip().encode("latin-1").decode(errors="replace")
        password = self.host.admit(key if scheme.lower() == "bearer" else "")
        if password is None or (
            self.access.password and not self.access.check_password("", password)
        ):
            cure = "the password that Voicewright was started with"
            cure = (
                "any password and then the key that the page shows" if self.host.is_public else cure
            )
            raise _Refusal(f"The API key is wrong. Give {cure}.", 401, code="invalid_api_key")

    async def voices(self, request: Request, notices: list[str]) -> Response:
        names = self.host.workspace.voice_paths()
        listed = [{"id": name, "name": name, "object": "audio.voice"} for name in names]
        return JSONResponse({"object": "list", "data": listed, "voices": listed})

    async def speech(self, request: Request, notices: list[str]) -> Response:
        body = b""
        async for part in request.stream():
            if len(body := body + part) > _MAX_JSON_BYTES:
                raise _Refusal(
                    "The request is too large. Give at most 4096 characters.", param="input"
                )
        try:
            asked = _Speech.model_validate_json(body)
        except ValidationError as error:
            [first, *_] = error.errors()
            field = str(next(iter(first["loc"]), ""))
            raise _Refusal(f"{field or 'The request'}: {first['msg']}.", param=field) from error
        voice = self._voice(asked.voice if isinstance(asked.voice, str) else asked.voice.id)
        try:
            lines = lines_of_text(asked.input)
        except VoicewrightError as error:
            raise _Refusal(error.args[0], param="input") from error
        kind = STREAM_FORMATS[asked.response_format or "mp3"]

        def work(monitor: Monitor) -> Generator[bytes, None, None]:
            with self.host.converting([], monitor):
                parts = encoded(self._spoken(asked, lines, voice, monitor), RATE, kind)
                yield from _events(parts, asked.input) if asked.stream_format == "sse" else parts

        media_type = "text/event-stream" if asked.stream_format == "sse" else kind.media_type
        return await answer(request, work, media_type, notices)

    def _spoken(
        self, asked: _Speech, lines: list[Line], voice: str, monitor: Monitor
    ) -> Iterator[Any]:
        from infer.tts import timeline  # Late: slow to import.

        workspace, speed, most = self.host.workspace, asked.speed or 1, self.host.clip_seconds
        timeline.refuse_if_too_long(lines, speed, most)
        choice = self.host.reader(asked.model if _is_reader(asked.model) else AUTO, lines)
        reader = reader_for(workspace, lines, voice, choice, speed, monitor)
        options = ConvertOptions(sample_rate=RATE)
        converter = Converter(workspace, voice, options, should_stop=monitor.should_stop)
        for sound in timeline.streamed(reader.prepared(lines, monitor.notify), reader.read, most):
            yield converter.convert_array(sound, timeline.RATE)[0]

    async def conversion(self, request: Request, notices: list[str]) -> Response:
        host, given = self.host, dict(request.query_params)
        workspace, voice = host.workspace, self._voice(given.pop("voice", ""))
        options = parse_options(
            ConvertOptions, {name: _typed(text) for name, text in given.items()}
        )
        host.check_quota()
        with ExitStack() as stack:
            clip = stack.enter_context(scratch_folder(workspace.root)) / "clip"
            await _save(request, clip, host.file_megabytes)
            cleanup = stack.pop_all()

        def work(monitor: Monitor) -> Generator[bytes, None, None]:
            with cleanup:
                with host.converting([clip], monitor, options.preview):
                    if is_zip(clip):
                        raise _Refusal("This call returns one file. Give one clip, not a zip.")
                    out = clip.with_name("out")
                    batch = new_batch(workspace, clip, voice, out, options, monitor.notify)
                    if not (done := run_batch(workspace, batch, monitor)):
                        raise Stopped
                with done[0].result.open("rb") as file:
                    yield from iter(partial(file.read, _BLOCK_BYTES), b"")

        named = None if options.like_source else f"clip.{options.format or 'wav'}"
        media_type = (named and mimetypes.guess_type(named)[0]) or "application/octet-stream"
        return await answer(request, work, media_type, notices, _HELD_BLOCKS)

    def _voice(self, name: str) -> str:
        known = self.host.workspace.voice_paths()
        found = [each for each in known if each.casefold() == name.strip().casefold()]
        if name not in known and len(found) != 1:
            cure = f"Choose one of: {', '.join(known)}" if known else "Train or import one first"
            words = f"There is no voice named “{name[:60]}”. {cure}."
            raise _Refusal(words, 404, "voice", "voice_not_found")
        return name if name in known else found[0]


async def _save(request: Request, to: Path, megabytes: float) -> None:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise _Refusal("Send the clip itself as the body, as curl's --data-binary does.")
    stated, most = request.headers.get("content-length", ""), megabytes * 1e6
    refusal = _Refusal(too_large(to.name, megabytes), 413)
    if stated.isdecimal() and int(stated) > most:
        raise refusal
    with to.open("wb") as file:
        async for part in request.stream():
            if file.tell() + len(part) > most:
                raise refusal
            file.write(part)


def _typed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _events(parts: Iterator[bytes], text: str) -> Iterator[bytes]:
    def event(kind: str, **fields: Any) -> bytes:
        return f"data: {json.dumps({'type': f'speech.audio.{kind}', **fields})}\n\n".encode()

    for part in filter(None, parts):
        yield event("delta", audio=base64.b64encode(part).decode())
    # Nothing here counts in tokens, so they are the text's characters.
    count = len(text)
    yield event("done", usage={"input_tokens": count, "output_tokens": 0, "total_tokens": count})


def _is_reader(model: str) -> bool:
    return model in LANGUAGES or voices.is_name(model)


def _described(model: str) -> dict[str, Any]:
    return {"id": model, "object": "model", "created": 0, "owned_by": "voicewright"}


async def _models(request: Request, notices: list[str]) -> Response:
    listed = [_described(each) for each in (AUTO, *voices.usual_readers())]
    return JSONResponse({"object": "list", "data": listed, "models": listed})


async def _model(request: Request, notices: list[str]) -> Response:
    if (name := request.path_params["name"]) != AUTO and not _is_reader(name):
        raise _Refusal(f"There is no model “{name[:60]}”.", 404, "model", "model_not_found")
    return JSONResponse(_described(name))


async def _unknown(request: Request, notices: list[str]) -> Response:
    raise _Refusal(f"Voicewright does not offer {request.method} {request.url.path[:80]}.", 404)


def _error(error: Exception, notices: list[str]) -> Response:
    is_theirs = isinstance(error, VoicewrightError) and not isinstance(error, WriteError)
    status = 429 if isinstance(error, Busy) else getattr(error, "status", 400 if is_theirs else 500)
    causes = (each for each in notices if getattr(each, "id", "") != voices.READER_IS.id)
    fields = {
        "message": markup.told(sentences(*causes, markup.error_message(error))),
        "type": _KINDS.get(status, "invalid_request_error"),
        "param": getattr(error, "param", "") or None,
        "code": "rate_limit_exceeded" if status == 429 else getattr(error, "code", "") or None,
    }
    headers = {429: {"retry-after": str(_RETRY_SECONDS)}, 401: {"www-authenticate": "Bearer"}}
    return JSONResponse({"error": fields}, status, headers.get(status))
