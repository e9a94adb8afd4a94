"""Build Convert's controls for a clip and for a cover, and the presets that store them."""

from dataclasses import asdict
from functools import partial
from typing import Any

import gradio as gr

from infer.audio.notes import NOTE_NAMES, SCALES, parse_key
from infer.options import MAX_SEMITONES, ConvertOptions, CoverOptions
from infer.pretrained.catalogue import HTDEMUCS, SPLEETER, catalogue
from runtime.messages import VoicewrightError
from voicewright._api import presets
from voicewright._api.workspace import tidy_name
from voicewright._language import _
from voicewright._page.controller import Action, Controller, View
from voicewright._page.widgets import fields, markup
from voicewright._page.widgets.fields import Form, Values

_AREA, _OPTIONS = "preset", "Sound options and presets"
_MANUAL, _OFF, SONG = "semitones", "off", "song"
_PITCH_CHOICES = {
    "auto": "Speech: match the voice",
    "octave": "Singing: keep the key",
    SONG: "A song with music: make a cover",
    _MANUAL: "By semitones",
}
_RATES = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000)
_TRACKS = range(1, 9)
_TIME: dict[str, Any] = {"value": "", "max_lines": 1, "info": None, "min_width": 110}

_SEPARATORS = [("Spleeter: quick", SPLEETER), ("HTDemucs: cleaner, but slow", HTDEMUCS)]
_OCTAVES = range(-2, 3)


class PitchControls:
    """Convert and Live each have these. Only Convert takes songs."""

    def __init__(
        self, controller: Controller, elem_id: str, labels: tuple[str, str], most: int, songs: bool
    ) -> None:
        choices = [(words, key) for key, words in _PITCH_CHOICES.items() if songs or key != SONG]
        self.pitch = gr.Radio(
            choices, value="auto", label=labels[0], container=False, elem_id=elem_id
        )
        self.semitones = gr.Slider(-most, most, 0, step=1, label=labels[1], visible=False)
        controller.show(
            self.semitones, lambda view: gr.update(visible=view.values[self.pitch] == _MANUAL)
        )
        controller.watch(self.pitch)

    def setting(self, values: Values) -> str | float:
        meanings: dict[str, str | float] = {_MANUAL: values[self.semitones], SONG: "octave"}
        return meanings.get(values[self.pitch], str(values[self.pitch]))


