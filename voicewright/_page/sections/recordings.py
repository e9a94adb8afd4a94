"""Build the list of the voice's recordings. Whatever is dropped or recorded joins it at once."""

import time
from collections import Counter
from functools import cache, partial
from pathlib import PurePath

import gradio as gr

from runtime.bundled import ASSETS
from runtime.progress import Progress
from train.dataset.report import ADVISED_SECONDS, HAS_MUSIC
from train.options import TrainOptions
from train.project.record import TAKE
from voicewright._api.jobs import Job
from voicewright._api.recordings import (
    RecordingInfo,
    list_recordings,
    remove_recording,
    review_recordings,
    separate_recordings,
)
from voicewright._api.studio.listening import forget_heard, recording_to_hear
from voicewright._api.studio.wait import WANTED_SECONDS
from voicewright._api.waiting import join_waiting, store_waiting, waiting_files
from voicewright._language import ENGLISH, _, current_language, ngettext, relayed
from voicewright._page.desk import Work
from voicewright._page.sections import player
from voicewright._page.sections.title import TitleSection
from voicewright._page.studio import Action, Context, Studio, View
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import Form, drop_zone, fold, microphone, read_fields
from voicewright._wording import describe_removal, lasting

_SLOT, _CLEANING = "recordings", "Cleaning options"
_VOICE_FILES = (".pth", ".index", ".safetensors")
_MAX_ROWS = 400


class RecordingsSection:
    def __init__(self, studio: Studio, title: TitleSection) -> None:
        self.title = title
        studio.fixed("recordings-heading", _heading)
        with gr.Column() as ways:
            studio.html(_meter, "meter")
            with gr.Row(elem_classes="vw-ways"):
                self.files = drop_zone("Audio, video or a zip", "recordings-drop")
                self.take = microphone("Or record", "recordings-microphone")
        studio.show(ways, lambda view: gr.update(visible=not view.voice.is_imported))
        studio.messages(_SLOT, _facts, erase=_erase, keep=lambda action: None)
        studio.html(
            _recordings,
            "recordings-list",
            _SLOT,
            play=_play,
            remove=_ask_or_remove,
            erase=_ask_to_erase,
            separate=_separate,
        )
        self.cleaning = self._cleaning(studio)
        inputs = [title.name, *self.cleaning.values()]
        for box, event in ((self.files, self.files.upload), (self.take, self.take.stop_recording)):
            studio.on(event, partial(self._add, box), _SLOT, [box, *inputs], resets=[box])

    def _cleaning(self, studio: Studio) -> dict[str, gr.Dropdown]:
        form = Form(TrainOptions)
        with gr.Accordion(_CLEANING, open=False) as accordion:
            studio.fixed("cleaning-hint", _cleaning_hint)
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
            with action.desk.lock:  # A rename must not come between these two.
                self.title.settle(action, must_succeed=True)
                store_waiting(action.workspace, action.voice, files[0].parent.parent, options)
                action.later(_("Adding the recordings"), partial(_join, action))


def _heading() -> str:
    aside = _("Use only a voice that you own or have permission to use.")
    return markup.heading(_("Recordings"), 1, aside)


def _cleaning_hint() -> str:
    return markup.hint(
        _("These apply to what you add next. To clean a recording anew, drop it again.")
    )


def _join(context: Context, work: Work) -> str | None:
    workspace, desk = context.workspace, context.desk
    while (files := waiting_files(workspace, work.voice)) and Job.running(workspace, work.voice):
        work.progress = Progress(
            stage=ngettext(
                "{count} file will join after this training",
                "{count} files will join after this training",
                len(files),
            )
        )
        time.sleep(1)
    if any(file.suffix.lower() in _VOICE_FILES for file in files):
        work.notices.append(
            "A finished voice's files go under Import a voice, in the list of voices."
        )
    desk.unreviewable.discard(work.voice)
    desk.unjoinable.add(work.voice)
    with context.host.analyser:
        added = join_waiting(workspace, work.voice, work.monitor())
    desk.unjoinable.discard(work.voice)
    in_rows = {flaw for each in added for flaw in each.flaws}
    if notices := [notice for notice in work.notices if notice not in in_rows]:
        words = ngettext("{count} recording joined.", "{count} recordings joined.", len(added))
        return markup.note(words, "warn", notices)
    return None


