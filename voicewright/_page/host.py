"""Define what the page needs from the place where it is served."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.middleware import Middleware

from infer.convert.results import CONVERTING
from infer.tts.languages import language_of
from infer.tts.lines import Line
from runtime.files.storage import remove
from runtime.messages import Message, Monitor, Progress, VoicewrightError
from train.options import TrainOptions
from voicewright._api import results
from voicewright._api.conversion.speech import AUTO, MAX_SECONDS
from voicewright._api.jobs import Job
from voicewright._api.workspace import Workspace

WAITING = Message("Waiting for its turn, as number {place} in the queue", place=1)


class Busy(VoicewrightError):
    """The same work would be taken a little later."""


def too_large(name: str, megabytes: float) -> Message:
    return Message(
        "“{name}” is over the {megabytes} MB that one file may have here. Save it as FLAC or MP3, "
        "or cut it into parts.",
        name=name,
        megabytes=f"{megabytes:g}",
    )


def delete_upload(path: Path, cache: Path) -> None:
    """Delete a file and the folder that Gradio made for it, if it is an upload in that cache."""
    if path.parent.parent == cache:
        remove(path)
        with suppress(OSError):
            path.parent.rmdir()


class Turns:
    """This lets one piece of work run at a time, in the order that they came."""

    def __init__(self) -> None:
        self._queue: list[object] = []

    @contextmanager
    def take(self, monitor: Monitor, stage: str) -> Iterator[None]:
        """Report the wait, which the monitor can stop, and then the stage that follows it."""
        self._queue.append(own := object())
        try:
            while place := self._queue.index(own):
                monitor.report_or_stop(Progress(stage=Message(WAITING.id, place=place)))
                time.sleep(0.1)
            monitor.report_or_stop(Progress(stage=stage))
            yield
        finally:
            self._queue.remove(own)


class Host:
    """This host is the user's own computer, which sets no limits. A Space overrides it."""

    # Whether the visitors are strangers, who get no say over the machine.
    is_public = False
    live_seconds = file_megabytes = math.inf
    clip_seconds: float = MAX_SECONDS
    live_is_taken = Message("Live is running in another tab. Stop it there, and start again.")

    def __init__(self, workspace: Workspace) -> None:
        self.shared = workspace
        self._converter = Turns()
        # Reading and checking recordings take turns too.
        self.analyser = Turns()
        self._live = threading.Lock()

    @property
    def workspace(self) -> Workspace:
        """Return the workspace of the visitor whose request is being answered."""
        return self.shared

    @property
    def cache(self) -> Path:
        """Return Gradio's cache folder. It serves all of it, and its default is shared by apps."""
        return self.shared.uploads

    def notice(self) -> str:
        """Return what visitors must know about this place."""
        return ""

    def start(self, middleware: list[Middleware]) -> dict[str, Any]:
        """Prepare to serve, and return the options for Gradio's `launch`."""
        return {
            "allowed_paths": [str(self.shared.results)],
            "app_kwargs": {"middleware": middleware},
        }

    def url_of(self, result: Path) -> str:
        """Return the address of a file among the results, relative to the page."""
        return "gradio_api/file=" + quote(self._public_path(result), errors="surrogateescape")

    def take(self, uploads: Sequence[Path]) -> list[Path]:
        """Take uploads over into the workspace. `results.let_go` deletes them."""
        try:
            self.check_uploads(uploads)
            return results.hold(self.workspace, uploads) if uploads else []
        finally:
            self.release(uploads)

    def check_uploads(self, uploads: Sequence[Path]) -> None:
        """Raise if they are past a limit."""

    def release(self, uploads: Sequence[Path]) -> None:
        """Delete uploads that have been taken over. They may be somebody's voice."""
        for path in uploads:
            delete_upload(path, self.cache)

    def folder_for_a_call(self) -> Path:
        """Return a new folder for the result of an endpoint, which no list shows."""
        return self.workspace.new_results_folder()

    def make_room(self) -> None:
        """Delete what a visitor has uploaded, converted or exported."""

    def is_training(self) -> bool:
        return Job.running(self.shared) is not None

    def is_live(self) -> bool:
        return self._live.locked()

    def check_quota(self) -> None:
        """Raise if the workspace is full. Call this before adding anything to it."""

    def reader(self, typed: str, lines: Sequence[Line], usual_language: str = "en") -> str:
        """Return the reader or the language that is to read the lines."""
        if (choice := typed.strip()).lower() not in ("", AUTO):
            return choice
        return language_of(" ".join(line.text for line in lines), usual_language)

    def key(self) -> str:
        """Return what a program must add to any password, to act for the current visitor."""
        return ""

    def admit(self, key: str) -> str | None:
        """Act from now on, in this context, for whoever has that key. Return the password in it."""
        return key

    def limit_options(self, options: TrainOptions) -> TrainOptions:
        return options

    @contextmanager
    def starting_job(self) -> Iterator[None]:
        if Job.running(self.workspace):
            raise VoicewrightError(Message("A voice is being trained. Wait for it, or press Stop."))
        yield

    @contextmanager
    def converting(
        self, clips: Sequence[Path], monitor: Monitor, preview: bool = False
    ) -> Iterator[None]:
        with self._converter.take(monitor, CONVERTING):
            yield

    @contextmanager
    def streaming(self) -> Iterator[float]:
        """Hold the one live stream, and give the seconds for which it may run."""
        if not self._live.acquire(blocking=False):
            raise VoicewrightError(self.live_is_taken)
        try:
            yield self.live_seconds
        finally:
            self._live.release()

    def _public_path(self, result: Path) -> str:
        return result.as_posix()
