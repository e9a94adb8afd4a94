"""Build Convert's controls. Each is shown and applied only for jobs and voices that have it."""

from collections.abc import Collection
from functools import partial
from typing import Any

import gradio as gr

from infer.audio.notes import NOTE_NAMES, SCALES, parse_key
from infer.options import (
    COMPACT,
    FULL,
    MAX_SEMITONES,
    SEPARATION_OPTIONS,
    ConvertOptions,
    CoverOptions,
    VoiceOptions,
)
from infer.pretrained.catalogue import HTDEMUCS, SPLEETER, catalogue
from runtime.messages import Message
from runtime.validation import options_of
from voicewright._api.presets import CLIP, COVER, NOT_IN_PRESETS, OPTIONS_OF, SEPARATION, TEXT
from voicewright._language import _
from voicewright._page.controller import Condition, Controller, View
from voicewright._page.sections.attachment import Attachment
from voicewright._page.widgets import fields, markup
from voicewright._page.widgets.fields import AUTO, Fields, Form, Values

_MANUAL, _OFF = "semitones", "off"
_JOBS = {
    CLIP: "Speech or singing",
    COVER: "A song with music: make a cover",
    SEPARATION: "Only separate a song",
    TEXT: "Typed text or subtitles",
}
_PITCHES = {
    "auto": "Speech: match the voice",
    "octave": "Singing: keep the key",
    _MANUAL: "By semitones",
}
_OF_A_SOURCE = {"track", "like_source", "keep_folders"}
_OF_A_READING = {"pitch", "intonation", "fill_pitch_gaps", "predict_pitch"}
_OF_JOB: dict[str, Collection[str]] = {
    CLIP: options_of(ConvertOptions),
    COVER: options_of(CoverOptions),
    SEPARATION: SEPARATION_OPTIONS,
    TEXT: options_of(VoiceOptions).keys() - _OF_A_SOURCE | _OF_A_READING,
}
_ENGINE_OF = {"breathiness": COMPACT}
_ENGINE_OF |= dict.fromkeys(("protect", "loudness_mix", "fill_pitch_gaps", "predict_pitch"), FULL)
_NAMED_ANYWAY = ("format", "key_shift", "reverb", "vocal_db", "keep_folders")
_RATES = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000)
_TRACKS, _OCTAVES = range(1, 9), range(-3, 4)
_REVERBS = (0, 0.1, 0.2, 0.3, 0.5, 0.7, 1)
_TIME: dict[str, Any] = {"value": "", "max_lines": 1, "info": None, "min_width": 110}
_SEPARATORS = [("Spleeter: quick", SPLEETER), ("HTDemucs: cleaner, but slow", HTDEMUCS)]


class PitchControls:
    """Convert and Live each have these."""

    def __init__(
        self,
        controller: Controller,
        elem_id: str,
        labels: tuple[str, str],
        most: int,
        applies: Condition = lambda view: True,
    ) -> None:
        self.mode = _radio(_PITCHES, labels[0], elem_id)
        self.semitones = gr.Slider(-most, most, 0, step=1, label=labels[1], visible=False)
        controller.only_if(applies, self.mode)
        controller.only_if(lambda v: applies(v) and v.values[self.mode] == _MANUAL, self.semitones)
        controller.watch(self.mode, self.semitones)

    def setting(self, values: Values) -> str | float:
        setting: str | float = values[self.mode]
        return values[self.semitones] if setting == _MANUAL else setting

    def showing(self, pitch: str | float) -> dict[Any, Any]:
        is_manual = not isinstance(pitch, str)
        return {self.mode: _MANUAL, self.semitones: pitch} if is_manual else {self.mode: pitch}


