"""Define what the page needs from the place where it is served."""

import math
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote
from weakref import WeakValueDictionary

from starlette.middleware import Middleware

from infer.options import ConvertOptions
from runtime.files.storage import remove
from runtime.messages import Message, VoicewrightError
from train.options import TrainOptions
from voicewright._api.conversion.speech import MAX_SECONDS
from voicewright._api.jobs import Job
from voicewright._api.workspace import Workspace


class Host:
    """This host is the user's own computer, which sets no limits. A Space overrides it."""

    # Whether the visitors are strangers, who get no say over the machine.
    is_public = False
    live_seconds = math.inf
    clip_seconds: float = MAX_SECONDS
    live_is_taken = Message("Live is running in another tab. Stop it there, and start again.")

    def __init__(self, workspace: Workspace) -> None:
        self.shared = workspace
        self._converter = threading.Lock()
        # Reading and checking recordings take turns too.
        self.analyser = threading.Lock()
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

    def release(self, uploads: Sequence[Path]) -> None:
        """Delete uploads that have been taken over. They may be somebody's voice."""
        for path in uploads:
            if path.parent.parent == self.cache:
                remove(path)
                with suppress(OSError):
                    path.parent.rmdir()

    def make_room(self) -> None:
        """Delete what a visitor has uploaded, converted or exported."""

    def is_training(self) -> bool:
        return Job.running(self.shared) is not None

    def is_live(self) -> bool:
        return self._live.locked()

    def check_quota(self) -> None:
        """Raise if the workspace is full. Call this before adding anything to it."""

    def limit_options(self, options: TrainOptions) -> TrainOptions:
        return options

    @contextmanager
    def starting_job(self) -> Iterator[None]:
        if Job.running(self.workspace):
            raise VoicewrightError(Message("A voice is being trained. Wait for it, or press Stop."))
        yield

    @contextmanager
    def converting(self, clips: Sequence[Path], preview: bool = False) -> Iterator[None]:
        with self._converter:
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


@dataclass(eq=False)
class Ticket:
    """A ticket lets a tab open the live socket, and tells the socket what the tab has chosen.

    Only a page that has passed the password is shown one. It lasts as long as its tab's state.
    """

    workspace: Workspace
    secret: str = field(default_factory=secrets.token_urlsafe)
    # The voice and its options. They are replaced together, because another thread reads them.
    wanted: tuple[str, ConvertOptions] = ("", ConvertOptions())

    def __post_init__(self) -> None:
        ISSUED[self.secret] = self


ISSUED = WeakValueDictionary[str, Ticket]()
