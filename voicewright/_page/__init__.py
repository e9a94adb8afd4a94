"""The one page: hardware, recordings, training and conversion, top to bottom."""

import os
from pathlib import Path

import gradio as gr

from infer.errors import VoicewrightError
from voicewright._api import DEMO_CLIP
from voicewright._page.conversion import ConversionSection
from voicewright._page.hardware import HardwareSection
from voicewright._page.library import LibrarySection
from voicewright._page.recordings import RecordingsSection
from voicewright._page.training import TrainingSection
from voicewright._workspace import Workspace, results_folder

_LOOPBACK = "127.0.0.1"
_DAY_SECONDS = 24 * 60 * 60


def build_page(workspace: Workspace) -> gr.Blocks:
    with gr.Blocks(
        title="Voicewright", analytics_enabled=False, delete_cache=(_DAY_SECONDS, _DAY_SECONDS)
    ) as page:
        gr.Markdown("# Voicewright\nTurn recordings into a voice, then speak or sing in it.")
        hardware = HardwareSection(workspace)
        training = TrainingSection(workspace, hardware.for_training, RecordingsSection(workspace))
        conversion = ConversionSection(workspace, hardware.for_conversion)
        library = LibrarySection(workspace, conversion.voice)

        hardware.follow_choices(page)
        training.follow_jobs(page)
        conversion.follow_voices(page, [training.ended_job, library.imported])
    for event in page.fns.values():
        event.api_visibility = "private"
    return page


def serve(workspace: Workspace, *, port: int | None = None, open_browser: bool = True) -> None:
    # Gradio calls its own address at start-up, which a system proxy would intercept.
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = ",".join(filter(None, [bypassed, _LOOPBACK, "localhost"]))
    page = build_page(workspace)
    try:
        page.launch(
            server_name=_LOOPBACK,
            server_port=port,
            share=False,
            inbrowser=open_browser,
            quiet=True,
            prevent_thread_lock=True,
            allowed_paths=[str(results_folder(workspace)), str(DEMO_CLIP)],
            footer_links=[],
            ssr_mode=False,
            theme=gr.themes.Default(primary_hue="indigo", font=["system-ui", "sans-serif"]).set(
                body_text_color_subdued="*neutral_500"
            ),
            css_paths=Path(__file__).with_name("style.css"),
        )
    except OSError as error:
        raise VoicewrightError(
            f"The page cannot listen on port {port or 7860}; another program may be using it. "
            "Choose another with --port."
        ) from error
    print(f"Voicewright is at {page.local_url} (Ctrl+C closes it)", flush=True)
    page.block_thread()
