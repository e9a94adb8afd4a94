"""Build the controls for typed text and subtitles, whose reading becomes a clip to convert."""

import re
from collections.abc import Callable
from pathlib import Path

import gradio as gr

from infer.tts import voices
from runtime.messages import Monitor, VoicewrightError
from voicewright._api import results
from voicewright._api.conversion.speech import AUTO, SPEEDS, lines_to_say, synthesise_speech
from voicewright._language import _, current_language, translate
from voicewright._page.controller import Condition, Controller, View
from voicewright._page.sections.attachment import Attachment
from voicewright._page.widgets import markup

# It has a voice's reader read the text into a folder, and returns the clip.
Speak = Callable[[str, Path, Monitor], Path]
_TITLE_CHARACTERS = 30


class TypedText:
    def __init__(self, controller: Controller, applies: Condition) -> None:
        with gr.Column(visible=False, elem_id="typed") as column:
            self.text = gr.Textbox(label="Text to say", lines=3, max_lines=10)
            self.file = Attachment(controller, "text_file", "A file of text or subtitles")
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
        controller.only_if(applies, column)
        controller.only_if(lambda view: not self.file.path(view), self.text)
        controller.watch(self.reader)
        self.reading = {"reader": self.reader, "speed": self.speed}
        self.inputs = [self.text, self.reader, self.speed]

    def speaking(self, view: View) -> Speak:
        """Check the text now, and return the slow part."""
        upload = self.file.path(view)
        lines = lines_to_say(None if upload else (view.values[self.text] or "").strip(), upload)
        choice, speed = _choice(view, view.values[self.reader]), view.values[self.speed]
        if choice == AUTO:
            latin = "es" if current_language() == "es" else "en"
            choice = voices.language_of(" ".join(line.text for line in lines), latin)
        words = " ".join(re.findall(r"\w+", lines[0].text))[:_TITLE_CHARACTERS].strip()
        # The quotes keep a text such as "con" from being a name that Windows forbids.
        title = upload.stem if upload else f"“{words}”"

        def read(voice: str, out: Path, monitor: Monitor) -> Path:
            clip, most = results.new_source(out, f"{title}.wav"), view.host.clip_seconds
            synthesise_speech(view.workspace, lines, voice, clip, choice, speed, monitor, most)
            return clip

        return read

    def _licence(self, view: View) -> str:
        choice = view.values[self.reader]
        if not voices.is_name(choice or ""):
            return markup.hint(_("The reader that suits the voice's pitch is downloaded once."))
        store = view.host.shared.weights()
        return markup.hint(translate(voices.describe_reader(choice, store)))


def _choice(view: View, typed: str | None) -> str:
    """A stranger may neither name a folder of the server, nor fill its disk with readers."""
    choice = (typed or "").strip() or AUTO
    if view.host.is_public and choice not in (AUTO, *voices.usual_readers()):
        raise VoicewrightError(_("This Space has only the readers in the list. Choose one."))
    return choice
