"""Answer the page's scripts: whether there is news, and a zip of results. These are internal."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from runtime.files.archives import packed
from voicewright._api.results import files_to_pack
from voicewright._api.storage import tidy_now_and_then
from voicewright._language import _, language_of, use_language
from voicewright._page.host import Host
from voicewright._page.tab import ISSUED

_FRESH = {"cache-control": "no-store"}


def page_routes(host: Host) -> list[Route]:
    def news(request: Request) -> Response:
        if not (ticket := ISSUED.get(request.query_params.get("ticket", ""))):
            return _expired(request)
        if not host.is_public:
            tidy_now_and_then(ticket.workspace)
        return PlainTextResponse(f"{ticket.news()} {host.is_live()}", headers=_FRESH)

    def results(request: Request) -> Response:
        if not (ticket := ISSUED.get(request.query_params.get("ticket", ""))):
            return _expired(request)
        chosen = ticket.chosen if "ticked" in request.query_params else None
        files = files_to_pack(ticket.workspace, chosen)
        return StreamingResponse(packed(files), media_type="application/zip", headers=_FRESH)

    return [Route("/news", news), Route("/results.zip", results)]


def _expired(request: Request) -> Response:
    use_language(language_of(request))
    return PlainTextResponse(_("This page is out of date. Reload it."), 403)
