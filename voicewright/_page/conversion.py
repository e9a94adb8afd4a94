"""The page's Convert step."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from infer.errors import VoicewrightError
from infer.options import ConvertOptions
from voicewright import _api as api
from voicewright._jobs import Job
from voicewright._page import markup
from voicewright._workspace import Workspace, results_folder

_MANUAL = "semitones"
_PITCH_CHOICES = [
    ("Speech: match the voice", "auto"),
    ("Singing: keep the key", "octave"),
    ("Shift by semitones", _MANUAL),
]


class ConversionSection:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        gr.Markdown("## 4. Convert")
        self.voice = gr.Dropdown([], label="Voice", interactive=True, elem_id="voice")
        clip = gr.File(label="Speech or singing to convert", height=160, elem_id="clip")
        pitch = gr.Radio(_PITCH_CHOICES, value="auto", label="Pitch")
        semitones = gr.Slider(-24, 24, value=0, step=1, label="Semitones", visible=False)
        with gr.Accordion("More options", open=False):
            retrieval = gr.Slider(
                0,
                1,
                value=ConvertOptions.retrieval,
                step=0.05,
                label="Retrieval",
                info="How far to pull each sound towards those in the voice's recordings.",
            )
        button = gr.Button("Convert", variant="primary")
        self.status = gr.HTML(elem_id="conversion-status")
        self.original = _player("Demo clip (synthetic), before", "original")
        self.result = _player("Converted", "result")

        pitch.change(
            lambda choice: gr.update(visible=choice == _MANUAL),
            pitch,
            semitones,
            show_progress="hidden",
        )
        button.click(
            self._convert,
            [clip, self.voice, pitch, semitones, retrieval],
            [self.status, self.original, self.result],
            show_progress="hidden",
        )

    def follow_voices(self, page: gr.Blocks, ended_job: gr.State) -> None:
        gr.on(
            [page.load, ended_job.change],
            self._refresh,
            outputs=[self.voice, self.status, self.original, self.result],
            show_progress="hidden",
            trigger_mode="always_last",
        )

    def _refresh(self) -> tuple[Any, ...]:
        """Offer every voice, select the newest, and show the demo's clips if it has just run."""
        notices: list[str] = []
        voices = api.list_voices(self.workspace, notify=notices.append)
        newest = max(voices, key=lambda voice: voice.path.stat().st_mtime, default=None)
        menu = gr.update(choices=[v.name for v in voices], value=newest.name if newest else None)
        status = markup.note("Some voices cannot be opened.", "failed", notices) if notices else ""
        job = Job.latest(self.workspace)
        result = api.demo_result(job) if job and job.status().state == "done" else None
        if result and result.is_relative_to(results_folder(self.workspace)) and result.exists():
            return menu, status, _shown(api.DEMO_CLIP), _shown(result)
        return menu, status, gr.skip(), gr.skip()

    def _convert(
        self, clip: str | None, voice: str | None, pitch: str, semitones: float, retrieval: float
    ) -> Iterator[tuple[Any, ...]]:
        yield markup.note("Converting…", "running"), _shown(None), _shown(None)
        notices: list[str] = []
        try:
            if not voice:
                raise VoicewrightError("There is no voice yet. Train one, or try the demo.")
            if not clip:
                raise VoicewrightError("There is nothing to convert. Add a clip above.")
            options = ConvertOptions(
                pitch=semitones if pitch == _MANUAL else pitch, retrieval=retrieval
            )
            out = results_folder(self.workspace) / secrets.token_hex(8)
            [result] = api.convert(self.workspace, clip, voice, out, options, notify=notices.append)
        except Exception as error:
            yield markup.failure(error, notices), gr.skip(), gr.skip()
        else:
            done = markup.note(f"Converted “{Path(clip).name}” into “{voice}”.", "done", notices)
            yield done, gr.skip(), _shown(result)


def _player(label: str, elem_id: str) -> gr.Audio:
    return gr.Audio(
        label=label,
        type="filepath",
        interactive=False,
        visible=False,
        buttons=["download"],
        elem_id=elem_id,
    )


def _shown(path: Path | None) -> dict[str, Any]:
    return gr.update(value=str(path) if path else None, visible=path is not None)
