"""Build Live. The browser moves the sound itself (live.js), and the voice follows the page."""

import json

import gradio as gr

from infer.options import ConvertOptions
from runtime.messages import Message
from voicewright._language import _
from voicewright._page.controller import Controller, View
from voicewright._page.host import Ticket
from voicewright._page.sections.sound_controls import PitchControls
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import html

_MAX_SEMITONES = 24
_ABOUT = Message("Speak, and be heard in the voice. Wear headphones.")


class LiveSection:
    def __init__(
        self, controller: Controller, device: gr.Dropdown | None, speaker: gr.Dropdown
    ) -> None:
        self.device, self.speaker = device, speaker
        controller.heading(Message("Live"), aside=_ABOUT)
        with gr.Row():
            with gr.Column(min_width=300):
                # Nothing here is drawn again, or a running stream would lose its controls.
                html("live-panel", _PANEL)
            with gr.Column(min_width=300):
                self.pitch = PitchControls(
                    controller,
                    "live-pitch",
                    ("Live pitch", "Live semitones"),
                    _MAX_SEMITONES,
                    songs=False,
                )
                controller.html(self._settings, "live-settings")
        controller.watch(self.pitch.semitones, speaker, *filter(None, [device]))

    def _settings(self, view: View) -> str:
        """Tell the socket what is chosen, and give the script its ticket and its words."""
        values, info = view.values, view.voice.info
        ticket = view.tab.ticket = view.tab.ticket or Ticket(view.workspace)
        if info:
            options = ConvertOptions(
                pitch=self.pitch.setting(values),
                speaker=values[self.speaker] if values[self.speaker] in info.speakers else None,
                device=values[self.device] if self.device else "auto",
            )
            ticket.wanted = info.name, options
        start = _("Start live as “{voice}”", voice=view.voice.name[:24])
        words = _words() | {"start": start if info else _("Train the voice to go live")}
        given = json.dumps({"ticket": ticket.secret if info else "", "words": words})
        hint = _(
            "You can change the pitch, or choose another voice, while it runs. To be heard in "
            "Discord or OBS, choose a virtual cable as the output."
        )
        return f'<div data-live="{markup.text(given)}">{markup.hint(hint)}</div>'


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
        "refused": _("The microphone cannot be used. Plug one in, and allow this page to use it."),
        "insecure": _("A browser gives the microphone only to localhost, or to an https address."),
        "unplugged": _("The microphone or the output is gone. Choose another, and start again."),
        "lost": _("The connection has ended. Reload the page, and start again."),
    }


_PANEL = """<div class="vw-live">
<label><span data-word="microphone"></span><select name="audioinput"></select></label>
<label><span data-word="output"></span><select name="audiooutput"></select></label>
<label><span data-word="in"></span><meter name="in" min="-60" max="0" value="-60"></meter></label>
<label><span data-word="out"></span><meter name="out" min="-60" max="0" value="-60"></meter></label>
<button type="button" id="live-button" disabled>…</button>
<p id="live-figures"></p><div id="live-message" role="status"></div>
</div>"""