class SoundControls(PitchControls):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "pitch", ("Pitch", "Semitones"), MAX_SEMITONES, songs=True)
        self.controller = controller

    def add_fold(self) -> None:
        form = Form(ConvertOptions)
        self.fields = form.fields
        with gr.Accordion(_OPTIONS, open=False) as accordion, gr.Row():
            with gr.Column(min_width=300):
                self._effects(form)
            with gr.Column(min_width=300):
                self._expert(form)
            with gr.Column(min_width=300):
                with gr.Row():
                    form.menu("format", "File format")
                    form.menu("sample_rate", "File's sample rate", _RATES)
                self._editing(form)
                folded = [self.key, self.scale, *self.fields.values()]
                self.inputs = [self.pitch, self.semitones, *folded]
                self._presets()
        fields.fold(_OPTIONS, folded, accordion)

    @property
    def pitch_changes(self) -> list[Any]:
        names = ("autotune_strength", "intonation", "backing", "track", "start", "end")
        tuning = (self.key, self.scale, *(self.fields[name] for name in names))
        return [control.change for control in (self.pitch, self.semitones, *tuning)]

    def options(self, values: Values, **others: Any) -> ConvertOptions:
        key = values[self.key]
        return ConvertOptions(
            pitch=self.setting(values),
            autotune=None if key == _OFF else f"{key} {values[self.scale]}",
            **fields.read_fields(self.fields, values) | others,
        )

    def _effects(self, form: Form) -> None:
        with gr.Row():
            self.key = gr.Dropdown(
                [("Off", _OFF), *NOTE_NAMES],
                label="Autotune key",
                filterable=False,
                info="The key after transposing.",
            )
            self.scale = gr.Dropdown(
                [(each.capitalize(), each) for each in SCALES],
                label="Scale",
                filterable=False,
                info="Chromatic has every note.",
            )
        form.slider("autotune_strength", "Autotune strength", 0.05)
        form.slider("formant_shift", "Formant shift", 0.5)
        form.slider("breathiness", "Breathiness", 0.1)
        form.slider("intonation", "The voice's own intonation", 0.1)
        self.fields["backing"] = gr.File(
            label="Backing track, to mix in", elem_id="backing", elem_classes="vw-drop"
        )
        form.slider("backing_db", "Backing level (dB)", 1)

    def _expert(self, form: Form) -> None:
        form.slider("denoise_db", "Reduce the clip's noise (dB)", 1)
        form.slider("retrieval", "Likeness (index rate)", 0.01)
        form.slider("protect", "Protect consonants", 0.01)
        form.slider("loudness_mix", "Loudness mix", 0.01)
        with gr.Row():
            form.menu("pitch_method", "Pitch method")
            form.add(gr.Number, "seed", "Seed", value=0, precision=0)
        with gr.Row():
            form.add(gr.Checkbox, "fill_pitch_gaps", "Fill pitch gaps")
            form.add(gr.Checkbox, "predict_pitch", "Predict pitch")

    def _editing(self, form: Form) -> None:
        form.add(gr.Checkbox, "like_source", "Same form as the source")
        form.add(gr.Checkbox, "keep_folders", "Keep folders", info="Keep the folders of a zip.")
        with gr.Row():
            form.add(gr.Textbox, "start", "Convert from", placeholder="0:00", **_TIME)
            form.add(gr.Textbox, "end", "Convert up to", placeholder="The end", **_TIME)
        form.menu("track", "Sound track", _TRACKS)

    def _presets(self) -> None:
        controller = self.controller
        name = gr.Textbox(
            label="Save these settings as a preset", placeholder="Its name", max_lines=1
        )
        save = gr.Button("Save the preset", size="md")
        controller.on(
            [save.click, name.submit], partial(self._save, name), _AREA, [name, *self.inputs]
        )
        # Buttons, because a menu would go on naming a preset whose settings have been changed.
        listed = controller.html(_presets, "presets", _AREA, ask=_ask, use=_check)
        listed.click(self._apply, None, self.inputs, **fields.QUIET)
        controller.messages(_AREA, _presets, delete=_delete)

    def _save(self, box: gr.Textbox, action: Action) -> str:
        name = tidy_name(action.values[box] or "")
        action.host.check_quota()
        notices: list[str] = []
        presets.save_preset(
            action.workspace, name, self.options(action.values), notify=notices.append
        )
        return markup.note(_("“{name}” is saved.", name=name), "done", notices)

    def _apply(self, event: gr.EventData) -> Any:
        try:
            options = presets.load_preset(self.controller.host.workspace, str(event.target_id))
        except VoicewrightError:  # The list's own handler says why.
            return gr.skip()
        if event.action != "use":
            return gr.skip()
        stored = asdict(options)
        settings = {
            control: fields.AUTO if stored[key] is None else stored[key]
            for key, control in self.fields.items()
            if key not in presets.NOT_IN_PRESETS
        }
        if (rate := options.sample_rate) and rate not in _RATES:
            offered = fields.menu_choices([*_RATES, rate])
            settings[self.fields["sample_rate"]] = gr.update(choices=offered, value=rate)
        is_manual = not isinstance(options.pitch, str)
        tonic, scale = parse_key(options.autotune or "C major")
        return settings | {
            self.pitch: _MANUAL if is_manual else options.pitch,
            self.semitones: options.pitch if is_manual else 0,
            self.key: NOTE_NAMES[tonic] if options.autotune else _OFF,
            self.scale: scale,
        }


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


class SongControls:
    def __init__(self, controller: Controller, sound: SoundControls) -> None:
        self.sound, form = sound, Form(CoverOptions)
        self.fields = form.fields
        with gr.Column(visible=False, elem_id="song-controls") as column:
            form.slider("key_shift", "Key shift (semitones)", 1)
            with gr.Row():
                form.slider("vocal_db", "Vocal level (dB)", 0.5)
                form.slider("reverb", "Reverb", 0.05)
            with gr.Row():
                form.menu("octave", "Octave", _OCTAVES, info=None)
                if (
                    not controller.host.is_public
                ):  # HTDemucs would keep a shared processor for minutes.
                    chosen: dict[str, Any] = {"value": SPLEETER, "filterable": False, "info": None}
                    form.add(gr.Dropdown, "separator", "Separator", _SEPARATORS, **chosen)
            if menu := self.fields.get("separator"):
                controller.html(lambda view: _terms(view.values[menu]), "separator-terms")
                controller.watch(menu)
        controller.show(column, lambda view: gr.update(visible=self.are_on(view)), sound.pitch)

    def are_on(self, view: View) -> bool:
        return bool(view.values[self.sound.pitch] == SONG)

    def options(self, values: Values, sound: ConvertOptions) -> CoverOptions:
        return CoverOptions(stems=True, **sound.shared, **fields.read_fields(self.fields, values))

    def unused(self, sound: ConvertOptions) -> list[str]:
        """Return a sentence for each sound option that is set and that a cover does not have."""
        names = set(sound.changed()) - set(sound.shared)
        return [
            _("“{label}” has no effect on a song.", label=_(control.label))
            for name, control in self.sound.fields.items()
            if name in names
        ]


def _terms(separator: str) -> str:
    terms = catalogue()[separator].terms
    return markup.note(terms, "warn") if terms else ""
