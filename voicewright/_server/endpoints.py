"""Add the named endpoints for `gradio_client`. They are public: see docs/reference/api.md."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import gradio as gr

from infer.options import ConvertOptions
from runtime.files.archives import is_zip
from runtime.messages import VoicewrightError
from train.options import TrainOptions
from voicewright._api.conversion.clips import convert
from voicewright._api.training import job_status, start_training, stop_job
from voicewright._page.host import Host
from voicewright._page.widgets import markup

# A visitor must not name files on the server.
_PATH_OPTIONS = {"encoder", "base", "base_discriminator", "sample_clip", "backing", "separator"}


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
    known = {field.name for field in fields(kind)} - _PATH_OPTIONS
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
