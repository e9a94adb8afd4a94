"""Build the controls that convert only parts of the clips: a voice for each person, or spans."""

from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

import gradio as gr

from infer.convert.labels import read_labels
from infer.options import OCTAVES, Span
from infer.speakers.report import Person
from infer.tts.lines import clock
from runtime.files.storage import scratch_folder
from runtime.messages import Message, VoicewrightError
from voicewright._api import results
from voicewright._api.people import find_people
from voicewright._api.presets import CLIP, COVER
from voicewright._api.results import NEW_TAKE, PERSON, Clips
from voicewright._language import _, translate
from voicewright._page.controller import Action, Condition, Controller, View
from voicewright._page.sections import playback
from voicewright._page.sections.attachment import Attachment
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import drop_zone
from voicewright._wording import lasting

PEOPLE, _SPANS = "cast", "spans"
_BOX: dict[str, Any] = {"value": "", "max_lines": 1, "min_width": 90}
_SPAN_HINT = Message(
    "Only the listed spans change. With a take or with words, those are heard in its place."
)


def add_cast(controller: Controller, job: Callable[[View], str]) -> None:
    def cast(view: View) -> str:
        clips, is_song = view.clips, job(view) == COVER
        if is_song:
            return _singers(view) if len(clips.paths) == 1 else ""
        return _cast(view) if job(view) == CLIP and clips.paths and not clips.spans else ""

    actions = {"find": _find, "play": _play, "give": _give, "octave": _give_octave}
    controller.html(cast, "cast", PEOPLE, **actions)
    controller.messages(PEOPLE, lambda view: view.clips.paths)


def has_cast(clips: Clips, job: str) -> bool:
    """A song's singers are numbered otherwise than the people in a clip."""
    return bool(clips.cast and not clips.spans and job == (COVER if clips.song else CLIP))


def people_to_convert(clips: Clips, job: str) -> dict[int, str | None]:
    """Return the voices by person, or nothing if everybody gets the selected one."""
    if not has_cast(clips, job):
        return {}
    voices = {
        each.number: clips.cast.get(each.number) for each in clips.people if not each.is_music
    }
    if not (people := {number: voice for number, voice in voices.items() if voice != ""}):
        raise VoicewrightError(_("Everybody is left as they are. Give somebody a voice."))
    return people


def _cast(view: View) -> str:
    if view.clips.people and not view.clips.song:
        return markup.rows(_person(view, each) for each in view.clips.people)
    is_idle = not view.tasks.working(PEOPLE)
    button = markup.button(_("Find the people"), "find", on=is_idle)
    hint = markup.hint(_("Give each their own voice, or leave them as they are."))
    return f'<div class="vw-actions">{button}{hint}</div>'


def _singers(view: View) -> str:
    if not (view.clips.song and view.clips.people[1:]):
        return ""
    return markup.rows(_person(view, each, _octaves(view, each)) for each in view.clips.people)


def _octaves(view: View, singer: Person) -> str:
    choices = {f"{singer.number}=": _("The octave that suits")}
    for count in range(OCTAVES[0], OCTAVES[1] + 1):
        choices[f"{singer.number}={count}"] = _("Octave {count}", count=f"{count:+d}")
    chosen = f"{singer.number}={view.clips.octaves.get(singer.number, '')}"
    label = _("The octave for {name}", name=translate(singer.title))
    return markup.menu("octave", choices, chosen, label)


def _person(view: View, person: Person, more: str = "") -> str:
    title, number = translate(person.title), str(person.number)
    choices = {number: _("The selected voice"), f"{number}=": _("Leave as they are")}
    choices |= {f"{number}={each.name}": each.name for each in view.voices if each.info}
    own = view.clips.cast.get(person.number)
    chosen = number if own is None else f"{number}={own}"
    choices.setdefault(chosen, _("{voice} (deleted)", voice=own))
    menu = markup.menu("give", choices, chosen, _("The voice for {name}", name=title))
    play = markup.play("", "play", number, _("Play {name}", name=title))
    menus = ("" if person.is_music or view.clips.spans else menu) + more
    return markup.row(title, lasting(person.seconds), play, menus, "singer" if more else "")


def _find(action: Action) -> None:
    workspace, paths = action.workspace, results.load_clips(action.workspace).paths

    def find(task: PageTask) -> str | None:
        clips, monitor = [workspace.results / path for path in paths], task.monitor()
        with action.host.converting(clips, monitor), scratch_folder(workspace.root) as out:
            people = find_people(
                workspace, clips, out=out, notify=monitor.notify, on_progress=monitor.report
            )
            with action.tasks.lock:
                if people and results.load_clips(workspace).paths == paths:
                    results.set_people(workspace, people)
        return None if people else markup.note(_("Nobody is heard in the recordings. Give others."))

    action.later(_("Finding the people"), find, queue=PEOPLE)


