"""Build the controls of a cover. They show while the clips are said to be songs."""

from dataclasses import fields
from typing import Any

import gradio as gr

from infer.options import ConvertOptions
from infer.pretrained.catalogue import HTDEMUCS, SPLEETER, catalogue
from infer.song_options import SHARED_OPTIONS, CoverOptions
from voicewright._language import _
from voicewright._page.sections.sound_controls import SONG, SoundControls
from voicewright._page.studio import Studio, View
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import Form, Values, read_fields

_SEPARATORS = [("Spleeter: quick", SPLEETER), ("HTDemucs: cleaner, but slow", HTDEMUCS)]
_OCTAVES = range(-2, 3)


class SongControls:
    def __init__(self, studio: Studio, sound: SoundControls) -> None:
        self.sound, form = sound, Form(CoverOptions)
        self.fields = form.fields
        with gr.Column(visible=False, elem_id="song-controls") as column:
            form.slider("key_shift", "Key shift (semitones)", 1)
            with gr.Row():
                form.slider("vocal_db", "Vocal level (dB)", 0.5)
                form.slider("reverb", "Reverb", 0.05)
            with gr.Row():
                form.menu("octave", "Octave", _OCTAVES, info=None)
                if not studio.host.is_public:  # HTDemucs would keep a shared processor for minutes.
                    chosen: dict[str, Any] = {"value": SPLEETER, "filterable": False, "info": None}
                    form.add(gr.Dropdown, "separator", "Separator", _SEPARATORS, **chosen)
            if menu := self.fields.get("separator"):
                studio.html(lambda view: _terms(view.values[menu]), "separator-terms")
                studio.watch(menu)
        studio.show(column, lambda view: gr.update(visible=self.are_on(view)), sound.pitch)

    def are_on(self, view: View) -> bool:
        return bool(view.values[self.sound.pitch] == SONG)

    def options(self, values: Values, sound: ConvertOptions) -> CoverOptions:
        shared = {name: getattr(sound, name) for name in SHARED_OPTIONS}
        return CoverOptions(stems=True, **shared, **read_fields(self.fields, values))

    def unused(self, sound: ConvertOptions) -> list[str]:
        """Return a sentence for each sound option that is set and that a cover does not have."""
        names = {each.name for each in fields(ConvertOptions)} - set(SHARED_OPTIONS)
        return [
            _("“{label}” has no effect on a song.", label=_(control.label))
            for name, control in self.sound.fields.items()
            if name in names and getattr(sound, name) != getattr(ConvertOptions, name)
        ]


def _terms(separator: str) -> str:
    terms = catalogue()[separator].terms
    return markup.note(terms, "warn") if terms else ""
