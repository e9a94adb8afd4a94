"""Build the list of the voice's recordings. Whatever is dropped or recorded joins it at once."""

import time
from collections import Counter
from functools import cache, partial
from pathlib import PurePath

import gradio as gr

from runtime.bundled import ASSETS
from runtime.messages import Message, Progress
from train.dataset.report import ADVISED_SECONDS, HAS_MUSIC
from train.options import TrainOptions
from train.project.record import TAKE
from voicewright._api import recordings
from voicewright._api.jobs import Job
from voicewright._api.recordings import RecordingInfo
from voicewright._language import ENGLISH, _, current_language, ngettext, translate
from voicewright._page.controller import Action, Context, Controller, View
from voicewright._page.estimate import WANTED_SECONDS
from voicewright._page.sections import playback
from voicewright._page.sections.playback import forget_played, recording_to_play
from voicewright._page.sections.title import TitleSection
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import Form, drop_zone, fold, microphone, read_fields
from voicewright._wording import describe_removal, lasting

_AREA, _CLEANING = "recordings", "Cleaning options"
_VOICE_FILES = (".pth", ".index", ".safetensors")
_MAX_ROWS = 400
_ABOUT = Message("Use only a voice that you own or have permission to use.")
_CLEANING_HINT = Message(
    "These apply to what you add next. To clean a recording anew, drop it again."
)


class RecordingsSection:
    def __init__(self, controller: Controller, title: TitleSection) -> None:
        self.title = title
        controller.heading(Message("Recordings"), 1, _ABOUT)
        with gr.Column() as ways:
            controller.html(_meter, "meter")
            with gr.Row(elem_classes="vw-ways"):
                self.files = drop_zone("Audio, video or a zip", "recordings-drop")
                self.take = microphone("Or record", "recordings-microphone")
        controller.show(ways, lambda view: gr.update(visible=not view.voice.is_imported))
        controller.messages(_AREA, _message_key, erase=_erase)
        controller.html(
            _recordings,
            "recordings-list",
            _AREA,
            play=_play,
            remove=_ask_or_remove,
            erase=_ask_to_erase,
            separate=_separate,
        )
        self.cleaning = self._cleaning(controller)
        inputs = [title.name, *self.cleaning.values()]
        for box, event in ((self.files, self.files.upload), (self.take, self.take.stop_recording)):
            controller.on(event, partial(self._add, box), _AREA, [box, *inputs], resets=[box])

    def _cleaning(self, controller: Controller) -> dict[str, gr.Dropdown]:
        form = Form(TrainOptions)
        with gr.Accordion(_CLEANING, open=False) as accordion:
            controller.hint(_CLEANING_HINT)
            with gr.Row():
                form.menu("denoise_db", "Reduce hiss by (dB)", range(0, 30, 6))
                form.menu("high_pass_hz", "Cut rumble below (Hz)", (20, 40, 60, 80, 120))
            with gr.Row():
                form.menu("silence_db", "Pauses are below (dB)", range(-60, -10, 10))
                form.menu("slice_seconds", "Longest slice (s)", (3, 5, 10, 15, 20))
        fold(_CLEANING, form.fields.values(), accordion)
        return form.fields

    def _add(self, box: gr.File | gr.Audio, action: Action) -> None:
        name = time.strftime(f"{TAKE} %H.%M.%S") if box is self.take else None
        if files := action.take(action.values[box], name):
            options = TrainOptions(**read_fields(self.cleaning, action.values))
            with action.tasks.lock:  # A rename must not come between these two.
                self.title.settle(action, must_succeed=True)
                recordings.store_waiting(
                    action.workspace, action.voice, files[0].parent.parent, options
                )
                action.later(_("Adding the recordings"), partial(_join, action))


