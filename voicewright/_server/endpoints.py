"""Add the endpoints for `gradio_client`, which docs/reference/api.md lists."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import gradio as gr

from infer.options import ConvertOptions
from runtime.files.archives import is_zip
from runtime.files.storage import remove
from runtime.messages import Monitor, Progress, Stopped, VoicewrightError, sentences, throttled
from runtime.validation import options_of
from train.options import TrainOptions
from voicewright._api import results
from voicewright._api.conversion.runner import new_batch, run_batch
from voicewright._api.jobs import Job
from voicewright._api.training import job_status, start_training, stop_job, wait_for
from voicewright._language import _, translate
from voicewright._page.host import Host
from voicewright._page.widgets import markup

# A visitor must not name files on the server.
_PATH_OPTIONS = {"encoder", "base", "base_discriminator", "sample_clip", "backing", "separator"}


def add_endpoints(host: Host) -> None:
    def train(recordings: list[str] | None, name: str, options: Any = None) -> str:
        with _as_gradio_error():
            files = _taken(host, recordings or [])
            try:
                chosen = host.limit_options(parse_options(TrainOptions, options))
                with host.starting_job():
                    job_id = start_training(host.workspace, files, name or "", chosen)
            except Exception:
                _let_go(host, files)
                raise
        job = Job.find(host.workspace, job_id)
        threading.Thread(target=_let_go, args=[host, files, job], daemon=True).start()
        return job_id

    def status(job_id: str) -> dict[str, Any]:
        with _as_gradio_error():
            found = job_status(host.workspace, job_id)
        notices = tuple(map(markup.told, found.notices))
        return asdict(replace(found, message=markup.told(found.message), notices=notices))

    def stop(job_id: str) -> None:
        with _as_gradio_error():
            stop_job(host.workspace, job_id)

    async def convert(
        source: str,
        voice: str,
        options: Any = None,
        backing: str | None = None,
        progress: gr.Progress = gr.Progress(),  # noqa: B008  Gradio finds it by this default.
    ) -> str:
        def report(state: Progress) -> None:
            progress(state.fraction, desc=translate(state.stage))

        notices, has_ended = list[str](), threading.Event()
        monitor = Monitor(
            report=throttled(report), notify=notices.append, should_stop=has_ended.is_set
        )
        try:
            with _as_gradio_error(notices):
                given = (host, source, voice, options, backing, monitor)
                return str(await asyncio.to_thread(_convert, *given))
        finally:  # Cancelling a call ends only this coroutine.
            has_ended.set()

    with gr.Column(visible=False):
        files, file, backing = gr.File(file_count="multiple"), gr.File(), gr.File()
        text, data, button = gr.Textbox(), gr.JSON(), gr.Button()
    button.click(train, [files, text, data], text, api_name="train")
    button.click(status, text, data, api_name="status", concurrency_limit=None)
    button.click(stop, text, api_name="stop")
    button.click(
        convert, [file, text, data, backing], file, api_name="convert", concurrency_limit=None
    )


def _convert(
    host: Host, source: str | None, voice: str, options: Any, backing: str | None, monitor: Monitor
) -> Path:
    workspace, files = host.workspace, _taken(host, list(filter(None, [source, backing])))
    clips, out = files[:1] if source else [], host.folder_for_a_call()
    try:
        chosen = parse_options(ConvertOptions, options, backing=files[-1] if backing else None)
        with host.converting(clips, monitor, chosen.preview):
            if any(map(is_zip, clips)):
                raise VoicewrightError(
                    _("This endpoint returns one file. Give one clip, not a zip.")
                )
            batch = new_batch(workspace, clips, voice, out, chosen, monitor.notify)
            if done := run_batch(workspace, batch, monitor):
                return done[0].result
        raise Stopped
    except Exception:
        remove(out)
        raise
    finally:
        _let_go(host, files)


def _taken(host: Host, uploads: list[str]) -> list[Path]:
    """Only a Space counts a file's uploads. Elsewhere, another call may still need this one."""
    paths = list(map(Path, uploads))
    return host.take(paths) if host.is_public else paths


def _let_go(host: Host, files: list[Path], job: Job | None = None) -> None:
    if host.is_public:
        with suppress(VoicewrightError, OSError):
            if job:
                wait_for(job, lambda status: None)
        results.let_go(files)


def parse_options(kind: Any, options: Any, **uploads: Path | None) -> Any:
    known = options_of(kind).keys() - _PATH_OPTIONS
    if not isinstance(options := options or {}, dict) or set(options) - known:
        raise VoicewrightError(
            "Give the options as an object with any of: {names}.", names=", ".join(sorted(known))
        )
    return kind(**options, **uploads)


@contextmanager
def _as_gradio_error(notices: list[str] | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        words = sentences(*(notices or []), markup.error_message(error))
        raise gr.Error(markup.told(words), print_exception=False) from error
