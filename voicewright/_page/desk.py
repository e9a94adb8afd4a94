"""Keep what outlives a browser tab but not the program: work in progress, and messages."""

import threading
from collections.abc import Callable, Hashable
from contextvars import copy_context
from dataclasses import dataclass, field

from runtime.progress import Monitor, Progress
from voicewright._page.widgets import markup


@dataclass(eq=False)
class Work:
    """Work runs in a thread. That of one queue takes turns, in the order in which it was asked."""

    # The voice that it is for, which follows a rename. Most work queues by that.
    voice: str
    # Where its progress and its outcome are shown.
    slot: str
    progress: Progress
    queue: str | None = None
    # Whether it stops as soon as other work waits for it.
    yields: bool = False
    cancelled: bool = False
    notices: list[str] = field(default_factory=list)

    def shares_queue(self, other: "Work") -> bool:
        return self.queue == other.queue and (self.queue is not None or self.voice == other.voice)

    def monitor(self) -> Monitor:
        return Monitor(
            report=lambda progress: setattr(self, "progress", progress),
            notify=self.notices.append,
            should_stop=lambda: self.cancelled,
        )


@dataclass
class _Message:
    voice: str
    html: str
    # How things stood when it was first shown.
    facts: Hashable = None


class Desk:
    """A desk belongs to one workspace, so all of a user's tabs share it."""

    def __init__(self) -> None:
        self.pending: list[Work] = []
        # For tabs that have not heard yet: the new name of each renamed voice.
        self.renamed: dict[str, str] = {}
        # Voices whose review has failed, so that it is not tried again every second.
        self.unreviewable: set[str] = set()
        # The same for voices whose waiting recordings could not join.
        self.unjoinable: set[str] = set()
        self.lock = threading.Condition()
        self._messages: dict[str, _Message] = {}

    def start(self, work: Work, job: Callable[[Work], str | None]) -> None:
        """Do the job when its turn comes, and show the markup that it returns, or its failure."""
        with self.lock:
            for other in self.pending:
                other.cancelled |= other.yields and other.shares_queue(work)
            self.pending.append(work)
        # The context says who the visitor is.
        threading.Thread(target=copy_context().run, args=[self._do, work, job], daemon=True).start()

    def working(self, slot: str, voice: str | None = None) -> Work | None:
        found = (w for w in list(self.pending) if w.slot == slot and voice in (None, w.voice))
        return next(found, None)

    def is_busy(self, voice: str) -> bool:
        return any(w.voice == voice and w.queue is None for w in list(self.pending))

    def wait_for_readers(self, work: Work) -> None:
        """Wait until no conversion or export needs the voice's file. Call this with the lock."""
        self.lock.wait_for(lambda: not any(w.queue and w.voice == work.voice for w in self.pending))

    def note_rename(self, old: str, new: str) -> None:
        with self.lock:
            self.renamed = {was: new if now == old else now for was, now in self.renamed.items()}
            self.renamed[old] = new
            for work in self.pending:
                work.voice = new if work.voice == old else work.voice
            for message in self._messages.values():
                message.voice = new if message.voice == old else message.voice

    def say(self, slot: str, voice: str, html: str | None) -> None:
        if html:
            self._messages[slot] = _Message(voice, html)
        else:
            self._messages.pop(slot, None)

    def message(self, slot: str, voice: str | None, facts: Hashable) -> str:
        """Return the slot's message about that voice, until the facts that it rests on change."""
        if (message := self._messages.get(slot)) is None or voice not in (None, message.voice):
            return ""
        if message.facts not in (None, facts):
            self._messages.pop(slot, None)
            return ""
        message.facts = facts
        return message.html

    def _do(self, work: Work, job: Callable[[Work], str | None]) -> None:
        with self.lock:
            self.lock.wait_for(lambda: next(filter(work.shares_queue, self.pending)) is work)
        try:
            html = job(work)
        except Exception as error:
            html = markup.failure(error, work.notices)
        with self.lock:
            self.pending.remove(work)
            if html:
                self.say(work.slot, work.voice, html)
            self.lock.notify_all()
