"""Build Convert: the clips and songs, their controls, and the work on them."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import gradio as gr

from infer.audio.formats import USUAL_FORMAT
from infer.convert.task import Converted
from infer.options import ConvertOptions
from infer.song_options import CoverOptions
from runtime.errors import VoicewrightError
from runtime.files.archives import pack
from runtime.files.leftovers import remove
from runtime.progress import Monitor, Stopped
from voicewright._api.conversion.clips import check_pitch, convert_batch
from voicewright._api.conversion.songs import song_batch
from voicewright._api.history import training_history
from voicewright._api.studio import results
from voicewright._api.studio.results import Conversion
from voicewright._api.training import DEMO_CLIP
from voicewright._api.workspace import Workspace, existing_voice
from voicewright._language import _, ngettext
from voicewright._page.desk import Work
from voicewright._page.sections.result_list import CONVERSION, add_results, hear
from voicewright._page.sections.song_controls import SongControls
from voicewright._page.sections.sound_controls import SONG, SoundControls
from voicewright._page.sections.typed_text import Reading, TypedText
from voicewright._page.studio import Action, Studio, View
from voicewright._page.widgets import markup, plots
from voicewright._page.widgets.fields import (
    LATEST,
    Fields,
    Values,
    drop_zone,
    html,
    microphone,
    read_fields,
)
from voicewright._wording import describe_pitch, describe_progress

_SLOT = CONVERSION
_PITCHES = {"auto": "speech", "octave": "singing"}
_FOR_READING: dict[str, Any] = {"track": None, "start": None, "end": None, "like_source": False}
# It works on files for a voice, writes into a folder, and delivers each result to the monitor.
Batch = Callable[[Workspace, list[Path], str, Path, Monitor], None]


class ConversionSection:
    def __init__(self, studio: Studio, plan: Fields) -> None:
        self.studio = studio
        studio.fixed("convert-heading", _heading)
        with gr.Row():
            with gr.Column(min_width=300):
                self._sources()
                self.controls = SoundControls(studio)
                self.songs = SongControls(studio, self.controls)
                speaker = gr.Dropdown([], label="Speaker", visible=False, interactive=True)
                self.fields = plan | {"speaker": speaker}
                studio.show(speaker, _speakers)
                self._buttons()
                self.typed = TypedText(studio)
                studio.html(_progress, "conversion-progress", _SLOT, cancel=_cancel)
                studio.messages(_SLOT, _plotted, shows_work=False)
            with gr.Column(min_width=300):
                plot = html("pitch-plot")
                add_results(studio)
        self.controls.add_fold()
        inputs = [*self.controls.inputs, *self.fields.values(), *self.songs.fields.values()]
        studio.on(self.start.click, partial(self._convert, False), _SLOT, inputs)
        studio.on(self.second.click, partial(self._convert, True), _SLOT, inputs)
        studio.on(self.typed.button.click, self._say, _SLOT, [*inputs, *self.typed.inputs])
        changes = [studio.signal(_plotted), *self.controls.pitch_changes]
        gr.on(changes, self._plot, {studio.tab, *self.controls.inputs}, plot, **LATEST)

    def _sources(self) -> None:
        """Add the ways to give clips."""
        studio = self.studio
        with gr.Row(elem_classes="vw-ways"):
            files, take = (
                drop_zone("Clips", "clip-drop"),
                microphone("Or record", "clip-microphone"),
            )

        def add(box: gr.File | gr.Audio, action: Action) -> None:
            action.tab.is_recording = False
            name = time.strftime("Microphone clip %H.%M.%S") if box is take else None
            with action.desk.lock:
                if held := action.take(action.values[box], name):
                    results.add_clips(action.workspace, held)

        for box, event in ((files, files.upload), (take, take.stop_recording)):
            studio.on(event, partial(add, box), _SLOT, [box], resets=[box])
        studio.on(take.start_recording, lambda a: setattr(a.tab, "is_recording", True), _SLOT)
        studio.html(_clips, "clips", _SLOT, hear=hear, remove=_remove_clip, demo=_add_demo_clip)

    def _buttons(self) -> None:
        studio = self.studio
        with gr.Row():
            self.start = gr.Button(
                "Convert", variant="primary", scale=3, min_width=230, elem_id="convert-button"
            )
            self.second = gr.Button("Preview 10 s", min_width=130)
        studio.show(self.start, lambda view: _main_button(view, self.songs.are_on(view)))
        studio.show(self.second, lambda view: _second_button(view, self.songs.are_on(view)))

    def _convert(self, is_second: bool, action: Action) -> None:
        """Start the work of a button. The second one previews a clip, or only separates a song."""
        workspace, given = action.workspace, read_fields(self.fields, action.values)
        is_song = action.values[self.controls.pitch] == SONG
        preview, voice = is_second and not is_song, "" if is_second and is_song else action.voice
        options = self.controls.options(action.values, preview=preview, **given)
        batch, settings = partial(_convert_clips, options), _settings(options)
        if is_song:
            song = self.songs.options(action.values, options)
            batch = partial(_work_on_songs, song, self.songs.unused(options))
            settings = _cover_settings(song) if voice else ["separated"]
        with action.desk.lock:
            if action.desk.working(_SLOT):
                return
            paths = results.load_clips(workspace).paths[: 1 if preview else None]
            if not paths:
                raise VoicewrightError(_("There is nothing to convert. Drop a clip above."))
            clips = [results.full_path(workspace, path) for path in paths]
            conversion, held = results.begin_conversion(workspace, voice, clips)
            conversion = replace(
                conversion, settings=" · ".join(settings + _step(workspace, voice))
            )
            if not preview:
                results.mark_clips_used(workspace)
            job = partial(_run, action, conversion, held, batch, preview)
            action.later(_("Converting"), job, queue=_SLOT)

    def _say(self, action: Action) -> None:
        workspace, given = action.workspace, read_fields(self.fields, action.values)
        # What is set for a clip's own form or its singing does not concern a reading.
        options = self.controls.options(action.values, **given, **_FOR_READING)
        options = replace(options, pitch="auto") if options.pitch == "octave" else options
        batch = partial(_say_text, self.typed.reading(action), options)
        with action.desk.lock:
            if not action.desk.working(_SLOT):
                conversion = results.begin_conversion(workspace, action.voice, [])[0]
                settings = " · ".join(_settings(options) + _step(workspace, action.voice))
                job = partial(
                    _run, action, replace(conversion, settings=settings), [], batch, False
                )
                action.later(_("Reading aloud"), job, queue=_SLOT)

    def _plot(self, values: Values) -> str:
        view = self.studio.view(values)
        clips = results.load_clips(view.workspace).paths
        if not (clips and view.voice.info) or self.songs.are_on(view):
            return ""
        clip = results.full_path(view.workspace, clips[0])
        try:
            report = check_pitch(
                view.workspace, clip, view.voice.name, self.controls.options(values)
            )
        except (VoicewrightError, OSError):  # Converting says what is wrong with it.
            return ""
        return plots.pitch(report) + markup.hint(f"“{clip.name}”: {describe_pitch(report)}")


def _heading() -> str:
    return markup.heading(_("Convert"), 3, _("One person speaking or singing, or a whole song."))


def _convert_clips(
    options: ConvertOptions,
    workspace: Workspace,
    clips: list[Path],
    voice: str,
    out: Path,
    monitor: Monitor,
) -> None:
    convert_batch(workspace, clips, voice, out, options, monitor)


def _say_text(
    read: Reading,
    options: ConvertOptions,
    workspace: Workspace,
    clips: list[Path],
    voice: str,
    out: Path,
    monitor: Monitor,
) -> None:
    try:
        convert_batch(workspace, read(voice, out, monitor), voice, out, options, monitor)
    except Stopped:
        monitor.notify(_("Cancelled."))


def _work_on_songs(
    options: CoverOptions,
    notices: list[str],
    workspace: Workspace,
    songs: list[Path],
    voice: str,
    out: Path,
    monitor: Monitor,
) -> None:
    for notice in notices:
        monitor.notify(notice)
    song_batch(
        workspace, songs, existing_voice(workspace, voice) if voice else None, out, options, monitor
    )


def _run(
    action: Action,
    conversion: Conversion,
    clips: list[Path],
    batch: Batch,
    preview: bool,
    work: Work,
) -> str | None:
    workspace, out = action.workspace, results.full_path(action.workspace, conversion.folder)
    written: list[Path] = []

    def keep(done: Converted) -> None:
        nonlocal conversion
        renamed = replace(conversion, voice=conversion.voice and work.voice)
        conversion = results.add_result(workspace, renamed, done)
        written.append(done.result)

    try:
        with action.host.converting(clips, preview):
            monitor = replace(work.monitor(), deliver=keep)
            batch(workspace, clips, conversion.voice and work.voice, out, monitor)
    finally:
        if not conversion.results:
            remove(out)
    if written[1:] and conversion.voice:
        packed = pack(written, out / "converted.zip", out, (), work.notices.append)
        archive = f"{conversion.folder}/{packed.name}"
        results.save_conversion(workspace, replace(conversion, archive=archive))
    words = ngettext("{count} clip converted.", "{count} clips converted.", len(written))
    if not conversion.voice:
        words = ngettext("{count} song separated.", "{count} songs separated.", len(written))
    return markup.note(words, "warn" if work.notices else "done", work.notices)


def _settings(options: ConvertOptions) -> list[str]:
    pitch = _PITCHES.get(str(options.pitch)) or f"{options.pitch:+g} semitones"
    return [*_format(options), pitch]


def _cover_settings(options: CoverOptions) -> list[str]:
    words = [*_format(options), "cover", f"reverb {options.reverb:g}"]
    words += [f"{options.key_shift:+d} semitones"] * bool(options.key_shift)
    return words + [f"{options.vocal_db:+g} dB"] * bool(options.vocal_db)


def _format(options: ConvertOptions | CoverOptions) -> list[str]:
    is_the_sources = options.like_source and not options.format
    return [] if is_the_sources else [(options.format or USUAL_FORMAT).upper()]


def _step(workspace: Workspace, voice: str) -> list[str]:
    with suppress(VoicewrightError):
        return [f"step {each.step}" for each in training_history(workspace, voice) if each.kept]
    return []


def _plotted(view: View) -> object:
    info = view.voice.info
    return results.load_clips(view.workspace).paths, info and (info.name, info.median_pitch_hz)


def _obstacle(view: View, needs_voice: bool = True) -> str | None:
    if view.desk.working(_SLOT):
        return _("Converting…")
    if view.tab.is_recording:
        return _("Stop recording to convert")
    if needs_voice and not view.voice.info:
        return _("Train the voice to convert")
    return None if results.load_clips(view.workspace).paths else _("Add a clip to convert")


def _main_button(view: View, is_song: bool) -> dict[str, Any]:
    obstacle, count = _obstacle(view), len(results.load_clips(view.workspace).paths)
    voice = view.voice.name[:24]
    words = (
        _("Cover in “{voice}”", voice=voice)
        if is_song
        else _("Convert into “{voice}”", voice=voice)
    )
    if count > 1 and is_song:
        words = _("Cover {count} songs in “{voice}”", count=count, voice=voice)
    elif count > 1:
        words = _("Convert {count} clips into “{voice}”", count=count, voice=voice)
    return gr.update(value=obstacle or words, interactive=obstacle is None)


def _second_button(view: View, is_song: bool) -> dict[str, Any]:
    words = _("Only separate") if is_song else _("Preview 10 s")
    return gr.update(value=words, interactive=_obstacle(view, needs_voice=not is_song) is None)


def _speakers(view: View) -> dict[str, Any]:
    speakers = view.voice.info.speakers if view.voice.info else ()
    several = len(speakers) > 1
    return gr.update(choices=speakers, value=speakers[0] if several else None, visible=several)


def _progress(view: View) -> str:
    if (work := view.desk.working(_SLOT)) is None:
        return ""
    words = _("Cancelling…") if work.cancelled else describe_progress(work.progress)
    cancel = markup.button(_("Cancel"), "cancel", on=not work.cancelled)
    return markup.note(words, "running", work.notices, work.progress.fraction, cancel)


def _cancel(action: Action) -> None:
    if work := action.desk.working(_SLOT):
        work.cancelled = True


def _clips(view: View) -> str:
    clips = results.load_clips(view.workspace)
    if not clips.paths:
        demo = markup.button(_("Use a sample clip"), "demo")
        return f'<div class="vw-actions">{demo}</div>' if view.voice.info else ""
    detail = _("The next clip that you add takes its place.") * clips.are_used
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
    with action.desk.lock:
        results.remove_clip(action.workspace, action.target)
