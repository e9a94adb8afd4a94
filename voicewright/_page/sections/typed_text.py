"""Build the controls for typed text and subtitles, whose reading becomes a clip to convert."""

import re
from collections.abc import Callable
from pathlib import Path

import gradio as gr

from infer.tts import voices
from infer.tts.script import SUFFIXES, Row, read_script
from runtime.messages import Monitor, VoicewrightError, sentences
from voicewright._api import results
from voicewright._api.conversion.speech import (
    AUTO,
    SPEEDS,
    Readings,
    lines_to_say,
    read_rows,
    synthesise_speech,
)
from voicewright._language import _, current_language, translate
from voicewright._page.controller import Condition, Controller, View
from voicewright._page.sections.attachment import Attachment
from voicewright._page.widgets import markup

# It has a voice's reader read the text into a folder, and returns the clips.
Speak = Callable[[str, Path, Monitor], Readings]
_TITLE_CHARACTERS = 30


class TypedText:
    def __init__(self, controller: Controller, applies: Condition) -> None:
        with gr.Column(visible=False, elem_id="typed") as column:
            self.text = gr.Textbox(label="Text to say", lines=3, max_lines=10)
            self.file = Attachment(controller, "text_file", "A text, subtitles, or a script as CSV")
            with gr.Row():
                self.reader = gr.Dropdown(
                    [("Automatic", AUTO), *voices.usual_readers()],
                    value=AUTO,
                    label="Reader",
                    info="You can also type a language, such as pt.",
                    allow_custom_value=True,
                )
                self.speed = gr.Slider(*SPEEDS, 1, step=0.05, label="Speed")
            controller.html(self._licence, "reader-licence")
            controller.html(_key, "program-key")
        controller.only_if(applies, column)
        controller.only_if(lambda view: not self.file.path(view), self.text)
        controller.watch(self.reader)
        self.reading = {"reader": self.reader, "speed": self.speed}
        self.inputs = [self.text, self.reader, self.speed]

    def speaking(self, view: View) -> Speak:
        """Check the text now, and return the slow part."""
        upload, notices = self.file.path(view), list[str]()
        rows = _rows(view, upload, notices) if upload and upload.suffix.lower() in SUFFIXES else []
        lines = [line for row in rows for line in row.lines] or lines_to_say(
            None if upload else (view.values[self.text] or "").strip(), upload, notices.append
        )
        typed, speed = view.values[self.reader], view.values[self.speed]
        choice = view.host.reader(typed or "", lines, "es" if current_language() == "es" else "en")
        words = " ".join(re.findall(r"\w+", lines[0].text))[:_TITLE_CHARACTERS].strip()
        # The quotes keep a text such as "con" from being a name that Windows forbids.
        title = upload.stem if upload else f"“{words}”"

        def read(voice: str, out: Path, monitor: Monitor) -> Readings:
            for notice in notices:
                monitor.notify(notice)
            clip, most = results.new_source(out, f"{title}.wav"), view.host.clip_seconds
            if rows:
                return read_rows(view.workspace, rows, clip.parent, choice, speed, monitor, most)
            synthesise_speech(view.workspace, lines, voice, clip, choice, speed, monitor, most)
            return {(voice, None): [clip]}

        return read

    def _licence(self, view: View) -> str:
        choice = view.values[self.reader]
        if not voices.is_name(choice or ""):
            return markup.hint(_("The reader that suits the voice's pitch is downloaded once."))
        store = view.host.shared.weights()
        return markup.hint(translate(voices.describe_reader(choice, store)))


def _key(view: View) -> str:
    if not (key := view.host.key()):
        return ""
    words = _("Other programs can use your voices with this key. Keep it secret: {key}", key=key)
    return markup.details(_("For other programs"), markup.hint(words), is_open=False)


def _rows(view: View, script: Path, notices: list[str]) -> list[Row]:
    known = [*view.workspace.voice_paths()]
    try:
        return read_script(script, known, view.voice.name, notices.append)
    except VoicewrightError as error:
        raise VoicewrightError(sentences(*notices[:1], error)) from error
