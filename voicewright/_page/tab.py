"""Hold what one browser tab has to itself, and tell cheaply whether it has anything new to show."""

import secrets
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from infer.options import ConvertOptions
from voicewright._api.hardware import HardwareReport
from voicewright._api.jobs import Job
from voicewright._api.workspace import Workspace
from voicewright._page.tasks import TaskQueue

# A refresh costs a third of a second of a core, which training can use.
_TRAINING_SECONDS = 2


@dataclass(eq=False)
class Ticket:
    """A ticket lets a tab's scripts reach our own routes, and tells those what the tab has chosen.

    Only a page that has passed the password is shown one. It lasts as long as its tab's state.
    """

    workspace: Workspace
    tasks: TaskQueue
    secret: str = field(default_factory=secrets.token_urlsafe)
    # The voice that Live would start with, and its options. Another thread reads them together.
    live: tuple[str, ConvertOptions] = ("", ConvertOptions())
    # The results that are ticked.
    chosen: frozenset[str] = frozenset()
    # The jobs that the tab shows as running.
    training: tuple[Job, ...] = ()

    def __post_init__(self) -> None:
        ISSUED[self.secret] = self

    def news(self) -> int:
        """Return a number that changes whenever the page may have to.

        Every file is written by renaming, which changes the time of its folder.
        """
        root = self.workspace.root
        folders = [root / name for name in ("voices", "projects", "presets", "converted", "jobs")]
        newest_jobs = sorted(self.workspace.jobs.glob("*"))[-3:]
        running = [job.folder for job in self.training if job.is_running()]
        folders += [*root.glob("projects/*"), *(job for job in newest_jobs if job not in running)]
        paced = [_changed_at(folder) // _TRAINING_SECONDS for folder in running]
        return zlib.crc32(ascii([*map(_changed_at, folders), paced, self.tasks.news()]).encode())


ISSUED = WeakValueDictionary[str, Ticket]()


@dataclass
class Tab:
    # "" is a new voice that has neither a name nor recordings yet. None is not chosen yet.
    selected: str | None = None
    # The name of a renaming that is under way. Leaving the box must not ask for it again.
    new_name: str = ""
    hardware: HardwareReport | None = None
    is_trying: bool = False
    hardware_failure: str = ""
    # The player's markup, and the file in it.
    playing: tuple[str, Path] | None = None
    # Whether the microphone is taking a clip, which is not there to convert yet.
    is_recording: bool = False
    # Which of a song's notes are listed.
    part_of_song: str = ""
    ticket: Ticket | None = None


def _changed_at(folder: Path) -> float:
    with suppress(OSError):
        return folder.stat().st_mtime
    return 0
