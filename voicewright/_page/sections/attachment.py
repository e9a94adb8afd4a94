"""Build a place for one file that goes with a job, such as a backing track.

The file is taken into the workspace at once, so what is shown is what is used, after a reload too.
"""

from pathlib import Path

import gradio as gr

from voicewright._api import results
from voicewright._language import _
from voicewright._page.controller import Action, Condition, Controller, View
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import drop_zone


class Attachment:
    def __init__(
        self,
        controller: Controller,
        option: str,
        label: str,
        applies: Condition = lambda view: True,
    ) -> None:
        self.option, self.label, self.applies = option, label, applies
        area = option.replace("_", "-")
        with gr.Column(min_width=200, elem_classes="vw-attachment") as column:
            self.box = drop_zone(label, area, several=False)
            controller.html(self._row, f"{area}-file", area, detach=self._detach)
            controller.messages(area, None)
        controller.on(self.box.upload, self._attach, area, [self.box], resets=[self.box])
        controller.only_if(applies, column)
        controller.only_if(lambda view: not self.path(view), self.box)

    def path(self, view: View) -> Path | None:
        """Return the file, if there is one and it applies."""
        path = view.clips.attached.get(self.option)
        return view.workspace.results / path if path and self.applies(view) else None

    def given(self, view: View) -> dict[str, str]:
        return {self.option: str(path)} if (path := self.path(view)) else {}

    def words(self, view: View) -> list[str]:
        return [f"{_(self.label)}: {path.name}"] if (path := self.path(view)) else []

    def _row(self, view: View) -> str:
        if not (path := self.path(view)):
            return ""
        cross = markup.cross("detach", "", _("Remove {name}", name=path.name))
        return markup.rows([markup.row(path.name, _(self.label), after=cross)])

    def _attach(self, action: Action) -> None:
        with action.tasks.lock:
            for path in action.take(action.values[self.box]):
                results.attach(action.workspace, self.option, path)

    def _detach(self, action: Action) -> None:
        with action.tasks.lock:
            results.attach(action.workspace, self.option, None)