def _facts(view: View) -> object:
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
    if not count or view.voice.is_training or view.desk.is_busy(view.voice.name):
        return ""
    words = ngettext(
        "There is music in {count} recording, which the voice would learn too.",
        "There is music in {count} recordings, which the voice would learn too.",
        count,
    )
    return markup.note(words, "warn", extra=markup.button(_("Take the music out"), "separate"))


def _separate(action: Action) -> None:
    def separate(work: Work) -> str:
        monitor = work.monitor()
        with action.host.analyser:
            done = separate_recordings(
                action.workspace, work.voice, notify=monitor.notify, on_progress=monitor.report
            )
        forget_heard(action.workspace)
        words = ngettext(
            "The music is out of {count} recording. Press play to check.",
            "The music is out of {count} recordings. Press play to check.",
            len(done),
        )
        return markup.note(words, "done" if done else "warn", work.notices)

    action.host.check_quota()
    action.later(_("Looking for music"), separate)


def _row(view: View, recording: RecordingInfo, has_namesake: bool) -> str:
    name, voice = recording.name, view.voice
    if has_namesake and (folder := PurePath(recording.source).parent.name):
        name = f"{folder}/{name}"
    flaws = " ".join(map(_without_name, recording.flaws))
    verdict = flaws or (_("Good") if voice.is_reviewed else _("Not checked yet"))
    is_new = voice.info is not None and not recording.in_voice
    return markup.row(
        name,
        " · ".join([lasting(recording.seconds), verdict, *[_("not trained on yet")] * is_new]),
        markup.play("", "play", recording.id, _("Play {name}", name=name)),
        markup.cross(
            "remove", recording.id, _("Remove {name}", name=name), on=not voice.is_training
        ),
        "warn" if flaws else "",
    )


def _without_name(flaw: str) -> str:
    """The row names the file already. In other languages the name cannot simply be cut off."""
    translated = relayed(flaw)
    return "It " + flaw.partition("” ")[2] if translated == flaw else translated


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
    voice, desk = view.voice, view.desk

    def review(work: Work) -> None:
        desk.unreviewable.add(work.voice)
        with view.host.analyser:
            review_recordings(view.workspace, work.voice, lambda: work.cancelled)
        desk.unreviewable.discard(work.voice)

    with desk.lock:
        if voice.has_waiting and not (desk.is_busy(voice.name) or voice.name in desk.unjoinable):
            adding = Work(voice.name, _SLOT, Progress(stage=_("Adding the recordings")))
            desk.start(adding, partial(_join, view))
        is_free = not (
            voice.is_training or desk.is_busy(voice.name) or voice.name in desk.unreviewable
        )
        # Checking would take the processor from a live stream.
        if is_free and not (voice.is_reviewed or view.host.is_live()):
            desk.start(Work(voice.name, _SLOT, Progress(stage=_("Checking")), yields=True), review)


def _find(action: Action, removed: bool = False) -> RecordingInfo | None:
    listed = list_recordings(action.workspace, action.voice, removed=removed)
    return next((each for each in listed if each.id == action.target), None)


def _play(action: Action) -> None:
    path = recording_to_hear(action.workspace, action.voice, action.target)
    if recording := _find(action):
        player.play(action, path, _("{name}, as training hears it", name=recording.name))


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
    def remove(work: Work) -> str:
        gone = remove_recording(action.workspace, work.voice, action.target, now=now)
        forget_heard(action.workspace)
        held = list_recordings(action.workspace, work.voice, removed=True)
        return markup.note(describe_removal(gone, gone.id in {each.id for each in held}))

    action.later(_("Removing"), remove)


def _erase(action: Action) -> None:
    _remove(action, now=True)
