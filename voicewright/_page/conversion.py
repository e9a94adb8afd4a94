"""The page's Convert step."""

import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from infer.errors import VoicewrightError
from infer.options import NO_PROTECTION, PITCH_METHODS, ConvertOptions
from infer.progress import Progress
from voicewright import _api as api
from voicewright._jobs import Job
from voicewright._page import markup
from voicewright._page.fields import Fields, Values, chosen, menu
from voicewright._wording import describe_progress
from voicewright._workspace import Workspace, results_folder

_POLL_SECONDS = 1
_MANUAL = "semitones"
_PITCH_CHOICES = [
    ("Speech: match the voice", "auto"),
    ("Singing: keep the key", "octave"),
    ("Shift by semitones", _MANUAL),
]


class ConversionSection:
    def __init__(self, workspace: Workspace, plan: Fields) -> None:
        self.workspace = workspace
        gr.Markdown("## 4. Convert")
        with gr.Row():
            self.voice = gr.Dropdown([], label="Voice", interactive=True, elem_id="voice")
            speaker = gr.Dropdown([], label="Speaker", visible=False, elem_id="speaker")
        self.clip = gr.File(label="Speech or singing to convert", height=160, elem_id="clip")
        self.pitch = gr.Radio(_PITCH_CHOICES, value="auto", label="Pitch")
        self.semitones = gr.Slider(-24, 24, value=0, step=1, label="Semitones", visible=False)
        with gr.Accordion("More options", open=False):
            self.fields = plan | {"speaker": speaker} | _expert_controls()
        button = gr.Button("Convert", variant="primary")
        self.status = gr.HTML(elem_id="conversion-status")
        self.original = _player("Demo clip (synthetic), before", "original")
        self.result = _player("Converted", "result")

        self.pitch.change(
            lambda choice: gr.update(visible=choice == _MANUAL),
            self.pitch,
            self.semitones,
            show_progress="hidden",
        )
        self.voice.change(self._speakers, self.voice, speaker, show_progress="hidden")
        button.click(
            self._convert,
            {self.clip, self.voice, self.pitch, self.semitones, *self.fields.values()},
            [self.status, self.original, self.result],
            show_progress="hidden",
        )

    def follow_voices(self, page: gr.Blocks, news: list[gr.State]) -> None:
        gr.on(
            [page.load, *(state.change for state in news)],
            self._refresh,
            outputs=[self.voice, self.status, self.original, self.result],
            show_progress="hidden",
            trigger_mode="always_last",
        )

    def _speakers(self, name: str | None) -> dict[str, Any]:
        voices = api.list_voices(self.workspace, notify=lambda sentence: None)
        speakers = next((voice.speakers for voice in voices if voice.name == name), ())
        several = len(speakers) > 1
        return gr.update(choices=speakers, value=speakers[0] if several else None, visible=several)

    def _refresh(self) -> tuple[Any, ...]:
        """Offer every voice, select the newest, and show the demo's clips if it has just run."""
        notices: list[str] = []
        voices = api.list_voices(self.workspace, notify=notices.append)
        newest = max(voices, key=lambda voice: voice.path.stat().st_mtime, default=None)
        offered = gr.update(choices=[v.name for v in voices], value=newest.name if newest else None)
        status = markup.note("Some voices cannot be opened.", "failed", notices) if notices else ""
        job = Job.latest(self.workspace)
        result = api.demo_result(job) if job and job.status().state == "done" else None
        if result and result.is_relative_to(results_folder(self.workspace)) and result.exists():
            return offered, status, _shown(api.DEMO_CLIP), _shown(result)
        return offered, status, gr.skip(), gr.skip()

    def _convert(self, values: Values) -> Iterator[tuple[Any, ...]]:
        clip, voice, pitch = values[self.clip], values[self.voice], values[self.pitch]
        yield markup.note("Converting…", "running"), _shown(None), _shown(None)
        notices: list[str] = []
        try:
            if not voice:
                raise VoicewrightError("There is no voice yet. Train one, or try the demo.")
            if not clip:
                raise VoicewrightError("There is nothing to convert. Add a clip above.")
            pitch = values[self.semitones] if pitch == _MANUAL else pitch
            options = ConvertOptions(pitch=pitch, **chosen(self.fields, values))
            out = results_folder(self.workspace) / secrets.token_hex(8)
            latest = [Progress(stage="Converting")]
            with ThreadPoolExecutor(1) as pool:  # So that a download shows how far it has come.
                work = partial(api.convert, self.workspace, clip, voice, out, options)
                future = pool.submit(work, notify=notices.append, on_progress=latest.append)
                while wait([future], timeout=_POLL_SECONDS).not_done:
                    shown = markup.note(describe_progress(latest[-1]), "running", notices)
                    yield shown, gr.skip(), gr.skip()
            [result] = future.result()
        except Exception as error:
            yield markup.failure(error, notices), gr.skip(), gr.skip()
        else:
            done = markup.note(f"Converted “{Path(clip).name}” into “{voice}”.", "done", notices)
            yield done, gr.skip(), _shown(result)


def _expert_controls() -> Fields:
    sliders = {
        "retrieval": (1, "Retrieval (index rate)", "How far to pull sounds towards the voice's."),
        "protect": (NO_PROTECTION, "Full: protect", "Lower keeps consonants and breaths clearer."),
        "loudness_mix": (1, "Full: loudness mix", "0 follows the clip's loudness; 1 does not."),
    }
    fields: Fields = {
        name: gr.Slider(0, most, getattr(ConvertOptions, name), step=0.01, label=label, info=info)
        for name, (most, label, info) in sliders.items()
    }
    with gr.Row():
        fields["pitch_method"] = menu("Pitch method", PITCH_METHODS, "Auto is the voice's own.")
        fields["seed"] = gr.Number(0, precision=0, label="Seed", info="Another gives another take.")
    with gr.Row():
        fields["fill_pitch_gaps"] = gr.Checkbox(
            label="Full: fill pitch gaps", info="For voices from RVC of July 2026 or later."
        )
        fields["predict_pitch"] = gr.Checkbox(
            label="so-vits-svc: predict pitch", info="The voice's own intonation, for speech."
        )
    return fields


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
