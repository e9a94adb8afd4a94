"""Build the controls for typed text and subtitles, whose reading becomes a clip to convert."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from infer.tts import voices
from runtime.messages import Monitor, VoicewrightError
from voicewright._api.conversion.speech import AUTO, SPEEDS, lines_to_say, synthesise_speech
from voicewright._language import _, current_language, translate
from voicewright._page import results
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections.playback import CONVERSION
from voicewright._page.widgets import markup

# It has a voice's reader read the text into a folder, and returns the clip.
Speak = Callable[[str, Path, Monitor], Path]
_TITLE_CHARACTERS = 30


class TypedText:
    def __init__(self, controller: Controller) -> None:
        with gr.Accordion("Or type a text, or give subtitles", open=False, elem_id="typed"):
            self.text = gr.Textbox(label="Text to say", lines=3, max_lines=10)
            self.file = gr.File(
                label="Or a file: .txt or .srt", elem_id="text-file", elem_classes="vw-drop"
            )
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
            self.button = gr.Button("Say it", variant="primary", elem_id="say-button")
        controller.show(self.button, _button, self.reader)
        self.inputs = [self.text, self.file, self.reader, self.speed]

    def speaking(self, action: Action) -> Speak:
        """Check the text now, and return the slow part."""
        text, upload = action.values[self.text], action.values[self.file]
        lines = lines_to_say(text.strip() if text else None, upload)
        choice, speed = _choice(action, action.values[self.reader]), action.values[self.speed]
        if choice == AUTO:
            latin = "es" if current_language() == "es" else "en"
            choice = voices.language_of(" ".join(line.text for line in lines), latin)
        words = " ".join(re.findall(r"\w+", lines[0].text))[:_TITLE_CHARACTERS].strip()
        # The quotes keep a text such as "con" from being a name that Windows forbids.
        title = Path(upload).stem if upload else f"“{words}”"

        def read(voice: str, out: Path, monitor: Monitor) -> Path:
            clip, most = results.new_source(out, f"{title}.wav"), action.host.clip_seconds
            synthesise_speech(action.workspace, lines, voice, clip, choice, speed, monitor, most)
            return clip

        return read

    def _licence(self, view: View) -> str:
        choice = view.values[self.reader]
        if not voices.is_name(choice or ""):
            return markup.hint(_("The reader that suits the voice's pitch is downloaded once."))
        store = view.host.shared.weights()
        return markup.hint(translate(voices.describe_reader(choice, store)))


def _choice(action: Action, typed: str | None) -> str:
    """A stranger may neither name a folder of the server, nor fill its disk with readers."""
    choice = (typed or "").strip() or AUTO
    if action.host.is_public and choice not in (AUTO, *voices.usual_readers()):
        raise VoicewrightError(_("This Space has only the readers in the list. Choose one."))
    return choice


def _button(view: View) -> dict[str, Any]:
    if not view.voice.info:
        return gr.update(value=_("Train the voice to say it"), interactive=False)
    words = _("Say it as “{voice}”", voice=view.voice.name[:24])
    return gr.update(value=words, interactive=not view.tasks.working(CONVERSION))
