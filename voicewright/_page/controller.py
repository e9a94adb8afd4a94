"""Connect the page to the disk. Actions change the disk, and one refresh shows what it then holds.

No control keeps anything about a voice. The refresh runs after each action, and whenever page.js
hears of news. It sends only what has changed, so that it disturbs nothing that the user is doing.
"""

import json
import time
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import gradio as gr

from runtime.messages import VoicewrightError
from voicewright._api.results import Clips, Conversion, list_conversions, load_clips
from voicewright._api.workspace import Workspace
from voicewright._language import ENGLISH, _, current_language
from voicewright._page import voice_state as state
from voicewright._page.host import Host
from voicewright._page.tab import Tab, Ticket
from voicewright._page.tasks import PageTask, TaskQueue
from voicewright._page.voice_state import VoiceState, VoiceSummary
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import (
    LATEST,
    QUIET,
    Fields,
    Values,
    changed,
    html,
    read_fields,
    words_of,
)
from voicewright._wording import describe_progress


@dataclass(kw_only=True)
class Context:
    host: Host
    workspace: Workspace
    tasks: TaskQueue
    tab: Tab
    ticket: Ticket
    values: Values

    def select(self, name: str) -> None:
        self.tab.selected = name
        state.remember_selected(self.workspace, name)


@dataclass(kw_only=True)
class View(Context):
    voices: list[VoiceSummary]
    voice: VoiceState
    clips: Clips
    read_at: int

    @cached_property
    def conversions(self) -> list[Conversion]:
        return list_conversions(self.workspace)


@dataclass(kw_only=True)
class Action(Context):
    area: str
    # The voice that the user was looking at, or "" for a new one.
    voice: str
    # What a pressed button of our own HTML stands for.
    target: str = ""

    def later(self, stage: str, job: Callable[[PageTask], str | None], **how: Any) -> None:
        """Do slow work in the background, where a reload does not end it."""
        self.tasks.start(self.voice, self.area, stage, job, **how)

    def take(self, uploads: str | Sequence[str] | None, name: str | None = None) -> list[Path]:
        """Take uploads over, under `name` if one is given. `results.let_go` deletes them."""
        paths = [Path(each) for each in ([uploads] if isinstance(uploads, str) else uploads or ())]
        held = self.host.take(paths)
        return [path.rename(path.with_stem(name)) for path in held] if name else held


Handler = Callable[[Action], str | None]
Condition = Callable[[View], object]
_HEARS_NEWS = 'document.addEventListener("voicewright-news", () => trigger("click"));'


