"""Host the page on a Space, with a workspace and a fair share of the machine for each visitor."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradio.context import LocalContext
from starlette.middleware import Middleware

from infer.options import PREVIEW_SECONDS
from infer.tts.lines import Line
from infer.tts.voices import usual_readers
from runtime.environment import current_limits, set_limits
from runtime.files.archives import is_zip
from runtime.files.storage import remove, size_of
from runtime.messages import Message, Monitor, VoicewrightError
from train.options import DEFAULT_MINUTES, TrainOptions
from voicewright._api.conversion.runner import gpu_function
from voicewright._api.jobs import Job
from voicewright._api.workspace import Workspace
from voicewright._language import _
from voicewright._page.host import Busy, Host, too_large
from voicewright._server.space.middleware import (
    ALIAS,
    COOKIE,
    NEEDS_COOKIE,
    VisitorMiddleware,
    refusal_of,
)
from voicewright._server.space.visitors import Visitor, Visitors, space_limit, space_limits

_BUSY_TRAINING = Message(
    "This Space is busy training other visitors' voices. Your uploads are kept; "
    "try again in a few minutes."
)
_TOKEN_LENGTH = 32
# The visitor for whom a program calls, which has no cookie.
_admitted = ContextVar("admitted", default="")


class SpaceHost(Host):
    is_public = True
    live_is_taken = Message("Another visitor is live on this Space. Try again in a few minutes.")

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        set_limits(space_limits())
        self.visitors = Visitors(workspace)
        self._starting, self._joining = threading.Lock(), threading.Lock()
        self._queued: set[Workspace] = set()
        self.clip_seconds = 60 * space_limit("clips_minutes")
        self.live_seconds = 60 * space_limit("live_minutes")
        self.file_megabytes = space_limit("file_mb")

    def notice(self) -> str:
        names = ("idle_minutes", "uploads_mb", "file_mb")
        times = ("recordings_minutes", "training_minutes", "clips_minutes")
        return _(
            "This is a shared demo, and its disk is temporary. Only you can see your files. They "
            "are deleted {idle_minutes} minutes after you leave, or when the Space restarts, so "
            "download your voice when it is ready. You can upload {uploads_mb} MB at once "
            "({file_mb} MB a file), train on {recordings_minutes} minutes of recordings for "
            "{training_minutes} minutes, and convert {clips_minutes} minutes at a time.",
            **{name: f"{space_limit(name):g}" for name in (*names, *times)},
        )

    @property
    def visitor(self) -> Visitor:
        return self.visitors.seen(self.key())

    def key(self) -> str:
        request = LocalContext.request.get(None)
        if not (token := _admitted.get() or (request and request.request.cookies.get(COOKIE))):
            raise VoicewrightError(NEEDS_COOKIE)
        return str(token)

    def admit(self, key: str) -> str | None:
        password, token = key[:-_TOKEN_LENGTH], key[-_TOKEN_LENGTH:]
        if not self.visitors.knows(token):
            return None
        _admitted.set(token)
        return password

    def reader(self, typed: str, lines: Sequence[Line], usual_language: str = "en") -> str:
        """A stranger may neither name a folder of the server, nor fill its disk with readers."""
        choice, offered = super().reader(typed, lines, usual_language), usual_readers()
        if choice not in (*offered, *(name.partition("_")[0] for name in offered)):
            raise VoicewrightError(_("This Space has only the readers in the list. Choose one."))
        return choice

    @property
    def workspace(self) -> Workspace:
        return self.visitor.workspace

    @property
    def cache(self) -> Path:
        return self.visitors.folder

    def start(self, middleware: list[Middleware]) -> dict[str, Any]:
        if current_limits().borrows_card:
            gpu_function()
        self.visitors.keep_sweeping()
        return {
            "app_kwargs": {
                "middleware": [*middleware, Middleware(VisitorMiddleware, visitors=self.visitors)]
            },
            "pwa": False,
        }

    def release(self, uploads: Sequence[Path]) -> None:
        self.visitors.release(self.visitor, uploads)

    def check_uploads(self, uploads: Sequence[Path]) -> None:
        for path in uploads:
            if refusal := refusal_of(path.name):
                raise VoicewrightError(refusal)
            if size_of(path) > 1e6 * self.file_megabytes:
                raise VoicewrightError(too_large(path.name, self.file_megabytes))
        self.check_quota()

    def folder_for_a_call(self) -> Path:
        """A client downloads its result at once, and cannot make room, so only a few are kept."""
        answers = self.visitor.answers
        answers.append(folder := super().folder_for_a_call())
        if len(answers) > space_limit("clips"):
            remove(answers.popleft())
        return folder

    def make_room(self) -> None:
        if self.workspace in self._queued or Job.running(self.workspace):
            raise VoicewrightError(_("Your files are in use. Make room once that work has ended."))
        self.release(list(self.visitor.uploads.elements()))
        remove(self.workspace.results)
        remove(self.workspace.stems)

    def is_training(self) -> bool:
        return self._trainings() > 0

    def check_quota(self) -> None:
        self.visitors.set_up(self.visitor)
        if size_of(self.workspace.root) > 1e6 * (max_mb := space_limit("workspace_mb")):
            raise VoicewrightError(
                "Your voices and results fill the {megabytes} MB that a visitor has here. "
                "Download what you want to keep. Then delete a voice, or press Make room.",
                megabytes=f"{max_mb:g}",
            )

    def limit_options(self, options: TrainOptions) -> TrainOptions:
        most = space_limit("training_minutes")
        if options.steps or (options.minutes or 0) > most:
            raise VoicewrightError(
                "This Space trains for at most {minutes} minutes at a time. Give that many "
                "minutes or fewer; training again goes on from there.",
                minutes=f"{most:g}",
            )
        if options.asks_for_full:
            raise VoicewrightError(
                _(
                    "This Space trains only Compact voices. Run Voicewright on your own computer "
                    "for Full, and import the voice here."
                )
            )
        return replace(
            options,
            engine="compact",
            minutes=options.minutes or min(most, DEFAULT_MINUTES),
            device="cpu" if current_limits().borrows_card else "auto",
            backend="auto",
            precision="auto",
            batch_size=None,
            gpus=1,
        )

    @contextmanager
    def starting_job(self) -> Iterator[None]:
        with self._starting, super().starting_job():
            if self._trainings() >= space_limit("trainings"):
                raise VoicewrightError(_BUSY_TRAINING)
            self.check_quota()
            yield

    @contextmanager
    def converting(
        self, clips: Sequence[Path], monitor: Monitor, preview: bool = False
    ) -> Iterator[None]:
        from infer.audio.container import stated_seconds  # Late: the page starts without it.

        workspace, count, minutes = self.workspace, *map(space_limit, ("clips", "clips_minutes"))
        longest = PREVIEW_SECONDS if preview else math.inf
        seconds = sum(min(longest, stated_seconds(clip)) for clip in clips)
        # A zip would hide how many clips it holds, and how long they are.
        if len(clips) > count or seconds > 60 * minutes or any(map(is_zip, clips)):
            raise VoicewrightError(
                "This Space converts at most {count} clips and {minutes} minutes at a time, "
                "and no zips. Give fewer or shorter clips.",
                count=f"{count:g}",
                minutes=f"{minutes:g}",
            )
        self.check_quota()
        with self._joining:
            if workspace in self._queued or len(self._queued) >= space_limit("conversions"):
                raise Busy(Message("This Space is busy converting. Try again in a minute."))
            self._queued.add(workspace)
        try:
            with super().converting(clips, monitor):
                yield
        finally:
            self._queued.discard(workspace)

    def _public_path(self, result: Path) -> str:
        return ALIAS + result.relative_to(self.cache).as_posix()

    def _trainings(self) -> int:
        return sum(bool(Job.running(visitor.workspace)) for visitor in self.visitors.all())