def _join(context: Context, task: PageTask) -> str | None:
    workspace, tasks = context.workspace, context.tasks
    while (files := recordings.waiting_files(workspace, task.voice.name)) and Job.running(
        workspace, task.voice.name
    ):
        task.progress = Progress(
            stage=ngettext(
                "{count} file will join after this training",
                "{count} files will join after this training",
                len(files),
            )
        )
        time.sleep(1)
    if any(file.suffix.lower() in _VOICE_FILES for file in files):
        task.notices.append(
            _("A finished voice's files go under Import a voice, in the list of voices.")
        )
    tasks.unreviewable.discard(task.voice.name)
    tasks.unjoinable.add(task.voice.name)
    with context.host.analyser:
        added = recordings.join_waiting(workspace, task.voice.name, task.monitor())
    tasks.unjoinable.discard(task.voice.name)
    in_rows = {flaw for each in added for flaw in each.flaws}
    if notices := [notice for notice in task.notices if notice not in in_rows]:
        words = ngettext("{count} recording joined.", "{count} recordings joined.", len(added))
        return markup.note(words, "warn", notices)
    return None


def _message_key(view: View) -> object:
    return tuple(each.id for each in view.voice.recordings), view.voice.is_training


def _meter(view: View) -> str:
    seconds = sum(each.seconds for each in view.voice.recordings)
    if seconds >= WANTED_SECONDS:
        words = _("That is plenty.")
    elif seconds >= ADVISED_SECONDS:
        words = _("That is enough, and ten minutes are a little better.")
    else:
        words = _("Five to ten minutes, without music, give a clear voice.")
    style = "enough" if seconds >= ADVISED_SECONDS else ""
    total = markup.text(_("{time} of usable sound.")).format(time=f"<b>{lasting(seconds)}</b>")
    bar = markup.meter(min(1, seconds / WANTED_SECONDS), _("Usable sound, of ten minutes"))
    return f'<div class="vw-meter {style}"><p>{total} {markup.text(words)}</p>{bar}</div>'


def _recordings(view: View) -> str:
    voice = view.voice
    if voice.is_imported:
        return markup.rows([], _("This voice was imported, so it has no recordings here."))
    _catch_up(view)
    namesakes = Counter(each.name for each in voice.recordings)
    # What needs a look comes first.
    listed = sorted(voice.recordings, key=lambda each: (not each.flaws, each.in_voice))
    rows = [_row(view, each, namesakes[each.name] > 1) for each in listed[:_MAX_ROWS]]
    if len(listed) > _MAX_ROWS:
        rows.append(
            markup.row(
                _("and {count} more", count=len(listed) - _MAX_ROWS), _("They are trained on too.")
            )
        )
    for each in voice.removed[:_MAX_ROWS]:
        label = _("Delete {name} now", name=each.name)
        erase = markup.button(_("Delete now"), "erase", each.id, label, on=not voice.is_training)
        rows.append(markup.row(each.name, _("Removed, and kept for Undo"), "", erase, "removed"))
    takes = [each for each in voice.recordings if each.name.startswith(TAKE)]
    script = _script(len(takes)) if len(takes) == len(voice.recordings) else ""
    return script + _music(view) + markup.rows(rows)


def _music(view: View) -> str:
    count = sum(any(HAS_MUSIC in flaw for flaw in each.flaws) for each in view.voice.recordings)
    if not count or view.voice.is_training or view.tasks.is_busy(view.voice.name):
        return ""
    words = ngettext(
        "There is music in {count} recording, which the voice would learn too.",
        "There is music in {count} recordings, which the voice would learn too.",
        count,
    )
    return markup.note(words, "warn", extra=markup.button(_("Take the music out"), "separate"))


def _separate(action: Action) -> None:
    def separate(task: PageTask) -> str:
        monitor = task.monitor()
        with action.host.analyser:
            done = recordings.separate_recordings(
                action.workspace, task.voice.name, notify=monitor.notify, on_progress=monitor.report
            )
        forget_played(action.workspace)
        words = ngettext(
            "The music is out of {count} recording. Press play to check.",
            "The music is out of {count} recordings. Press play to check.",
            len(done),
        )
        return markup.note(words, "done" if done else "warn", task.notices)

    action.host.check_quota()
    action.later(_("Looking for music"), separate)


