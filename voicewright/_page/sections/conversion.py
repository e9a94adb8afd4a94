"""Build Convert: the clips, songs or text, and the work on them."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import gradio as gr

from infer.audio.formats import USUAL_FORMAT
from infer.convert.results import CONVERTING, Converted
from infer.options import ConvertOptions, CoverOptions, Span, VoiceOptions
from infer.speakers.report import Person
from infer.tts.voices import READER_IS
from runtime.files.archives import is_zip
from runtime.files.storage import remove, scratch_folder
from runtime.messages import Message, VoicewrightError
from voicewright._api import results
from voicewright._api.conversion.clips import check_pitch
from voicewright._api.conversion.edits import People, with_edits
from voicewright._api.conversion.runner import new_batch, run_batch
from voicewright._api.conversion.songs import with_corrections
from voicewright._api.conversion.speech import options_for_rows
from voicewright._api.history import training_history
from voicewright._api.presets import CLIP, COVER, SEPARATION, TEXT
from voicewright._api.results import Conversion
from voicewright._api.training import DEMO_CLIP
from voicewright._api.workspace import Workspace
from voicewright._language import _, ngettext, translate
from voicewright._page.controller import Action, Controller, View, progress_of
from voicewright._page.sections.edits import SpanControls, add_cast, has_cast, people_to_convert
from voicewright._page.sections.job_controls import JobControls
from voicewright._page.sections.notes import NotesSection, corrections_of
from voicewright._page.sections.presets import PresetsSection
from voicewright._page.sections.result_list import CONVERSION, add_results, hear
from voicewright._page.sections.typed_text import Speak, TypedText
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import fields, markup, plots
from voicewright._page.widgets.fields import Fields, Values
from voicewright._wording import describe_pitch

_AREA = CONVERSION
_ABOUT = Message("Speech or singing, a whole song, or a text.")
_OF_THE_PITCH = (
    *("pitch", "autotune", "autotune_strength", "intonation"),
    *("backing", "track", "start", "end"),
)


@dataclass(frozen=True)
class _Edits:
    people: People
    spans: list[Span]
    octaves: dict[int, int] = field(default_factory=dict)
    notes: dict[float, str | None] = field(default_factory=dict)

    @property
    def words(self) -> list[Message]:
        words = [Message("spans: {count}", count=len(self.spans))] if self.spans else []
        octaves = {n: Message("Octave {count}", count=f"{by:+d}") for n, by in self.octaves.items()}
        for number, value in (*self.people.items(), *octaves.items()):
            who = Person(number=number, seconds=0).title
            words.append(Message("{label}: {value}", label=who, value=value) if value else who)
        return words + [Message("corrected notes: {count}", count=len(self.notes))] * bool(
            self.notes
        )


class ConversionSection:
    def __init__(self, controller: Controller, hardware: Fields) -> None:
        self.controller = controller
        controller.heading(Message("Convert"), 3, _ABOUT)
        with gr.Row():
            with gr.Column(min_width=300, elem_id="job-column"):
                controls = self.controls = JobControls(controller, hardware)
                self._sources()
                self.typed = TypedText(controller, controls.is_job(TEXT))
                controls.add_main()
                self._buttons()
                controller.html(_progress, "conversion-progress", _AREA, cancel=_cancel)
                controller.messages(_AREA, self._message_key, shows_work=False)
                SpanControls(controller, controls.is_job(CLIP, COVER))
                controls.add_clip_fold()
            with gr.Column(min_width=300):
                plot = fields.html("pitch-plot")
                add_results(controller)
        with gr.Accordion("Sound options and presets", open=False) as accordion, gr.Row():
            controls.add_sound()
            with gr.Column(min_width=300):
                controls.add_file(accordion)
                PresetsSection(controller, controls, self.typed.reading)
        self.notes.connect()
        inputs = [*controls.inputs, *self.typed.inputs]
        controller.on(self.start.click, partial(self._convert, False), _AREA, inputs)
        controller.on(self.preview.click, partial(self._convert, True), _AREA, inputs)
        replot = controller.signal(self._plotted)
        replot(self._plot, {controller.tab, *controls.inputs}, plot, **fields.LATEST)

    def _sources(self) -> None:
        """Add the ways to give clips."""
        controller = self.controller
        with gr.Column() as column:
            with gr.Row(elem_classes="vw-ways"):
                files = fields.drop_zone("Clips", "clip-drop")
                take = fields.microphone("Or record", "clip-microphone")
            controller.html(_clips, "clips", _AREA, hear=hear, remove=_remove_clip, demo=_add_demo)
            add_cast(controller, lambda view: view.values[self.controls.job])
            self.notes = NotesSection(controller, self.controls)
        controller.only_if(self.controls.is_job(CLIP, COVER, SEPARATION), column)

        def add(box: gr.File | gr.Audio, action: Action) -> None:
            action.tab.is_recording = False
            name = time.strftime("Microphone clip %H.%M.%S") if box is take else None
            with action.tasks.lock:
                if held := action.take(action.values[box], name):
                    results.add_clips(action.workspace, held)

        for box, event in ((files, files.upload), (take, take.stop_recording)):
            controller.on(event, partial(add, box), _AREA, [box], resets=[box])
        controller.on(take.start_recording, lambda a: setattr(a.tab, "is_recording", True), _AREA)

    def _buttons(self) -> None:
        with gr.Row():
            self.start = gr.Button(
                "Convert", variant="primary", scale=3, min_width=230, elem_id="convert-button"
            )
            self.preview = gr.Button("Preview 10 s", min_width=130)
        job = self.controls.job
        self.controller.show(self.start, lambda view: _main_button(view, view.values[job]))
        self.controller.show(self.preview, lambda v: gr.update(interactive=not _hindrance(v, CLIP)))
        self.controller.only_if(self.controls.is_job(CLIP), self.preview)

    def _convert(self, preview: bool, action: Action) -> None:
        view = self.controller.view(action.values, action.voice)
        workspace, job = action.workspace, action.values[self.controls.job]
        extra = {CLIP: {"preview": preview}, COVER: {"stems": True}}.get(job, {})
        options = self.controls.options(view, **extra)
        speak = self.typed.speaking(view) if job == TEXT else None
        with action.tasks.lock:
            if action.tasks.working(_AREA):
                return
            listed = results.load_clips(workspace)
            people = people_to_convert(listed, job)
            # People are numbered over all the clips, so their preview needs all.
            paths = () if speak else listed.paths[: 1 if preview and not people else None]
            if not (paths or speak):
                raise VoicewrightError(_("There is nothing to convert. Drop a clip above."))
            voice = "" if job == SEPARATION else action.voice
            clips = [workspace.results / path for path in paths]
            conversion, held = results.begin_conversion(workspace, voice, clips)
            if isinstance(options, ConvertOptions) and options.backing:  # It may be removed soon.
                out = workspace.results / conversion.folder
                [own] = results.hold(workspace, [Path(options.backing)], out)
                options = replace(options, backing=str(own))
            spans = results.spans_of(workspace, listed) if job in (CLIP, COVER) else []
            spans = [_with_own_take(workspace, conversion, each) for each in spans]
            edits = _Edits(people, spans)
            if job == COVER:
                edits = replace(edits, octaves=listed.octaves, notes=corrections_of(listed))
            settings = [*self.controls.particulars(view), *edits.words]
            conversion = replace(conversion, settings=tuple(settings))
            if paths and not preview:
                results.mark_clips_used(workspace, conversion)
            run = partial(_run, action, conversion, options, held, speak, edits)
            action.later(CONVERTING, run, queue=_AREA)

    def _message_key(self, view: View) -> object:
        return view.clips.paths, view.voice.info is None, view.values[self.controls.job]

    def _plotted(self, view: View) -> tuple[Any, ...] | None:
        """Return the clip, the voice and the options that the plot is of, if there is one."""
        info, clips = view.voice.info, view.clips.paths
        if not (clips and info and self.controls.is_job(CLIP)(view)):
            return None
        if view.clips.spans or has_cast(view.clips, CLIP):  # Each part then moves by its own shift.
            return None
        with suppress(VoicewrightError):  # Converting says what is wrong.
            chosen = self.controls.options(view).values_of(_OF_THE_PITCH)
            return clips[0], info.name, tuple(chosen.items()), info.median_pitch_hz
        return None

    def _plot(self, values: Values) -> str:
        view = self.controller.view(values)
        with suppress(VoicewrightError, OSError):
            if plotted := self._plotted(view):
                clip, options = view.workspace.results / plotted[0], dict(plotted[2])
                report = check_pitch(view.workspace, clip, plotted[1], ConvertOptions(**options))
                return plots.pitch(report) + markup.hint(f"“{clip.name}”: {describe_pitch(report)}")
        return ""


def _run(
    action: Action,
    conversion: Conversion,
    options: VoiceOptions,
    clips: list[Path],
    speak: Speak | None,
    edits: _Edits,
    task: PageTask,
) -> str:
    """Convert the clips, or what `speak` makes, and list each result as soon as it is written."""
    workspace, credit, count = action.workspace, "", 0
    # By voice, since a script's rows may have others. The selected one may be renamed meanwhile.
    records = {conversion.voice: _described(workspace, conversion, options)}

    def keep(voice: str, done: Converted) -> None:
        nonlocal count
        name = task.voice.name if voice and voice == conversion.voice else voice
        records[voice] = results.add_result(workspace, replace(records[voice], voice=name), done)
        count += 1

    def notify(notice: str) -> None:
        nonlocal credit
        if getattr(notice, "id", "") == READER_IS.id:  # That is no warning.
            credit += markup.hint(translate(notice))
        else:
            task.notices.append(notice)

    def convert(voice: str, sources: list[Path], options: VoiceOptions, scratch: Path) -> None:
        if voice not in records:
            other, sources = results.begin_conversion(workspace, voice, sources)
            records[voice] = _described(workspace, other, options)
        name = (task.voice.name if voice == conversion.voice else voice) if voice else None
        out = workspace.results / records[voice].folder
        batch = new_batch(workspace, sources, name, out, options, notify)
        if edits.octaves or edits.notes:
            batch = with_corrections(batch, edits.octaves, edits.notes)
        if edits.people or edits.spans:
            people, spans, most = (
                edits.people or None,
                edits.spans or None,
                action.host.clip_seconds,
            )
            batch = with_edits(workspace, batch, name, people, spans, scratch, monitor, most)
        # Uploads lie in no tree.
        run_batch(
            workspace, replace(batch, root=None), replace(monitor, deliver=partial(keep, voice))
        )

    monitor = replace(task.monitor(), notify=notify).without_repeats()
    is_preview = isinstance(options, ConvertOptions) and options.preview
    takes = [Path(each.take) for each in edits.spans if each.take]
    try:
        with (
            action.host.converting([*clips, *takes], monitor, is_preview),
            scratch_folder(workspace.root) as scratch,
        ):
            if speak and isinstance(options, ConvertOptions):
                read = speak(
                    selected := task.voice.name, workspace.results / conversion.folder, monitor
                )
                for (voice, format), sources in read.items():
                    own = options_for_rows(options, format, is_own := voice == selected)
                    convert(conversion.voice if is_own else voice, sources, own, scratch)
                    if monitor.should_stop():
                        break
            else:
                convert(conversion.voice, clips, options, scratch)
    finally:
        for record in records.values():
            if not any((workspace.results / each.after).exists() for each in record.results):
                remove(workspace.results / record.folder)
    words = ngettext("{count} clip converted.", "{count} clips converted.", count)
    if not conversion.voice:
        words = ngettext("{count} song separated.", "{count} songs separated.", count)
    return markup.note(words, "warn" if task.notices else "done", task.notices, extra=credit)


def _with_own_take(workspace: Workspace, conversion: Conversion, span: Span) -> Span:
    if not span.take:
        return span
    [own] = results.hold(workspace, [Path(span.take)], workspace.results / conversion.folder)
    return replace(span, take=str(own))


def _described(workspace: Workspace, conversion: Conversion, options: VoiceOptions) -> Conversion:
    """Return the record with the words that tell it from other conversions of its clip."""
    format = options.format or ("" if options.like_source else USUAL_FORMAT)
    words, shift = [format.upper()] if format else [], 0.0
    if not conversion.voice:
        return replace(conversion, settings=(*words, Message("separated"), *conversion.settings))
    key = Message("the same key")
    if isinstance(options, CoverOptions):
        shift = options.key_shift
        words.append(Message("cover"))
        if options.reverb is not None:
            words.append(Message("reverb {amount}", amount=f"{options.reverb:g}"))
        words += [f"{options.vocal_db:+g} dB"] if options.vocal_db else []
    elif isinstance(options, ConvertOptions) and options.pitch_setting == "auto":
        key = Message("the voice's pitch")
    elif isinstance(options, ConvertOptions) and options.pitch_setting != "octave":
        shift = float(options.pitch)
    words.append(Message("{shift} semitones", shift=f"{shift:+g}") if shift else key)
    words += [Message("tuned to {key}", key=options.autotune)] if options.autotune else []
    with suppress(VoicewrightError):
        kept = (each.step for each in training_history(workspace, conversion.voice) if each.kept)
        words += [Message("step {step}", step=step) for step in kept]
    return replace(conversion, settings=(*words, *conversion.settings), semitones=shift)


def _hindrance(view: View, job: str) -> str | None:
    if task := view.tasks.working(_AREA):
        return _("Waiting…") if task.is_waiting else _("Converting…")
    if job != SEPARATION and not view.voice.info:
        return _("Train the voice to convert")
    if job == TEXT:
        return None
    if view.tab.is_recording:
        return _("Stop recording to convert")
    return None if view.clips.paths else _("Add a clip to convert")


def _main_button(view: View, job: str) -> dict[str, Any]:
    reason, count, voice = _hindrance(view, job), len(view.clips.paths), view.voice.name[:24]
    if job == TEXT:
        words = _("Say it as “{voice}”", voice=voice)
    elif job == SEPARATION:
        words = _("Separate")
    elif job == COVER and count > 1:
        words = _("Cover {count} songs in “{voice}”", count=count, voice=voice)
    elif job == COVER and not (view.clips.spans or has_cast(view.clips, job)):
        words = _("Cover in “{voice}”", voice=voice)
    elif spans := len(view.clips.spans):
        words = ngettext("Convert {count} span", "Convert {count} spans", spans)
    elif has_cast(view.clips, job):
        words = _("Convert by person")
    elif count > 1:
        words = _("Convert {count} clips into “{voice}”", count=count, voice=voice)
    else:
        words = _("Convert into “{voice}”", voice=voice)
    return gr.update(value=reason or words, interactive=reason is None)


def _progress(view: View) -> str:
    return progress_of(task, can_cancel=True) if (task := view.tasks.working(_AREA)) else ""


def _cancel(action: Action) -> None:
    if task := action.tasks.working(_AREA):
        action.tasks.cancel(task)


def _clips(view: View) -> str:
    if not view.clips.paths:
        demo = markup.button(_("Use a sample clip"), "demo")
        return f'<div class="vw-actions">{demo}</div>' if view.voice.info else ""
    return markup.rows(_clip(view, path) for path in view.clips.paths)


def _clip(view: View, path: str) -> str:
    name, is_packed = PurePath(path).name, is_zip(view.workspace.results / path)
    details = [_("Each file in this zip is converted.")] if is_packed else []
    details += [_("The next clip that you add takes its place.")] if view.clips.are_used else []
    play = "" if is_packed else markup.play("", "hear", path, _("Play {name}", name=name))
    cross = markup.cross("remove", path, _("Remove {name}", name=name))
    return markup.row(name, " ".join(details), play, cross)


def _add_demo(action: Action) -> None:
    action.host.check_quota()
    results.add_clips(action.workspace, results.hold(action.workspace, [DEMO_CLIP]))


def _remove_clip(action: Action) -> None:
    with action.tasks.lock:
        results.remove_clip(action.workspace, action.target)