def _play(action: Action) -> None:
    clips = results.load_clips(action.workspace)
    for each in clips.people:
        if str(each.number) == action.target and (
            path := clips.attached.get(PERSON + action.target)
        ):
            playback.play(action, action.workspace.results / path, translate(each.title))


def _give(action: Action) -> None:
    number, has_own, voice = action.target.partition("=")
    with action.tasks.lock:
        if number in (str(each.number) for each in results.load_clips(action.workspace).people):
            results.give_voice(action.workspace, int(number), voice if has_own else None)


def _give_octave(action: Action) -> None:
    number, _, count = action.target.partition("=")
    offered = {str(each): each for each in range(OCTAVES[0], OCTAVES[1] + 1)}
    with action.tasks.lock:
        if number in (str(each.number) for each in results.load_clips(action.workspace).people):
            results.give_octave(action.workspace, int(number), offered.get(count))


class SpanControls:
    def __init__(self, controller: Controller, applies: Condition) -> None:
        self.controller = controller
        with gr.Accordion("Many spans", open=False, elem_id="spans-fold") as fold:
            controller.hint(_SPAN_HINT)
            with gr.Row():
                self.boxes = {
                    "start": gr.Textbox(label="From", placeholder="0:00", **_BOX),
                    "end": gr.Textbox(label="Up to", placeholder="The end", **_BOX),
                    "pitch": gr.Textbox(label="Its pitch", placeholder="+2", **_BOX),
                }
            self.voice = gr.Dropdown([], label="Its voice", filterable=False, interactive=True)
            self.boxes["text"] = gr.Textbox(label="Words to say in its place", **_BOX)
            self.take = Attachment(controller, NEW_TAKE, "A new take for its place")
            add = gr.Button("Add this span", size="md")
            self.labels = drop_zone("Or Audacity's labels", "labels-drop", several=False)
            controller.messages(_SPANS, lambda view: (view.clips.paths, view.clips.spans))
        controller.html(
            lambda view: _spans(view) if applies(view) else "", "spans", _SPANS, remove=_remove
        )
        controller.only_if(lambda view: applies(view) and len(view.clips.paths) == 1, fold)
        controller.show(self.voice, _voices)
        controller.on(add.click, self._add, _SPANS, [*self.boxes.values(), self.voice])
        controller.on(self.labels.upload, self._read, _SPANS, [self.labels], resets=[self.labels])

    def _add(self, action: Action) -> None:
        boxes = self.boxes | {"voice": self.voice}
        given = {
            n: typed for n, box in boxes.items() if (typed := (action.values[box] or "").strip())
        }
        take = self.take.path(self.controller.view(action.values))
        _add_spans(action, [Span(**given, take=str(take) if take else None)])

    def _read(self, action: Action) -> None:
        held = action.take(action.values[self.labels])
        try:
            for path in held:
                _add_spans(
                    action, read_labels(path, action.workspace.voice_paths(), may_name_files=False)
                )
        finally:
            results.let_go(held)


def _add_spans(action: Action, spans: Sequence[Span]) -> None:
    workspace = action.workspace
    with action.tasks.lock:
        results.set_spans(
            workspace, [*results.spans_of(workspace, results.load_clips(workspace)), *spans]
        )


def _remove(action: Action) -> None:
    workspace = action.workspace
    with action.tasks.lock:
        spans = results.spans_of(workspace, results.load_clips(workspace))
        results.set_spans(
            workspace, [s for s in spans if action.target not in ("all", str(s.seconds))]
        )


def _voices(view: View) -> dict[str, Any]:
    names = [each.name for each in view.voices if each.info]
    return gr.update(choices=[(_("The selected voice"), ""), *names], value="")


def _spans(view: View) -> str:
    if not view.clips.spans:
        return ""
    clear = markup.button(_("Remove all spans"), "remove", "all")
    return markup.rows(map(_span, view.clips.spans)) + f'<div class="vw-actions">{clear}</div>'


def _span(span: Span) -> str:
    title = (
        f"{clock(span.seconds[0])} – {_('The end') if span.end is None else clock(span.seconds[1])}"
    )
    pitch = f"{span.pitch:+g}" if isinstance(span.pitch, float) else span.pitch
    sound = f"“{span.text}”" if span.text else PurePath(span.take or "").name
    detail = " · ".join(filter(None, [span.voice or _("The selected voice"), pitch, sound]))
    cross = markup.cross("remove", str(span.seconds), _("Remove {name}", name=title))
    return markup.row(title, detail, after=cross)
