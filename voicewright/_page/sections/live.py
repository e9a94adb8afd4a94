"""Build Live. The browser moves the sound itself (live.js), and the page gives it words."""

import json

import gradio as gr

from infer.options import LIVE_OPTIONS, ConvertOptions
from runtime.messages import Message
from voicewright._language import _
from voicewright._page.controller import Controller, View
from voicewright._page.sections.job_controls import JobControls, PitchControls
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import changed, html, read_fields

_MAX_SEMITONES = 24
_ABOUT = Message("Speak, and be heard in the voice. Wear headphones.")


class LiveSection:
    def __init__(self, controller: Controller, sound: JobControls) -> None:
        self.sound = sound
        controller.heading(Message("Live"), aside=_ABOUT)
        with gr.Row():
            with gr.Column(min_width=300):
                # Nothing here is drawn again, or a running stream would lose its controls.
                html("live-panel", _PANEL)
            with gr.Column(min_width=300):
                labels = ("Live pitch", "Live semitones")
                self.pitch = PitchControls(controller, "live-pitch", labels, _MAX_SEMITONES)
                controller.html(self._settings, "live-settings")

    def _settings(self, view: View) -> str:
        """Tell the socket what is chosen, and give the script its words."""
        sound, values, info = self.sound, view.values, view.voice.info
        shared = {name: c for name, c in sound.fields.items() if name in LIVE_OPTIONS}
        read = read_fields(sound.fields | sound.hardware, values)
        given = {name: value for name, value in read.items() if name in LIVE_OPTIONS}
        if not (info and given.get("speaker") in info.speakers):
            given.pop("speaker", None)
        options = ConvertOptions(
            pitch=self.pitch.setting(values), autotune=sound.autotune(values), **given
        )
        view.ticket.live = info.name if info else "", options
        voice = view.voice.name[:24]
        start = (
            _("Start live as “{voice}”", voice=voice) if info else _("Train the voice to go live")
        )
        words = _words() | {"start": start, "switch": _("Switch to “{voice}”", voice=voice)}
        given = {"voice": view.ticket.live[0], "words": words}
        named = (c for name, c in shared.items() if sound.suits_voice(name, view))
        hints = [
            _("The pitch, and the sound options that work live, can change while it runs."),
            ", ".join(changed([sound.key, sound.scale, *named], values)),
            _("To be heard in Discord or OBS, choose a virtual cable as the output."),
        ]
        shown = "".join(map(markup.hint, hints))
        return f'<div data-live="{markup.text(json.dumps(given))}">{shown}</div>'


def _words() -> dict[str, str]:
    return {
        "stop": _("Stop live"),
        "microphone": _("Microphone"),
        "output": _("Output"),
        "default": _("The system's own"),
        "fixed": _("This browser cannot choose one"),
        "in": _("Your level"),
        "out": _("The voice's level"),
        "starting": _("Loading the voice, and finding the shortest delay…"),
        "figures": _("Delay {delay} ms · load {load}% · dropouts {dropouts}%"),
        "behind": _("The computer fell behind, so some sound was dropped."),
        "heard": _("Live as “{voice}”"),
        "unplugged": _("The microphone or the output is gone. Choose another, and start again."),
        "lost": _("The connection has ended. Reload the page, and start again."),
    }


_PANEL = """<div class="vw-live">
<label><span data-word="microphone"></span><select name="audioinput"></select></label>
<label><span data-word="output"></span><select name="audiooutput"></select></label>
<label><span data-word="in"></span><meter name="in" min="-60" max="0" value="-60"></meter></label>
<label><span data-word="out"></span><meter name="out" min="-60" max="0" value="-60"></meter></label>
<button type="button" id="live-button" disabled>…</button>
<div class="vw-actions"><b id="live-voice" role="status"></b>
<button type="button" class="vw-button" id="live-switch" data-word="switch" hidden></button></div>
<p id="live-figures"></p><div id="live-message" role="status"></div>
</div>"""
