"""Serve the page and its endpoints."""

import os

from starlette.middleware import Middleware

from runtime.environment import Limits, bypass_proxy_for, set_limits
from runtime.messages import VoicewrightError
from voicewright._api.workspace import Workspace
from voicewright._page.host import Host
from voicewright._page.layout import build_page, look
from voicewright._server.endpoints import add_endpoints
from voicewright._server.live import live_route
from voicewright._server.middleware import (
    LOGIN_HINT,
    Access,
    FirstScript,
    HostCheck,
    MissingFiles,
)
from voicewright._server.openai import speech_routes
from voicewright._server.routes import page_routes
from voicewright._server.space.host import SpaceHost
from voicewright._server.space.visitors import on_space

_MAX_WAITING = 200
# Gradio looks at its queue a thousand times a second, which alone keeps a tenth of a core busy.
_QUEUE_SECONDS = 0.04


def serve(
    workspace: Workspace, access: Access, *, port: int | None = None, open_browser: bool = True
) -> None:
    # Gradio calls its own address at start-up, which a system proxy would intercept.
    bypass_proxy_for(access.host, "127.0.0.1", "localhost")
    if not access.is_private:
        set_limits(Limits(hides_paths=True))
    host = SpaceHost(workspace) if on_space() else Host(workspace)
    os.environ["GRADIO_TEMP_DIR"] = str(host.cache)
    middleware = [
        Middleware(HostCheck, access=access),
        Middleware(FirstScript),
        Middleware(MissingFiles),
    ]
    page, hosted = build_page(host), host.start(middleware)
    hosted["app_kwargs"]["routes"] = [
        live_route(host),
        *page_routes(host),
        speech_routes(host, access),
    ]
    with page:
        add_endpoints(host)
    page.space_id = None  # With it, Gradio adds a badge whose fonts come from other hosts.
    page.queue(max_size=_MAX_WAITING if host.is_public else None)
    page._queue.sleep_when_free = _QUEUE_SECONDS
    page._queue.progress_update_sleep_when_free = 5 * _QUEUE_SECONDS
    try:
        page.launch(
            server_name=f"[{access.host}]" if ":" in access.host else access.host,
            server_port=port,
            share=False,
            auth=access.check_password if access.password else None,
            auth_message=LOGIN_HINT,
            inbrowser=open_browser,
            quiet=True,
            prevent_thread_lock=True,
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            **look(),
            **hosted,
        )
    except OSError as error:
        raise VoicewrightError(
            f"The page cannot listen on port {port or 7860} of {access.host}; another program may "
            "be using it. Choose another with --port."
        ) from error
    print(f"Voicewright is at {page.local_url} (Ctrl+C closes it)", flush=True)
    page.block_thread()
