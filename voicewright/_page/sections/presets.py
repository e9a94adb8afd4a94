"""Build the list of presets, each of which sets the kind of job and all of its controls."""

from functools import partial
from typing import Any

import gradio as gr

from runtime.messages import VoicewrightError
from voicewright._api import presets
from voicewright._api.presets import TEXT, Preset
from voicewright._api.workspace import tidy_name
from voicewright._language import _
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections.job_controls import JobControls
from voicewright._page.widgets import fields, markup
from voicewright._page.widgets.fields import Fields

_AREA = "preset"


class PresetsSection:
    def __init__(self, controller: Controller, controls: JobControls, reading: Fields) -> None:
        self.controller, self.controls, self.reading = controller, controls, reading
        settings = [*controls.inputs, *reading.values()]
        name = gr.Textbox(
            label="Save these settings as a preset", placeholder="Its name", max_lines=1
        )
        save = gr.Button("Save the preset", size="md")
        controller.on(
            [save.click, name.submit], partial(self._save, name), _AREA, [name, *settings]
        )
        # Buttons, because a menu would go on naming a preset whose settings have been changed.
        listed = controller.html(_presets, "presets", _AREA, ask=_ask, use=_check)
        listed.click(self._apply, None, settings, **fields.QUIET)
        controller.messages(_AREA, _presets, delete=_delete)

    def _save(self, box: gr.Textbox, action: Action) -> str:
        name, job = tidy_name(action.values[box] or ""), action.values[self.controls.job]
        action.host.check_quota()
        options = self.controls.preset(self.controller.view(action.values, action.voice))
        reading = fields.read_fields(self.reading, action.values) if job == TEXT else {}
        notices: list[str] = []
        presets.write_preset(action.workspace, name, Preset(job, options, reading), notices.append)
        return markup.note(_("“{name}” is saved.", name=name), "done", notices)

    def _apply(self, event: gr.EventData) -> Any:
        try:
            preset = presets.read_preset(self.controller.host.workspace, str(event.target_id))
        except VoicewrightError:  # The list's own handler says why.
            return gr.skip()
        if event.action != "use":
            return gr.skip()
        reading = {c: preset.reading.get(name, c.value) for name, c in self.reading.items()}
        settings = self.controls.showing(preset.job, preset.options)
        return settings | reading if preset.job == TEXT else settings


def _presets(view: View) -> str:
    return markup.rows(
        markup.row(
            name,
            "",
            after=markup.button(_("Use"), "use", name, _("Use the preset {name}", name=name))
            + markup.cross("ask", name, _("Delete the preset {name}", name=name)),
        )
        for name in presets.list_presets(view.workspace)
    )


def _check(action: Action) -> None:
    presets.load_preset(action.workspace, action.target)


def _ask(action: Action) -> str:
    words = _("Delete the preset “{name}”?", name=action.target)
    return markup.question(words, _("Delete it"), "delete", action.target)


def _delete(action: Action) -> None:
    presets.delete_preset(action.workspace, action.target)
