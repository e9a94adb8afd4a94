"""Serve the page, and its endpoints for `gradio_client`, which docs/reference/api.md lists."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from infer.options import ConvertOptions
from runtime.environment import Limits, bypass_proxy_for, set_limits
from runtime.files.archives import is_zip
from runtime.messages import VoicewrightError
from runtime.validation import options_of
from train.options import TrainOptions
from voicewright._api.conversion.clips import convert
from voicewright._api.training import job_status, start_training, stop_job
from voicewright._api.workspace import Workspace
from voicewright._page.host import Host
from voicewright._page.layout import build_page, look
from voicewright._page.widgets import markup
from voicewright._server.live import live_route
from voicewright._server.middleware import Access, GradioLanguage, HostCheck, MissingFiles
from voicewright._server.space.host import SpaceHost
from voicewright._server.space.visitors import on_space

_MAX_WAITING = 200

# A visitor must not name files on the server.
_PATH_OPTIONS = {"encoder", "base", "base_discriminator", "sample_clip", "backing", "separator"}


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
        Middleware(GradioLanguage),
        Middleware(MissingFiles),
    ]
    page, hosted = build_page(host), host.start(middleware)
    hosted["app_kwargs"]["routes"] = [live_route(host)]
    with page:
        add_endpoints(host)
    page.space_id = None  # With it, Gradio adds a badge whose fonts come from other hosts.
    page.queue(max_size=_MAX_WAITING if host.is_public else None)
    try:
        page.launch(
            server_name=f"[{access.host}]" if ":" in access.host else access.host,
            server_port=port,
            share=False,
            auth=access.check_password if access.password else None,
            auth_message="Type the password that Voicewright was started with. It needs no name.",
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


def add_endpoints(host: Host) -> None:
    def train(recordings: list[str] | None, name: str, options: Any = None) -> str:
        with _as_gradio_error():
            chosen = host.limit_options(_parse_options(TrainOptions, options))
            with host.starting_job():
                return start_training(host.workspace, recordings or [], name or "", chosen)

    def status(job_id: str) -> dict[str, Any]:
        with _as_gradio_error():
            found = job_status(host.workspace, job_id)
        notices = tuple(map(markup.redact, found.notices))
        return asdict(replace(found, message=markup.redact(found.message), notices=notices))

    def stop(job_id: str) -> None:
        with _as_gradio_error():
            stop_job(host.workspace, job_id)

    def convert_one(
        source: str, voice: str, options: Any = None, backing: str | None = None
    ) -> str:
        notices, clips = list[str](), [Path(source)] if source else []
        with _as_gradio_error(notices), host.converting(clips):
            chosen = _parse_options(ConvertOptions, options, backing=backing)
            out = host.workspace.new_results_folder()
            if any(map(is_zip, clips)):
                raise VoicewrightError("This endpoint returns one file. Give one clip, not a zip.")
            [path] = convert(host.workspace, clips, voice, out, chosen, notify=notices.append)
            return str(path)

    with gr.Column(visible=False):
        files, file, backing = gr.File(file_count="multiple"), gr.File(), gr.File()
        text, data, button = gr.Textbox(), gr.JSON(), gr.Button()
    button.click(train, [files, text, data], text, api_name="train")
    button.click(status, text, data, api_name="status", concurrency_limit=None)
    button.click(stop, text, api_name="stop")
    button.click(
        convert_one, [file, text, data, backing], file, api_name="convert", concurrency_limit=None
    )


def _parse_options(kind: Any, options: Any, **uploads: str | None) -> Any:
    known = options_of(kind).keys() - _PATH_OPTIONS
    if not isinstance(options := options or {}, dict) or set(options) - known:
        raise VoicewrightError(
            f"Give the options as an object with any of: {', '.join(sorted(known))}."
        )
    return kind(**options, **uploads)


@contextmanager
def _as_gradio_error(notices: list[str] | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        words = " ".join([*(notices or []), markup.error_message(error)])
        raise gr.Error(markup.redact(words), print_exception=False) from error
