"""Keep what outlives a browser tab but not the program: work in progress, and messages."""

import threading
from collections.abc import Callable, Collection, Hashable
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from runtime.messages import Monitor, Progress, Stopped
from voicewright._language import _, current_language
from voicewright._page.host import WAITING
from voicewright._page.widgets import markup


@dataclass(eq=False)
class VoiceRef:
    """This stands for one voice, whatever it is renamed to."""

    name: str


@dataclass(eq=False)
class PageTask:
    """A task runs in a thread. Those of one queue take turns, in the order that they were asked."""

    voice: VoiceRef
    # The message area that shows its progress and its outcome.
    area: str
    progress: Progress
    # Without a name, it queues with the other tasks for its voice.
    queue: str | None = None
    # Whether it stops as soon as another task waits for it.
    yields: bool = False
    cancelled: bool = False
    notices: list[str] = field(default_factory=list)
    # Whether other tasks of its workspace hold it up.
    is_blocked: bool = False

    @property
    def is_waiting(self) -> bool:
        return self.is_blocked or getattr(self.progress.stage, "id", "") == WAITING.id

    def shares_queue(self, other: "PageTask") -> bool:
        return (self.queue or self.voice) == (other.queue or other.voice)

    def monitor(self) -> Monitor:
        return Monitor(
            report=lambda progress: setattr(self, "progress", progress),
            notify=self.notices.append,
            should_stop=lambda: self.cancelled,
        )


@dataclass
class _Shown:
    voice: VoiceRef
    html: str
    language: str
    said_at: int
    # The invalidation key: how things stood when it was first shown.
    key: Hashable = None


class TaskQueue:
    """This belongs to one workspace, so all of a user's tabs share it."""

    def __init__(self) -> None:
        self.pending: list[PageTask] = []
        # Old names stay, for tabs that have not heard of a rename yet.
        self._voices: dict[str, VoiceRef] = {}
        # Voices whose review has failed, so that it is not tried again every second.
        self.unreviewable: set[str] = set()
        # The same for voices whose waiting recordings could not join.
        self.unjoinable: set[str] = set()
        # The same for drafts, by the voice's name and its recordings.
        self.undraftable: set[tuple[str, ...]] = set()
        self.lock = threading.Condition()
        self._messages: dict[str, _Shown] = {}
        self.changes = 0

    def news(self) -> object:
        """Return something that changes whenever the work or the messages do."""
        states = [(t.progress, len(t.notices), t.is_blocked) for t in list(self.pending)]
        return self.changes, states

    def cancel(self, task: PageTask) -> None:
        with self.lock:
            task.cancelled = True
            self.lock.notify_all()

    def voice(self, name: str) -> VoiceRef:
        """Return the reference of the voice that has that name now."""
        with self.lock:
            if name not in self._voices or self._voices[name].name != name:
                self._voices[name] = VoiceRef(name)
            return self._voices[name]

    def current_name(self, name: str, names: Collection[str]) -> str:
        """Return the name, or what it has been changed to if it is no longer among `names`."""
        return name if name in names or name not in self._voices else self._voices[name].name

    def rename(self, voice: VoiceRef, name: str) -> None:
        voice.name, self._voices[name] = name, voice

    def start(
        self, voice: str, area: str, stage: str, job: Callable[[PageTask], str | None], **how: Any
    ) -> None:
        """Do the job when its turn comes, and show the markup that it returns, or its failure."""
        with self.lock:
            task = PageTask(self.voice(voice), area, Progress(stage=stage), **how)
            for other in self.pending:
                other.cancelled |= other.yields and other.shares_queue(task)
            self.pending.append(task)
        # The context says who the visitor is.
        threading.Thread(target=copy_context().run, args=[self._do, task, job], daemon=True).start()

    def working(self, area: str, voice: str | None = None) -> PageTask | None:
        in_area = (each for each in list(self.pending) if each.area == area)
        return next((each for each in in_area if voice in (None, each.voice.name)), None)

    def is_busy(self, voice: str) -> bool:
        return any(each.voice.name == voice and each.queue is None for each in list(self.pending))

    def wait_for_readers(self, task: PageTask) -> None:
        """Wait until no conversion or export needs the voice's file. Call this with the lock."""
        self._wait(task, lambda: not any(t.queue and t.voice == task.voice for t in self.pending))

    def say(self, area: str, voice: str, html: str | None) -> None:
        with self.lock:
            if html:
                shown = _Shown(self.voice(voice), html, current_language(), self.changes + 1)
                self._messages[area] = shown
            else:
                self._messages.pop(area, None)
            self.changes += 1

    def message(self, area: str, voice: str | None, key: Hashable, read_at: int) -> str:
        """Return the area's message about that voice, until the key changes.

        `read_at` is the count of changes before the key was read. An older key says nothing.
        """
        if (message := self._messages.get(area)) is None or voice not in (None, message.voice.name):
            return ""
        if read_at < message.said_at:
            return ""
        if message.key not in (None, key):
            self._messages.pop(area, None)
            return ""
        message.key = key
        return message.html if message.language == current_language() else ""

    def _wait(self, task: PageTask, is_ready: Callable[[], bool]) -> None:
        task.is_blocked = True
        self.lock.wait_for(lambda: task.cancelled or is_ready())
        task.is_blocked = False
        if task.cancelled:
            raise Stopped

    def _do(self, task: PageTask, job: Callable[[PageTask], str | None]) -> None:
        try:
            with self.lock:
                self._wait(task, lambda: next(filter(task.shares_queue, self.pending)) is task)
            html = job(task)
        except Stopped:
            html = None if task.yields else markup.note(_("Cancelled."), "", task.notices)
        except Exception as error:
            html = markup.failure(error, task.notices)
        with self.lock:
            if html:
                self.say(task.area, task.voice.name, html)
            self.pending.remove(task)
            self.changes += 1
            self.lock.notify_all()
