"""Build Convert: the clips and songs, their controls, and the work on them."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import gradio as gr

from infer.audio.formats import USUAL_FORMAT
from infer.convert.results import CONVERTING, Converted
from infer.options import ConvertOptions, CoverOptions, VoiceOptions
from runtime.files.archives import pack
from runtime.files.storage import remove
from runtime.messages import Message, Stopped, VoicewrightError
from voicewright._api.conversion.clips import check_pitch
from voicewright._api.conversion.runner import new_batch, run_batch
from voicewright._api.history import training_history
from voicewright._api.training import DEMO_CLIP
from voicewright._api.workspace import Workspace
from voicewright._language import _, ngettext
from voicewright._page import results
from voicewright._page.controller import Action, Controller, View
from voicewright._page.results import Conversion
from voicewright._page.sections.playback import CONVERSION, add_results, hear
from voicewright._page.sections.sound_controls import SONG, SongControls, SoundControls
from voicewright._page.sections.typed_text import Speak, TypedText
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import fields, markup, plots
from voicewright._page.widgets.fields import Fields, Values
from voicewright._wording import describe_pitch, describe_progress

_AREA = CONVERSION
_FOR_READING: dict[str, Any] = {"track": None, "start": None, "end": None, "like_source": False}
_ABOUT = Message("One person speaking or singing, or a whole song.")


class ConversionSection:
    def __init__(self, controller: Controller, plan: Fields) -> None:
        self.controller = controller
        controller.heading(Message("Convert"), 3, _ABOUT)
        with gr.Row():
            with gr.Column(min_width=300):
                self._sources()
                self.controls = SoundControls(controller)
                self.songs = SongControls(controller, self.controls)
                speaker = gr.Dropdown([], label="Speaker", visible=False, interactive=True)
                self.fields = plan | {"speaker": speaker}
                controller.show(speaker, _speakers)
                self._buttons()
                self.typed = TypedText(controller)
                controller.html(_progress, "conversion-progress", _AREA, cancel=_cancel)
                controller.messages(_AREA, _plotted, shows_work=False)
            with gr.Column(min_width=300):
                plot = fields.html("pitch-plot")
                add_results(controller)
        self.controls.add_fold()
        inputs = [*self.controls.inputs, *self.fields.values(), *self.songs.fields.values()]
        controller.on(self.start.click, partial(self._convert, False), _AREA, inputs)
        controller.on(self.second.click, partial(self._convert, True), _AREA, inputs)
        controller.on(self.typed.button.click, self._say, _AREA, [*inputs, *self.typed.inputs])
        changes = [controller.signal(_plotted), *self.controls.pitch_changes]
        gr.on(changes, self._plot, {controller.tab, *self.controls.inputs}, plot, **fields.LATEST)

    def _sources(self) -> None:
        """Add the ways to give clips."""
        controller = self.controller
        with gr.Row(elem_classes="vw-ways"):
            files = fields.drop_zone("Clips", "clip-drop")
            take = fields.microphone("Or record", "clip-microphone")

        def add(box: gr.File | gr.Audio, action: Action) -> None:
            action.tab.is_recording = False
            name = time.strftime("Microphone clip %H.%M.%S") if box is take else None
            with action.tasks.lock:
                if held := action.take(action.values[box], name):
                    results.add_clips(action.workspace, held)

        for box, event in ((files, files.upload), (take, take.stop_recording)):
            controller.on(event, partial(add, box), _AREA, [box], resets=[box])
        controller.on(take.start_recording, lambda a: setattr(a.tab, "is_recording", True), _AREA)
        controller.html(_clips, "clips", _AREA, hear=hear, remove=_remove_clip, demo=_add_demo_clip)

    def _buttons(self) -> None:
        controller = self.controller
        with gr.Row():
            self.start = gr.Button(
                "Convert", variant="primary", scale=3, min_width=230, elem_id="convert-button"
            )
            self.second = gr.Button("Preview 10 s", min_width=130)
        controller.show(self.start, lambda view: _main_button(view, self.songs.are_on(view)))
        controller.show(self.second, lambda view: _second_button(view, self.songs.are_on(view)))

    def _convert(self, is_second: bool, action: Action) -> None:
        """Start the work of a button. The second one previews a clip, or only separates a song."""
        workspace, given = action.workspace, fields.read_fields(self.fields, action.values)
        is_song = action.values[self.controls.pitch] == SONG
        preview, voice = is_second and not is_song, "" if is_second and is_song else action.voice
        sound = self.controls.options(action.values, preview=preview, **given)
        options = self.songs.options(action.values, sound) if is_song else sound
        with action.tasks.lock:
            if action.tasks.working(_AREA):
                return
            paths = results.load_clips(workspace).paths[: 1 if preview else None]
            if not paths:
                raise VoicewrightError(_("There is nothing to convert. Drop a clip above."))
            conversion, held = results.begin_conversion(
                workspace, voice, [workspace.results / path for path in paths]
            )
            if not preview:
                results.mark_clips_used(workspace)
            job = partial(_run, action, conversion, options, held, None)
            notices = self.songs.unused(sound) if is_song else []
            action.later(CONVERTING, job, queue=_AREA, notices=notices)

    def _say(self, action: Action) -> None:
        workspace, given = action.workspace, fields.read_fields(self.fields, action.values)
        # What is set for a clip's own form or its singing does not concern a reading.
        options = self.controls.options(action.values, **given, **_FOR_READING)
        options = replace(options, pitch="auto") if options.pitch == "octave" else options
        speak = self.typed.speaking(action)
        with action.tasks.lock:
            if not action.tasks.working(_AREA):
                conversion = results.begin_conversion(workspace, action.voice, [])[0]
                job = partial(_run, action, conversion, options, [], speak)
                action.later(_("Reading aloud"), job, queue=_AREA)

    def _plot(self, values: Values) -> str:
        view = self.controller.view(values)
        clips = results.load_clips(view.workspace).paths
        if not (clips and view.voice.info) or self.songs.are_on(view):
            return ""
        clip = view.workspace.results / clips[0]
        try:
            report = check_pitch(
                view.workspace, clip, view.voice.name, self.controls.options(values)
            )
        except (VoicewrightError, OSError):  # Converting says what is wrong with it.
            return ""
        return plots.pitch(report) + markup.hint(f"“{clip.name}”: {describe_pitch(report)}")


def _run(
    action: Action,
    conversion: Conversion,
    options: VoiceOptions,
    clips: list[Path],
    speak: Speak | None,
    task: PageTask,
) -> str | None:
    """Convert the clips, or what `speak` makes, and list each result as soon as it is written."""
    workspace = action.workspace
    out = action.workspace.results / conversion.folder
    written = list[Path]()
    conversion = replace(conversion, settings=_settings(workspace, conversion.voice, options))

    def keep(done: Converted) -> None:
        nonlocal conversion
        renamed = replace(conversion, voice=conversion.voice and task.voice.name)
        conversion = results.add_result(workspace, renamed, done)
        written.append(done.result)

    monitor = replace(task.monitor(), deliver=keep)
    try:
        with action.host.converting(clips, isinstance(options, ConvertOptions) and options.preview):
            sources = [speak(task.voice.name, out, monitor)] if speak else clips
            voice = task.voice.name if conversion.voice else None
            batch = new_batch(workspace, sources, voice, out, options, monitor.notify)
            run_batch(workspace, replace(batch, root=None), monitor)  # Uploads lie in no tree.
    except Stopped:
        monitor.notify(_("Cancelled."))
    finally:
        if not conversion.results:
            remove(out)
    if written[1:] and conversion.voice:
        packed = pack(written, out / "converted.zip", out, (), task.notices.append)
        archive = f"{conversion.folder}/{packed.name}"
        results.save_conversion(workspace, replace(conversion, archive=archive))
    words = ngettext("{count} clip converted.", "{count} clips converted.", len(written))
    if not conversion.voice:
        words = ngettext("{count} song separated.", "{count} songs separated.", len(written))
    return markup.note(words, "warn" if task.notices else "done", task.notices)


def _settings(workspace: Workspace, voice: str, options: VoiceOptions) -> tuple[str, ...]:
    """Return the words that tell a conversion from others of its clip."""
    if not voice:
        return (Message("separated"),)
    format = options.format or ("" if options.like_source else USUAL_FORMAT)
    words, shift = [format.upper()] if format else [], 0.0
    if isinstance(options, CoverOptions):
        shift = options.key_shift
        words += [Message("cover"), Message("reverb {amount}", amount=f"{options.reverb:g}")]
        words += [f"{options.vocal_db:+g} dB"] if options.vocal_db else []
    elif isinstance(options, ConvertOptions) and isinstance(options.pitch, str):
        words.append(Message("speech") if options.pitch == "auto" else Message("singing"))
    elif isinstance(options, ConvertOptions):
        shift = float(options.pitch)
    words += [Message("{shift} semitones", shift=f"{shift:+g}")] if shift else []
    with suppress(VoicewrightError):
        kept = (each.step for each in training_history(workspace, voice) if each.kept)
        words += [Message("step {step}", step=step) for step in kept]
    return tuple(words)


def _plotted(view: View) -> object:
    info = view.voice.info
    return results.load_clips(view.workspace).paths, info and (info.name, info.median_pitch_hz)


def _reason_to_wait(view: View, needs_voice: bool = True) -> str | None:
    if view.tasks.working(_AREA):
        return _("Converting…")
    if view.tab.is_recording:
        return _("Stop recording to convert")
    if needs_voice and not view.voice.info:
        return _("Train the voice to convert")
    return None if results.load_clips(view.workspace).paths else _("Add a clip to convert")


def _main_button(view: View, is_song: bool) -> dict[str, Any]:
    reason, count = _reason_to_wait(view), len(results.load_clips(view.workspace).paths)
    voice = view.voice.name[:24]
    if count > 1 and is_song:
        words = _("Cover {count} songs in “{voice}”", count=count, voice=voice)
    elif count > 1:
        words = _("Convert {count} clips into “{voice}”", count=count, voice=voice)
    elif is_song:
        words = _("Cover in “{voice}”", voice=voice)
    else:
        words = _("Convert into “{voice}”", voice=voice)
    return gr.update(value=reason or words, interactive=reason is None)


def _second_button(view: View, is_song: bool) -> dict[str, Any]:
    words = _("Only separate") if is_song else _("Preview 10 s")
    return gr.update(
        value=words, interactive=_reason_to_wait(view, needs_voice=not is_song) is None
    )


def _speakers(view: View) -> dict[str, Any]:
    speakers = view.voice.info.speakers if view.voice.info else ()
    several = len(speakers) > 1
    return gr.update(choices=speakers, value=speakers[0] if several else None, visible=several)


def _progress(view: View) -> str:
    if (task := view.tasks.working(_AREA)) is None:
        return ""
    words = _("Cancelling…") if task.cancelled else describe_progress(task.progress)
    cancel = markup.button(_("Cancel"), "cancel", on=not task.cancelled)
    return markup.note(words, "running", task.notices, task.progress.fraction, cancel)


def _cancel(action: Action) -> None:
    if task := action.tasks.working(_AREA):
        task.cancelled = True


def _clips(view: View) -> str:
    clips = results.load_clips(view.workspace)
    if not clips.paths:
        demo = markup.button(_("Use a sample clip"), "demo")
        return f'<div class="vw-actions">{demo}</div>' if view.voice.info else ""
    detail = _("The next clip that you add takes its place.") if clips.are_used else ""
    return markup.rows(
        markup.row(
            name := PurePath(path).name,
            detail,
            markup.play("", "hear", path, _("Play {name}", name=name)),
            markup.cross("remove", path, _("Remove {name}", name=name)),
        )
        for path in clips.paths
    )


def _add_demo_clip(action: Action) -> None:
    action.host.check_quota()
    results.add_clips(action.workspace, results.hold(action.workspace, [DEMO_CLIP]))


def _remove_clip(action: Action) -> None:
    with action.tasks.lock:
        results.remove_clip(action.workspace, action.target)
