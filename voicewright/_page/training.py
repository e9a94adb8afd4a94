"""The page's Train step. It starts jobs and polls them, nothing more."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from infer.errors import VoicewrightError
from infer.options import PITCH_METHODS
from infer.rates import VOICE_RATES
from train.options import TrainOptions
from voicewright import _api as api
from voicewright._jobs import Job
from voicewright._page import markup
from voicewright._page.fields import Fields, Values, chosen, menu, typed_number
from voicewright._page.recordings import RecordingsSection
from voicewright._workspace import Workspace

_POLL_SECONDS = 1


class TrainingSection:
    def __init__(self, workspace: Workspace, plan: Fields, recordings: RecordingsSection) -> None:
        self.workspace = workspace
        self.recordings = recordings.files
        gr.Markdown("## 3. Train")
        with gr.Row():
            self.name = gr.Textbox(
                label="Voice name",
                info="An existing name goes on training, with any new recordings added.",
                max_lines=1,
                scale=2,
            )
            self.minutes = gr.Textbox(
                label="Minutes", info="Empty follows the estimate above.", max_lines=1
            )
        with gr.Accordion("More options", open=False):
            with gr.Row():
                rate = menu("Sample rate", VOICE_RATES, "Auto fits the audio.")
                method = menu("Pitch method", PITCH_METHODS, "rmvpe needs a download.")
            with gr.Row():
                self.scratch = gr.Checkbox(label="Full: no base", info="It needs days of training.")
                self.no_pitch = gr.Checkbox(label="Full: ignore pitch", info="It cannot sing then.")
            with gr.Row():
                generator = gr.File(label="Full: your own base, G", height=140)
                discriminator = gr.File(label="and its D", height=140)
        self.fields = plan | {
            "leave_out": recordings.left_out,
            "sample_rate": rate,
            "pitch_method": method,
            "base": generator,
            "base_discriminator": discriminator,
        }
        with gr.Row():
            self.train_button = gr.Button("Train", variant="primary")
            self.stop_button = gr.Button("Stop", interactive=False)
            self.demo_button = gr.Button("Try the demo")
        gr.Markdown("The demo trains on bundled synthetic recordings, then converts a clip.")
        refusal = gr.HTML(elem_id="training-refusal")
        self.status = gr.HTML(elem_id="training-status")
        # The id of the latest job once it has ended; the Convert step watches it.
        self.ended_job = gr.State("")

        inputs = {self.recordings, self.name, self.minutes, self.scratch, self.no_pitch}
        self.train_button.click(
            self._train, inputs | set(self.fields.values()), refusal, show_progress="hidden"
        )
        self.demo_button.click(self._demo, self.minutes, refusal, show_progress="hidden")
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

    def _train(self, values: Values) -> str:
        def start() -> None:
            given: dict[str, Any] = {"base": "none"} if values[self.scratch] else {}
            options = TrainOptions(
                minutes=typed_number(values[self.minutes], "minutes"),
                use_pitch=False if values[self.no_pitch] else None,
                add=True,
                **given | chosen(self.fields, values),
            )
            files, name = values[self.recordings] or [], values[self.name] or ""
            api.start_training(self.workspace, files, name, options)

        return self._start(start)

    def _demo(self, typed: str | None) -> str:
        def start() -> None:
            minutes = typed_number(typed, "minutes")
            api.start_demo(
                self.workspace, None if minutes is None else TrainOptions(minutes=minutes)
            )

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
