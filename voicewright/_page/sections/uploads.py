"""Let dropped recordings join their voice, and show those that wait or could not."""

from dataclasses import replace
from functools import partial

from runtime.files.storage import remove
from train.project.record import intake_path
from voicewright._api.jobs import Job
from voicewright._api.uploads import discard_waiting, join_waiting
from voicewright._language import _, ngettext
from voicewright._page.controller import Action, Context, Controller, View
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup

AREA = "recordings"


def add_uploads(controller: Controller) -> None:
    controller.html(_uploads, "uploads", AREA, read=_read, join=join_soon, ask=_ask_to_discard)


def catch_up(view: View) -> None:
    """Let recordings join that an earlier start or training has left waiting."""
    voice, tasks = view.voice, view.tasks
    with tasks.lock:
        is_held_up = voice.is_training or tasks.is_busy(voice.name)
        if voice.waiting and not (is_held_up or voice.name in tasks.unjoinable):
            tasks.start(voice.name, AREA, _("Adding the recordings"), partial(_join, view))


def join_soon(action: Action) -> None:
    action.tasks.unjoinable.discard(action.voice)
    if not Job.running(action.workspace, action.voice):
        action.later(_("Adding the recordings"), partial(_join, action))


def _join(context: Context, task: PageTask) -> None:
    workspace, tasks, name = context.workspace, context.tasks, task.voice.name
    if Job.running(workspace, name):  # It takes them in itself, when it ends.
        return
    tasks.unreviewable.discard(name)
    tasks.unjoinable.add(name)
    monitor = replace(task.monitor(), notify=lambda remark: None)  # They are stored.
    with context.host.analyser.take(monitor, task.progress.stage):
        join_waiting(workspace, name, monitor)
    tasks.unjoinable.discard(name)


def _uploads(view: View) -> str:
    """Say what waits to join, and what became of the files that did not simply join."""
    voice, shown = view.voice, ""
    delete = markup.button(_("Delete…"), "ask", label=_("Delete the files that wait"))
    if voice.waiting and voice.is_training:
        words = ngettext(
            "{count} file will join after this training.",
            "{count} files will join after this training.",
            voice.waiting,
        )
        shown = markup.note(words, extra=delete)
    elif (
        voice.waiting and voice.name in view.tasks.unjoinable and not view.tasks.is_busy(voice.name)
    ):
        words = ngettext(
            "{count} file has not joined.", "{count} files have not joined.", voice.waiting
        )
        shown = markup.note(words, "warn", extra=markup.button(_("Try again"), "join") + delete)
    if remarks := voice.intake.remarks:
        count = voice.intake.joined
        words = ngettext("{count} recording joined.", "{count} recordings joined.", count)
        shown += markup.note(words, "warn", remarks, extra=markup.button(_("Dismiss"), "read"))
    return markup.live(shown)


def _read(action: Action) -> None:
    remove(intake_path(action.workspace.project_folder(action.voice)))


def _ask_to_discard(action: Action) -> str:
    words = _("Delete the files that wait? A take that was recorded here has no other copy.")
    return markup.question(words, _("Delete them"), "discard")


def discard(action: Action) -> None:
    folder = action.workspace.project_folder
    action.later(_("Deleting"), lambda task: discard_waiting(folder(task.voice.name)))