class Controller:
    def __init__(self, host: Host) -> None:
        self.host, self.tab = host, gr.State(Tab())
        # The browser holds these two: the voice that it shows, and a checksum of each part.
        self._shown, self._seen = gr.Textbox(visible=False), gr.Textbox(visible=False)
        # An event that sends a new number here is followed by a refresh.
        self.wake = gr.State(0)
        self._parts: dict[Any, Callable[[View], Any]] = {self._shown: lambda view: view.voice.name}
        self._conditions: dict[Any, Condition] = {}
        self._translated: list[Any] = []
        self._watched: set[Any] = set()
        self._queues: dict[Workspace, TaskQueue] = {}

    def show(self, component: Any, draw: Callable[[View], Any], *watched: Any) -> Any:
        """Keep a component at what `draw` returns. It may read the controls that are `watched`."""
        self._parts[component] = draw
        self.watch(*watched)
        return component

    def watch(self, *controls: Any) -> None:
        """Refresh when these controls change, and let every part read them."""
        self._watched.update(controls)

    def only_if(self, condition: Condition, *components: Any) -> None:
        """Show these only while the condition holds. A hidden control is not applied either."""
        self._conditions |= dict.fromkeys(components, condition)

    def is_shown(self, component: Any, view: View) -> bool:
        return component not in self._conditions or bool(self._conditions[component](view))

    def read(self, fields: Fields, view: View) -> dict[str, Any]:
        """Return the options that the controls show, as `read_fields` does."""
        return read_fields({n: c for n, c in fields.items() if self.is_shown(c, view)}, view.values)

    def fold(
        self,
        accordion: gr.Accordion,
        controls: Collection[Any],
        more: Callable[[View], Iterable[str]] = lambda view: (),
    ) -> None:
        """Make a fold's title name its settings that are not the defaults, so none is hidden."""

        def retitle(view: View) -> dict[str, Any]:
            shown = (each for each in controls if self.is_shown(each, view))
            title = _(str(accordion.label))
            words = ", ".join([*changed(shown, view.values), *more(view)])
            return gr.update(label=f"{title} ({words})" if words else title)

        self.show(accordion, retitle, *controls)

    def html(
        self, draw: Callable[[View], str], elem_id: str, area: str = "", **actions: Handler
    ) -> gr.HTML:
        """Add markup that is kept up to date. `actions` answer its buttons, by their names."""
        component: gr.HTML = self.show(html(elem_id), draw)
        if actions:
            self.answer(component, area, actions)
        return component

    def answer(
        self, place: gr.HTML, area: str, actions: dict[str, Handler], inputs: Iterable[Any] = ()
    ) -> None:
        """Answer the buttons of some markup. The handlers can read those controls."""

        def pressed(values: Values, event: gr.EventData) -> int:
            return self._act(actions[event.action], area, values, str(event.target_id))

        place.click(pressed, self._inputs(*inputs), self.wake, **_ALL_ANSWERED)

    def fixed(self, draw: Callable[[], str], elem_id: str | None = None) -> None:
        """Add markup that changes only with the language."""
        self.show(html(elem_id, draw()), lambda view: draw())

    def heading(self, title: str, number: int | None = None, aside: str = "") -> None:
        self.fixed(lambda: markup.heading(_(title), number, _(aside)))

    def hint(self, words: str) -> None:
        self.fixed(lambda: markup.hint(_(words)))

    def messages(
        self,
        area: str,
        key: Callable[[View], Hashable] | None,
        shows_work: bool = True,
        **actions: Handler,
    ) -> None:
        """Add the place for an area's progress and messages. They go when `key` changes.

        Without `key` they are not about a voice, and stay until the area's next action.
        """

        def draw(view: View) -> str:
            name = view.voice.name if key else None
            task = view.tasks.working(area, name)
            said = view.tasks.message(area, name, key(view) if key else (), view.read_at)
            if task and shows_work and not task.yields:
                said = progress_of(task, can_cancel=task.is_waiting)
            return markup.live(said)

        def cancel(action: Action) -> None:
            task = action.tasks.working(area, action.voice if key else None)
            if task and task.is_waiting:
                action.tasks.cancel(task)

        self.html(draw, f"{area}-message", area, cancel=cancel, **actions)

    def on(
        self,
        triggers: Any,
        handler: Handler,
        area: str,
        inputs: Iterable[Any] = (),
        resets: Sequence[Any] = (),
    ) -> None:
        """Answer events. The markup that `handler` returns, or its failure, is shown in `area`.

        The controls in `resets` are emptied, so that nothing is left over for the next time.
        """

        def answer(values: Values) -> Any:
            woken = self._act(handler, area, values)
            return (woken, *[None] * len(resets)) if resets else woken

        gr.on(triggers, answer, self._inputs(*inputs), [self.wake, *resets], **_ALL_ANSWERED)

    def follow(self, page: gr.Blocks) -> None:
        """Start refreshing. Call this once every section is built."""
        news = gr.HTML(js_on_load=_HEARS_NEWS, elem_id="news")
        # The controls are built once, in English, and each tab gets their words in its language.
        self._translated = [each for each in page.blocks.values() if words_of(each, str)]
        changes = (control.change for control in self._watched)
        triggers = [page.load, news.click, self.wake.change, *changes]
        inputs = self._inputs(self._seen, *self._watched)
        outputs = [self._seen, *dict.fromkeys([*self._parts, *self._conditions, *self._translated])]
        gr.on(triggers, self._refresh, inputs, outputs, concurrency_limit=None, **LATEST)
        for event in page.fns.values():  # Or each output would be drawn again as waiting.
            event.show_progress_on = [self.wake]

    def signal(self, draw: Callable[[View], Hashable]) -> Any:
        """Return an event that fires whenever what `draw` returns has changed."""
        return self.show(gr.State(), draw).change

    def view(self, values: Values, voice: str | None = None) -> View:
        """Return the state of that voice, or else of the selected one."""
        context = self._context(values)
        read_at = context.tasks.changes
        tab, voices = context.tab, state.summaries(context.workspace)
        by_name = {each.name: each for each in voices}
        name = state.last_selected(context.workspace) if tab.selected is None else tab.selected
        name = voice if voice is not None else name and context.tasks.current_name(name, by_name)
        if name != "" and name not in by_name:
            name = next((each.name for each in voices if each.is_training), next(iter(by_name), ""))
        if tab.selected is None:
            tab.selected = name
        found = state.state_of(context.workspace, by_name[name]) if name else VoiceState()
        clips = load_clips(context.workspace)
        return View(**vars(context), voices=voices, voice=found, clips=clips, read_at=read_at)

    def _inputs(self, *controls: Any) -> set[Any]:
        return {self.tab, self._shown, *controls}

    def _context(self, values: Values) -> Context:
        workspace = self.host.workspace
        if workspace not in self._queues:
            # A Space deletes the folders of those who have left.
            for gone in [w for w in list(self._queues) if not w.root.exists()]:
                self._queues.pop(gone, None)
        tasks = self._queues.setdefault(workspace, TaskQueue())
        tab = values[self.tab]
        with tasks.lock:
            tab.ticket = tab.ticket or Ticket(workspace, tasks)
        return Context(
            host=self.host,
            workspace=workspace,
            tasks=tasks,
            tab=tab,
            ticket=tab.ticket,
            values=values,
        )

    def _act(self, handler: Handler, area: str, values: Values, target: str = "") -> int:
        context = self._context(values)
        # A new voice gets its name from the first of several events that arrive together.
        name = values.get(self._shown) or context.tab.selected or ""
        name = context.tasks.current_name(name, context.workspace.voice_names())
        action = Action(**vars(context), area=area, voice=name, target=target)
        context.tasks.say(area, name, None)
        try:
            said = handler(action)
        except Exception as error:
            said = markup.failure(error)
        if said:
            context.tasks.say(area, action.voice, said)
        return time.time_ns()

    def _refresh(self, values: Values) -> dict[Any, Any]:
        drawn, seen = self._draw(values), json.loads(values[self._seen] or "[]")
        sums = _checksums(drawn)
        known = seen if len(seen) == len(sums) else [None] * len(sums)
        pairs = zip(drawn.items(), sums, known, strict=True)
        fresh = {part: v for (part, v), new, old in pairs if new != old and v != gr.skip()}
        return fresh | {self._seen: json.dumps(sums)}

    def _draw(self, values: Values) -> dict[Any, Any]:
        view, is_english = self.view(values), current_language() == ENGLISH
        view.ticket.training = tuple(each.running for each in view.voices if each.running)
        drawn = {part: _drawn(part, draw, view) for part, draw in self._parts.items()}
        words = {each: {} if is_english else words_of(each, _) for each in self._translated}
        for part in dict.fromkeys([*self._conditions, *words]):
            shown = {"visible": self.is_shown(part, view)} if part in self._conditions else {}
            own = drawn.get(part, {})
            own = own if isinstance(own, dict) else {"value": own}
            drawn[part] = gr.update(**words.get(part, {}), **shown) | own
        return drawn


def progress_of(task: PageTask, can_cancel: bool) -> str:
    words = _("Cancelling…") if task.cancelled else describe_progress(task.progress)
    if task.is_blocked:
        words = _("{work} · waiting for other work to end", work=words)
    cancel = markup.button(_("Cancel"), "cancel", on=not task.cancelled) if can_cancel else ""
    fraction = None if task.is_waiting else task.progress.fraction
    return markup.note(words, "running", task.notices, fraction, cancel)


def _checksums(drawn: dict[Any, Any]) -> list[int]:
    return [zlib.crc32(ascii(value).encode()) for value in drawn.values()]


# Gradio would otherwise drop an event that arrives while the one before is being answered.
_ALL_ANSWERED: dict[str, Any] = {"trigger_mode": "multiple", "concurrency_limit": None, **QUIET}


def _drawn(part: Any, draw: Callable[[View], Any], view: View) -> Any:
    """Draw one part. If that fails, the rest of the page still works."""
    try:
        return draw(view)
    except (VoicewrightError, OSError) as error:
        return markup.failure(error) if isinstance(part, gr.HTML) else gr.skip()
