"""Build the list of the voice's recordings. Whatever is dropped or recorded joins it at once."""

import time
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePath
from typing import Any

import gradio as gr

from runtime.bundled import ASSETS
from runtime.messages import Message, Stopped
from train.dataset.report import ADVISED_SECONDS, HAS_MUSIC
from train.options import DRAFT_SECONDS, Cleaning, TrainOptions
from train.project.record import TAKE
from voicewright._api import recordings
from voicewright._api.drafts import draft_project
from voicewright._api.recordings import RecordingInfo
from voicewright._api.uploads import store_waiting
from voicewright._language import ENGLISH, _, current_language, ngettext, translate
from voicewright._page.controller import Action, Controller, View
from voicewright._page.estimate import WANTED_SECONDS
from voicewright._page.sections import playback, uploads
from voicewright._page.sections.people import add_people
from voicewright._page.sections.playback import forget_played, recording_to_play
from voicewright._page.sections.title import TitleSection
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import (
    AUTO,
    Form,
    drop_zone,
    microphone,
    offering,
    read_fields,
)
from voicewright._wording import describe_removal, lasting

_AREA, _CLEANING = uploads.AREA, "Cleaning options"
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
        controller.only_if(lambda view: not view.voice.is_imported, ways)
        controller.messages(
            _AREA, _message_key, erase=_erase, back=_put_back, discard=uploads.discard
        )
        uploads.add_uploads(controller)
        add_people(controller)
        controller.html(
            _recordings,
            "recordings-list",
            _AREA,
            play=_play,
            remove=_remove,
            back=_put_back,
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
        controller.fold(accordion, form.fields.values())
        for name, menu in form.fields.items():
            controller.show(menu, partial(_stored_cleaning, name, menu))
        return form.fields

    def _add(self, box: gr.File | gr.Audio, action: Action) -> None:
        name = time.strftime(f"{TAKE} %H.%M.%S") if box is self.take else None
        if files := action.take(action.values[box], name):
            options = TrainOptions(**read_fields(self.cleaning, action.values))
            with action.tasks.lock:  # A rename must not come between these two.
                self.title.settle(action, must_succeed=True)
                store_waiting(action.workspace, action.voice, files[0].parent.parent, options)
                uploads.join_soon(action)


def _stored_cleaning(name: str, menu: gr.Dropdown, view: View) -> dict[str, Any]:
    """Show what the voice's recordings were cleaned with last."""
    value = getattr(view.voice.cleaning, name)
    value = AUTO if value == getattr(Cleaning, name) else round(value) if value % 1 == 0 else value
    return gr.update(choices=offering(menu, value), value=value)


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
    uploads.catch_up(view)
    _draft_the_untrained(view)
    _check_the_unchecked(view)
    namesakes = Counter(each.name for each in voice.recordings)
    # What needs a look comes first.
    listed = sorted(voice.recordings, key=lambda each: (not each.flaws, each.in_voice))
    rows = [_row(view, each, namesakes[each.name] > 1) for each in listed[:_MAX_ROWS]]
    if more := len(listed[_MAX_ROWS:]):
        rows.append(markup.row(_("and {count} more", count=more), _("Training uses them too.")))
    rows += [_removed_row(view, each) for each in voice.removed]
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
        with action.host.analyser.take(monitor, task.progress.stage):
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
    news = [_("not trained on yet")] if voice.is_trained and not recording.in_voice else []
    if not recording.seconds:
        verdict, news = _("The voice's person is not heard alone in it."), []
    news += [_("held out, to score the voice")] if voice.info and recording.held_out else []
    return markup.row(
        name,
        " · ".join([lasting(recording.seconds), verdict, *news]),
        markup.play("", "play", recording.id, _("Play {name}", name=name)),
        markup.cross(
            "remove", recording.id, _("Remove {name}", name=name), on=not voice.is_training
        ),
        "warn" if flaws else "",
    )


def _removed_row(view: View, recording: RecordingInfo) -> str:
    name, is_idle = recording.name, not view.voice.is_training
    is_learnt = view.voice.info and recording.in_voice and not recording.held_out
    detail = _("Removed, but the voice has learnt from it") if is_learnt else _("Removed")
    buttons = [
        markup.button(
            _("Put back"), "back", recording.id, _("Put {name} back", name=name), on=is_idle
        ),
        markup.button(
            _("Delete now"), "erase", recording.id, _("Delete {name} now", name=name), on=is_idle
        ),
    ]
    return markup.row(
        name, detail, "", f'<div class="vw-actions">{"".join(buttons)}</div>', "removed"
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


def _draft_the_untrained(view: View) -> None:
    voice, tasks = view.voice, view.tasks
    is_due = not (voice.is_trained or voice.has_checkpoints or voice.waiting or voice.problem)
    is_due &= not voice.is_undecided
    is_due &= voice.has_changed or not voice.has_draft
    tried = (voice.name, *(each.id for each in voice.recordings))

    def draft(task: PageTask) -> None:
        tasks.undraftable.add(tried)
        with suppress(Stopped), view.host.analyser.take(task.monitor(), task.progress.stage):
            view.host.check_quota()
            draft_project(view.workspace, task.voice.name, task.monitor())
        tasks.undraftable.discard(tried)

    if not is_due or sum(each.seconds for each in voice.recordings) < DRAFT_SECONDS:
        return
    with tasks.lock:
        is_held_up = tasks.is_busy(voice.name) or view.host.is_training() or view.host.is_live()
        if not (is_held_up or tried in tasks.undraftable):
            tasks.start(voice.name, _AREA, _("Making a draft"), draft, yields=True)


def _check_the_unchecked(view: View) -> None:
    voice, tasks = view.voice, view.tasks

    def review(task: PageTask) -> None:
        with view.host.analyser.take(task.monitor(), task.progress.stage):
            tasks.unreviewable.add(task.voice.name)
            recordings.review_recordings(view.workspace, task.voice.name, lambda: task.cancelled)
        tasks.unreviewable.discard(task.voice.name)

    with tasks.lock:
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


def _remove(action: Action) -> None:
    def set_aside(task: PageTask) -> str:
        gone = recordings.set_aside(action.workspace, task.voice.name, action.target)
        back = markup.button(_("Put back"), "back", gone.id)
        return markup.note(describe_removal(gone, is_held=True), extra=back)

    action.later(_("Removing"), set_aside)


def _put_back(action: Action) -> None:
    def put_back(task: PageTask) -> str:
        back = recordings.put_back_recording(action.workspace, task.voice.name, action.target)
        return markup.note(_("“{name}” is back.", name=back.name), "done")

    action.later(_("Going back"), put_back)


def _ask_to_erase(action: Action) -> str | None:
    if not (recording := _find(action, removed=True)):
        return None
    words = _(
        "Delete Voicewright's copy of “{name}”, and any checkpoint's sample of it? It cannot be "
        "put back then.",
        name=recording.name,
    )
    if recording.name.startswith(TAKE):
        words = _(
            "“{name}” was recorded here, so there is no other copy. Delete it, and any "
            "checkpoint's sample of it?",
            name=recording.name,
        )
    return markup.question(words, _("Delete it now"), "erase", recording.id)


def _erase(action: Action) -> None:
    def erase(task: PageTask) -> str:
        gone = recordings.remove_recording(
            action.workspace, task.voice.name, action.target, now=True
        )
        return markup.note(describe_removal(gone, is_held=False))

    action.later(_("Deleting"), erase)
