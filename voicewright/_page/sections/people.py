"""Show the people in a voice's recordings, and ask whose voice it is."""

from infer.speakers.report import Person
from train.options import EVERYONE
from train.project.record import Project
from voicewright._api.people import choose_person, people_of
from voicewright._language import _, translate
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections import playback
from voicewright._page.sections.uploads import AREA
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup
from voicewright._wording import lasting


def add_people(controller: Controller) -> None:
    controller.html(_people, "people", AREA, play=_play, choose=_choose)


def _people(view: View) -> str:
    voice = view.voice
    if not (voice.people and voice.recordings):
        return ""
    rows = markup.rows(_row(view, each) for each in voice.people)
    if not voice.is_undecided:
        return markup.hint(_("Training takes one person, and leaves the rest out.")) + rows
    is_idle = not voice.is_training
    same = markup.button(_("They are all one person"), "choose", EVERYONE, on=is_idle)
    return markup.note(_("Several people speak. Whose voice is it?"), "warn", extra=same) + rows


def _row(view: View, person: Person) -> str:
    title, number, is_idle = translate(person.title), str(person.number), not view.voice.is_training
    chosen = [str(each.number) for each in view.voice.people if each.chosen]
    after = f'<span class="vw-badge">{markup.text(_("The voice"))}</span>' if person.chosen else ""
    if not (person.is_music or chosen == [number]):
        label = _("Train on {name}", name=title)
        after += markup.button(_("Only this one"), "choose", number, label, on=is_idle)
    if chosen and not (person.is_music or person.chosen):
        label = _("{name} is the same person", name=title)
        after += markup.button(
            _("Same person"), "choose", ",".join([*chosen, number]), label, on=is_idle
        )
    is_out = person.is_music or (chosen and not person.chosen)
    return markup.row(
        title,
        " · ".join([lasting(person.seconds), *([_("left out")] if is_out else [])]),
        markup.play("", "play", number, _("Play {name}", name=title)),
        f'<div class="vw-actions">{after}</div>',
        "person",
    )


def _play(action: Action) -> None:
    folder = action.workspace.project_folder(action.voice)
    for each in people_of(Project.load(folder), folder):
        if str(each.number) == action.target:
            path = playback.sample_to_play(action.workspace, each.sample)
            playback.play(action, path, translate(each.title))


def _choose(action: Action) -> None:
    def choose(task: PageTask) -> None:
        monitor = task.monitor()
        with action.host.analyser.take(monitor, task.progress.stage):
            choose_person(action.workspace, task.voice.name, action.target, notify=monitor.notify)

    action.later(_("Finding the people"), choose)