class JobControls:
    """The page calls the `add` methods in the order in which their controls stand."""

    def __init__(self, controller: Controller, hardware: Fields) -> None:
        self.controller, self.hardware = controller, hardware
        self.job = _radio(_JOBS, "Kind of job", "job")
        self._clip, self._song = Form(ConvertOptions), Form(CoverOptions)
        self.fields: Fields = {}

    def is_job(self, *jobs: str) -> Condition:
        return lambda view: view.values[self.job] in jobs

    def options(self, view: View, **others: Any) -> ConvertOptions | CoverOptions:
        """Return the options that the controls show."""
        given = self.controller.read(self.fields | self.hardware, view) | self.backing.given(view)
        return self._built(view, given | others)

    def preset(self, view: View) -> ConvertOptions | CoverOptions:
        """Return the job's options for any voice, without those that a preset leaves out."""
        own = _OF_JOB[view.values[self.job]]
        kept = {n: c for n, c in self.fields.items() if n in own and n not in NOT_IN_PRESETS}
        return self._built(view, fields.read_fields(kept, view.values))

    def showing(self, job: str, options: ConvertOptions | CoverOptions) -> dict[Any, Any]:
        """Return the controls' values for a preset. Other jobs' controls stay as they are."""
        stored = options.values_of(self.fields.keys() & set(_OF_JOB[job]) - NOT_IN_PRESETS)
        values = {self.fields[name]: AUTO if v is None else v for name, v in stored.items()}
        for menu in (each for each in values if getattr(each, "value", None) == AUTO):
            values[menu] = gr.update(
                choices=fields.offering(menu, values[menu]), value=values[menu]
            )
        if "separator" in stored and stored["separator"] not in (SPLEETER, HTDEMUCS):
            del values[self.fields["separator"]]  # The page takes no folder.
        if isinstance(options, ConvertOptions):
            values |= self.pitch.showing(options.pitch)
        tonic, scale = parse_key(options.autotune or "C major")
        key = NOTE_NAMES[tonic] if options.autotune else _OFF
        return values | {self.job: job, self.key: key, self.scale: scale}

    def particulars(self, view: View) -> list[Message]:
        """Name the settings of the folds that make a result sound unlike the usual one."""
        named = [
            (control.label, value)
            for name, value in self.controller.read(self.fields, view).items()
            if name not in _NAMED_ANYWAY and value != (control := self.fields[name]).value
        ]
        named += [(self.backing.label, path.name)] if (path := self.backing.path(view)) else []
        return [
            Message(label)
            if value is True
            else Message("{label}: {value}", label=Message(label), value=value)
            for label, value in named
        ]

    def autotune(self, values: Values) -> str | None:
        return None if values[self.key] == _OFF else f"{values[self.key]} {values[self.scale]}"

    def suits_voice(self, name: str, view: View) -> bool:
        info = view.voice.info
        if name == "speaker":
            return bool(info and info.speakers[1:])
        return _ENGINE_OF.get(name) in (None, info.engine if info else COMPACT)

    @property
    def inputs(self) -> list[Any]:
        own = (self.job, self.pitch.mode, self.pitch.semitones, self.key, self.scale)
        return [*own, *self.fields.values(), *self.hardware.values()]

    def add_main(self) -> None:
        controller, song = self.controller, self._song
        labels = ("Pitch", "Semitones")
        self.pitch = PitchControls(
            controller, "pitch", labels, MAX_SEMITONES, self.is_job(CLIP, TEXT)
        )
        song.slider("key_shift", "Key shift (semitones)", 1)
        with gr.Row() as levels:
            song.slider("vocal_db", "Vocal level (dB)", 0.5)
            song.slider("harmony_db", "Backing singers (dB)", 1)
        with gr.Row() as menus:
            song.menu("octave", "Octave", _OCTAVES, info=None)
            song.menu("reverb", "Reverb", _REVERBS, info=None)
            if not controller.host.is_public:  # HTDemucs would keep a shared processor for minutes.
                chosen: dict[str, Any] = {"value": SPLEETER, "filterable": False, "info": None}
                song.add(
                    gr.Dropdown, "separator", "Separator", _SEPARATORS, min_width=260, **chosen
                )
        controller.only_if(self.is_job(COVER), levels)
        controller.only_if(self.is_job(COVER, SEPARATION), menus)
        controller.html(self._terms, "separator-terms")
        controller.html(self._backing_keeps_key, "pitch-hint")
        speaker = gr.Dropdown([], label="Speaker", interactive=True)
        controller.show(speaker, _speakers)
        self._register(song.fields | {"speaker": speaker})
        for control in (levels, menus, speaker, *song.fields.values()):
            control.visible = False

    def add_clip_fold(self) -> None:
        """Add what belongs to one source, which no preset holds."""
        form, is_clip = Form(ConvertOptions), self.is_job(CLIP)
        with gr.Accordion("Span, track and backing", open=False) as accordion:
            with gr.Row():
                form.add(gr.Textbox, "start", "Convert from", placeholder="0:00", **_TIME)
                form.add(gr.Textbox, "end", "Convert up to", placeholder="The end", **_TIME)
                form.menu("track", "Sound track", _TRACKS, info=None, min_width=150)
            self.backing = Attachment(
                self.controller, "backing", "Backing track, to mix in", is_clip
            )
            form.slider("backing_db", "Backing level (dB)", 1)
        self._register(form.fields)
        self.controller.only_if(self.is_job(CLIP, COVER, SEPARATION), accordion)
        self.controller.fold(accordion, form.fields.values(), self.backing.words)

    def add_sound(self) -> None:
        """Add two columns of a row, and leave the third to `add_file`."""
        form = self._clip
        with gr.Column(min_width=300) as effects:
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
        with gr.Column(min_width=300) as expert:
            form.slider("denoise_db", "Reduce the clip's noise (dB)", 1)
            form.slider("retrieval", "Likeness (index rate)", 0.01)
            form.slider("protect", "Protect consonants", 0.01)
            form.slider("loudness_mix", "Loudness mix", 0.01)
            with gr.Row():
                form.menu("pitch_method", "Pitch method")
                form.add(gr.Number, "seed", "Seed", value=0, precision=0)
            form.add(gr.Checkbox, "fill_pitch_gaps", "Fill pitch gaps")
            form.add(gr.Checkbox, "predict_pitch", "Predict pitch")
        has_voice = self.is_job(CLIP, COVER, TEXT)
        self.controller.only_if(has_voice, effects, expert, self.key, self.scale)

    def add_file(self, accordion: gr.Accordion) -> None:
        """Add the controls of the result's file, which are the last of that fold."""
        form = self._clip
        with gr.Row():
            form.menu("format", "File format")
            form.menu("sample_rate", "File's sample rate", _RATES)
        form.add(gr.Checkbox, "like_source", "Same form as the source")
        form.add(gr.Checkbox, "keep_folders", "Keep folders", info="Keep the folders of a zip.")
        self._register(form.fields)
        self.controller.fold(accordion, [self.key, self.scale, *form.fields.values()])
        self.controller.watch(*self.inputs)

    def _register(self, more: Fields) -> None:
        self.fields |= more
        for name, control in more.items():
            self.controller.only_if(partial(self._applies, name), control)

    def _applies(self, name: str, view: View) -> bool:
        return name in _OF_JOB[view.values[self.job]] and self.suits_voice(name, view)

    def _built(self, view: View, given: dict[str, Any]) -> ConvertOptions | CoverOptions:
        job = view.values[self.job]
        own: dict[str, Any] = {
            "pitch": self.pitch.setting(view.values),
            "autotune": self.autotune(view.values),
        }
        return OPTIONS_OF[job](**given | {n: v for n, v in own.items() if n in _OF_JOB[job]})

    def _backing_keeps_key(self, view: View) -> str:
        is_moved = self.backing.path(view) and self.pitch.setting(view.values) == "auto"
        return markup.hint(_("With a backing track, the key is kept.") if is_moved else "")

    def _terms(self, view: View) -> str:
        chosen = self.controller.read(self.fields, view).get("separator")
        return markup.note(terms, "warn") if chosen and (terms := catalogue()[chosen].terms) else ""


def _radio(choices: dict[str, str], label: str, elem_id: str) -> gr.Radio:
    offered = [(words, key) for key, words in choices.items()]
    return gr.Radio(
        offered,
        value=offered[0][1],
        label=label,
        container=False,
        elem_id=elem_id,
        elem_classes="vw-radio",
    )


def _speakers(view: View) -> dict[str, Any]:
    speakers = view.voice.info.speakers if view.voice.info else ()
    return gr.update(choices=speakers, value=speakers[0] if speakers[1:] else None)