def _row(view: View, recording: RecordingInfo, has_namesake: bool) -> str:
    name, voice = recording.name, view.voice
    if has_namesake and (folder := PurePath(recording.source).parent.name):
        name = f"{folder}/{name}"
    flaws = " ".join(map(_without_name, recording.flaws))
    verdict = flaws or (_("Good") if voice.is_reviewed else _("Not checked yet"))
    news = [_("not trained on yet")] if voice.info and not recording.in_voice else []
    return markup.row(
        name,
        " · ".join([lasting(recording.seconds), verdict, *news]),
        markup.play("", "play", recording.id, _("Play {name}", name=name)),
        markup.cross(
            "remove", recording.id, _("Remove {name}", name=name), on=not voice.is_training
        ),
        "warn" if flaws else "",
    )


def _without_name(flaw: str) -> str:
    """The row names the file already."""
    if isinstance(flaw, Message) and "problem" in flaw.values:
        return translate(Message("It {problem}. {hint}.", **flaw.values))
    return flaw


def _script(takes: int) -> str:
    paragraphs = _paragraphs(current_language())
    words = _("No recordings? Press Record, and read this aloud in a quiet room.")
    if takes:
        words = (
            _("Read this next.") if takes < len(paragraphs) else _("Read it again, or sing a song.")
        )
    paragraph = markup.text(paragraphs[takes % len(paragraphs)])
    return f'<div class="vw-script">{markup.hint(words)}<blockquote>{paragraph}</blockquote></div>'


@cache
def _paragraphs(language: str) -> list[str]:
    own = ASSETS / "languages" / f"{language}-sentences.txt"
    path = ASSETS / "demo" / "sentences.txt" if language == ENGLISH else own
    return path.read_text("utf-8").strip().split("\n\n")


def _catch_up(view: View) -> None:
    """Let recordings join that an earlier start has left waiting, and check the unchecked."""
    voice, tasks = view.voice, view.tasks

    def review(task: PageTask) -> None:
        tasks.unreviewable.add(task.voice.name)
        with view.host.analyser:
            recordings.review_recordings(view.workspace, task.voice.name, lambda: task.cancelled)
        tasks.unreviewable.discard(task.voice.name)

    with tasks.lock:
        if voice.has_waiting and not (tasks.is_busy(voice.name) or voice.name in tasks.unjoinable):
            tasks.start(voice.name, _AREA, _("Adding the recordings"), partial(_join, view))
        is_free = not (
            voice.is_training or tasks.is_busy(voice.name) or voice.name in tasks.unreviewable
        )
        # Checking would take the processor from a live stream.
        if is_free and not (voice.is_reviewed or view.host.is_live()):
            tasks.start(voice.name, _AREA, _("Checking"), review, yields=True)


def _find(action: Action, removed: bool = False) -> RecordingInfo | None:
    listed = recordings.list_recordings(action.workspace, action.voice, removed=removed)
    return next((each for each in listed if each.id == action.target), None)


def _play(action: Action) -> None:
    path = recording_to_play(action.workspace, action.voice, action.target)
    if recording := _find(action):
        playback.play(action, path, _("{name}, as training hears it", name=recording.name))


def _ask_or_remove(action: Action) -> str | None:
    recording = _find(action)
    if recording and recording.name.startswith(TAKE) and not recording.in_voice:
        words = _(
            "“{name}” was recorded here, so there is no other copy. Delete it?", name=recording.name
        )
        return markup.question(words, _("Delete the take"), "erase", recording.id)
    if recording:
        _remove(action)
    return None


def _ask_to_erase(action: Action) -> str | None:
    if recording := _find(action, removed=True):
        words = _(
            "Delete Voicewright's copy of “{name}”, and any checkpoint's sample of it? Undo "
            "cannot bring them back.",
            name=recording.name,
        )
        return markup.question(words, _("Delete it now"), "erase", recording.id)
    return None


def _remove(action: Action, now: bool = False) -> None:
    def remove(task: PageTask) -> str:
        gone = recordings.remove_recording(
            action.workspace, task.voice.name, action.target, now=now
        )
        forget_played(action.workspace)
        held = recordings.list_recordings(action.workspace, task.voice.name, removed=True)
        return markup.note(describe_removal(gone, gone.id in {each.id for each in held}))

    action.later(_("Removing"), remove)


def _erase(action: Action) -> None:
    _remove(action, now=True)
