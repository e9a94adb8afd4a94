"""Build the list of voices, with the ways to get one: New, Import and the demo."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import gradio as gr

from infer.convert.results import Converted
from infer.options import ImportOptions
from runtime.messages import Message
from train.options import TrainOptions
from voicewright._api import results
from voicewright._api.training import DEMO_CLIP, DEMO_NAME, DEMO_OPTIONS, start_demo
from voicewright._api.voices import import_voice
from voicewright._language import _
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections.card import hear_sample, sample_button
from voicewright._page.tasks import PageTask
from voicewright._page.voice_state import VoiceSummary, free_name, start_project
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import drop_zone, parse_number
from voicewright._wording import card_lines

_NAMED_AFTER = (".pth", ".safetensors", ".zip")
_LONGEST_NAME = 40
_FILES = Message(
    "Drop a Voicewright .safetensors, a zip, or a .pth together with its .index or config.json."
)


class LibrarySection:
    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        controller.heading(Message("Voices"))
        controller.html(_voices, "voices", "library", select=_select)
        controller.on(gr.Button("New voice", size="md").click, _select, "library")
        with gr.Accordion("Import a voice", open=False):
            controller.hint(_FILES)
            self.pitch = gr.Textbox(
                label="Its usual pitch in Hz, if you know",
                info="About 110 for a man's speech, and 210 for a woman's.",
                max_lines=1,
            )
            self.files = drop_zone("The voice's files", "import-files")
        controls = [self.files, self.pitch]
        controller.on(self.files.upload, self._import, "library", controls, resets=controls)
        self.demo = gr.Button("Try the demo", size="md")
        controller.messages("library", lambda view: len(view.voices), hear=hear_sample)

    def offer_demo(self, minutes: gr.Textbox) -> None:
        def demo(action: Action) -> None:
            typed = parse_number(action.values[minutes], _("minutes"))
            options = DEMO_OPTIONS if typed is None else TrainOptions(minutes=typed)
            _start_demo(action, action.host.limit_options(options))

        self.controller.on(self.demo.click, demo, "library", [minutes])
        self.controller.show(self.demo, _demo_button)

    def _import(self, action: Action) -> None:
        files, pitch = action.take(action.values[self.files]), action.values[self.pitch]
        action.later(_("Importing"), partial(_import, action, files, pitch), queue="import")


def _demo_button(view: View) -> dict[str, object]:
    is_free = not any(each.is_training for each in view.voices)
    return gr.update(value=_("Try the demo"), interactive=is_free)


def _import(action: Action, files: list[Path], pitch: str | None, task: PageTask) -> str:
    try:
        options = ImportOptions(median_pitch_hz=parse_number(pitch, "Hz"))
        main = next((file for file in files if file.suffix.lower() in _NAMED_AFTER), files[0])
        # An export's name spells what a file's name cannot hold as %XX.
        name = free_name(action.workspace, unquote(main.stem)[:_LONGEST_NAME])
        voice = import_voice(action.workspace, files, name, options, notify=task.notices.append)
    finally:
        results.let_go(files)
    action.select(name)
    task.voice = action.tasks.voice(name)
    said = [*(card_lines(voice.card) if voice.card else ()), *task.notices]
    extra = sample_button() if voice.card and voice.card.sample else ""
    return markup.note(_("“{name}” is imported.", name=name), "done", said, extra=extra)


def _start_demo(action: Action, options: TrainOptions) -> None:
    workspace = action.workspace
    with action.host.starting_job():
        if DEMO_NAME not in workspace.voice_names():
            start_project(workspace, DEMO_NAME)
        conversion, [clip] = results.begin_conversion(workspace, DEMO_NAME, [DEMO_CLIP])
        out = workspace.results / conversion.folder
        # The list of results shows it once the job has written it.
        expected = Converted(source=clip, result=out / f"{clip.stem}.wav")
        results.add_result(workspace, conversion, expected)
        start_demo(workspace, replace(options, add=True), out)
    action.select(DEMO_NAME)


def _select(action: Action) -> None:
    action.select(action.target)


def _voices(view: View) -> str:
    shown = view.voices if view.voice.name else [*view.voices, VoiceSummary()]
    items, new = [], _("New voice")
    for voice in shown:
        style, words = _condition(voice)
        current = ' aria-current="true"' if voice.name == view.voice.name else ""
        items.append(
            f'<li><button type="button" class="{style}" data-action="select"{current} '
            f'data-target="{markup.text(voice.name)}"><b>{markup.text(voice.name or new)}'
            f"</b><small>{markup.text(words)}</small></button></li>"
        )
    return f'<ul class="vw-voices">{"".join(items)}</ul>'


def _condition(voice: VoiceSummary) -> tuple[str, str]:
    if voice.problem:
        return "failed", _("Cannot be opened")
    if voice.job and voice.is_training:
        progress = voice.job.progress
        doing = (
            _("Training, {share}", share=f"{progress.fraction:.0%}")
            if progress.step
            else _("Preparing")
        )
        return "running", _("Stopping") if voice.is_stopping else doing
    if voice.job and voice.job.state == "failed" and not voice.is_trained:
        return "failed", _("Training failed")
    if voice.info:
        origin = _("Imported") if voice.is_imported else _("Ready")
        origin = _("Draft") if voice.info.is_draft else origin
        return "done", f"{origin} · {voice.info.engine.title()}"
    return "", _("Unfinished") if voice.has_checkpoints else _("Not trained yet")
