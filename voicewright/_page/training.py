"""The page's Recordings and Train steps. It starts jobs and polls them, nothing more."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from infer.errors import VoicewrightError
from infer.options import PITCH_METHODS
from infer.rates import VOICE_RATES
from train.options import DEFAULT_MINUTES, TrainOptions
from voicewright import _api as api
from voicewright._jobs import Job
from voicewright._page import markup
from voicewright._workspace import Workspace

_POLL_SECONDS = 1
_AUTO = "auto"


class TrainingSection:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        gr.Markdown(
            "## 2. Recordings\nAbout ten minutes of one person, without music, works best. "
            "Train only on a voice that you own or have permission to use."
        )
        recordings = gr.File(
            label="Recordings (audio or video)", file_count="multiple", elem_id="recordings"
        )

        gr.Markdown("## 3. Train")
        with gr.Row():
            name = gr.Textbox(
                label="Voice name",
                info="An existing name goes on training, with any new recordings added.",
                max_lines=1,
                scale=2,
            )
            minutes = gr.Number(DEFAULT_MINUTES, label="Minutes", info="How long to train.")
        with gr.Accordion("More options", open=False), gr.Row():
            rate = gr.Dropdown(
                [_AUTO, *map(str, VOICE_RATES)], label="Sample rate", info="Auto fits the audio."
            )
            method = gr.Dropdown(
                [_AUTO, *PITCH_METHODS], label="Pitch method", info="Auto is SwiftF0."
            )
        with gr.Row():
            self.train_button = gr.Button("Train", variant="primary")
            self.stop_button = gr.Button("Stop", interactive=False)
            self.demo_button = gr.Button("Try the demo")
        gr.Markdown("The demo trains on bundled synthetic recordings, then converts a clip.")
        refusal = gr.HTML(elem_id="training-refusal")
        self.status = gr.HTML(elem_id="training-status")
        # The id of the latest job once it has ended; the Convert step watches it.
        self.ended_job = gr.State("")

        self.train_button.click(
            self._train, [recordings, name, minutes, rate, method], refusal, show_progress="hidden"
        )
        self.demo_button.click(self._demo, minutes, refusal, show_progress="hidden")
        self.stop_button.click(self._stop, show_progress="hidden")

    def follow_jobs(self, page: gr.Blocks) -> None:
        gr.on(
            [page.load, gr.Timer(_POLL_SECONDS).tick],
            self._poll,
            outputs=[
                self.status,
                self.ended_job,
                self.train_button,
                self.demo_button,
                self.stop_button,
            ],
            show_progress="hidden",
        )

    def _train(
        self, files: list[str] | None, name: str, minutes: float | None, rate: str, method: str
    ) -> str:
        def start() -> None:
            options = TrainOptions(
                minutes=minutes,
                sample_rate=None if rate == _AUTO else int(rate),
                pitch_method=None if method == _AUTO else method,
                add=True,
            )
            api.start_training(self.workspace, files or [], name or "", options)

        return self._start(start)

    def _demo(self, minutes: float | None) -> str:
        def start() -> None:
            # The demo keeps its own, shorter time unless the user has typed another.
            typed = minutes not in (None, DEFAULT_MINUTES)
            api.start_demo(self.workspace, TrainOptions(minutes=minutes) if typed else None)

        return self._start(start)

    def _start(self, start: Callable[[], object]) -> str:
        try:
            if (job := Job.latest(self.workspace)) and job.status().state == "running":
                raise VoicewrightError("A voice is being trained. Wait for it, or press Stop.")
            start()
        except Exception as error:
            return markup.failure(error)
        return ""

    def _stop(self) -> None:
        if job := Job.latest(self.workspace):
            api.stop_job(self.workspace, job.id)

    def _poll(self) -> tuple[Any, ...]:
        job = Job.latest(self.workspace)
        if job is None:
            return (gr.skip(),) * 5
        status = job.status()
        running = status.state == "running"
        return (
            markup.job(status),
            gr.skip() if running else job.id,
            gr.update(interactive=not running),
            gr.update(interactive=not running),
            gr.update(interactive=running and not job.stop_asked()),
        )
