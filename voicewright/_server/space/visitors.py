"""Read a Space's limits, and keep each visitor's files until the visitor has left."""

import functools
import hashlib
import os
import shutil
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import PositiveFloat

from runtime.bundled import reading_config
from runtime.environment import Limits
from runtime.files.storage import size_of
from runtime.validation import parse_settings
from voicewright._api.jobs import Job
from voicewright._api.workspace import Workspace
from voicewright._page.host import delete_upload

_SWEEP_SECONDS = 60


def on_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


@functools.cache
def space_limit(name: str) -> float:
    with reading_config("space") as config:
        return parse_settings(dict[str, PositiveFloat], config)[name]


def space_limits() -> Limits:
    return Limits(
        audio_seconds=60 * space_limit("recordings_minutes"),
        unpacked_bytes=1e6 * space_limit("uploads_mb"),
        hides_paths=True,
        borrows_card=os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"),
    )


@dataclass
class Visitor:
    workspace: Workspace
    last_seen: float = 0.0
    # Gradio files an upload by its content, so two visitors or calls can own the same one.
    uploads: Counter[Path] = field(default_factory=Counter)
    # The folders of the endpoints' latest results.
    answers: deque[Path] = field(default_factory=deque)
    arriving_bytes: int = 0
    uploaded_at: float = 0.0

    def owns(self, path: Path) -> bool:
        """Return whether they may fetch or use that file. A zip's members lie "below" the zip."""
        path = path.resolve()
        uploaded = any(each in self.uploads for each in (path, *path.parents))
        return uploaded or path.is_relative_to(self.workspace.results)

    def uploaded_bytes(self) -> int:
        return self.arriving_bytes + sum(map(size_of, list(self.uploads)))


class Visitors:
    """Tracks all visitors. `folder` is also Gradio's cache, so it copies no results elsewhere."""

    def __init__(self, shared: Workspace) -> None:
        self.shared, self.folder = shared, shared.root / "visitors"
        self._by_token: dict[str, Visitor] = {}
        self._by_session: dict[str, Visitor] = {}
        self._lock = threading.Lock()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def all(self) -> list[Visitor]:
        return list(self._by_token.values())

    def seen(self, token: str) -> Visitor:
        with self._lock:
            if token not in self._by_token:
                # The token is the visitor's secret, and their folder's name shows in addresses.
                name = hashlib.sha256(token.encode()).hexdigest()[:32]
                self._by_token[token] = Visitor(Workspace(self.folder / f"of-{name}"))
            visitor = self._by_token[token]
            visitor.last_seen = time.time()
            return visitor

    def knows(self, token: str) -> bool:
        return token in self._by_token

    def claim(self, session: str, visitor: Visitor) -> bool:
        """Return whether the session is theirs. It carries results, so its first user owns it."""
        with self._lock:
            return self._by_session.setdefault(session, visitor) is visitor

    def set_up(self, visitor: Visitor) -> None:
        """Create the workspace, with the weights and hardware results that everyone shares."""
        workspace, models = visitor.workspace, self.shared.models
        with self._lock:
            workspace.root.mkdir(exist_ok=True)
            models.mkdir(exist_ok=True)
            if not workspace.models.is_symlink():
                workspace.models.symlink_to(models)
            if not (workspace.root / "hardware.json").exists():
                with suppress(FileNotFoundError):
                    shutil.copy(self.shared.root / "hardware.json", workspace.root)

    def release(self, visitor: Visitor, uploads: Iterable[Path]) -> None:
        """Count those uploads as used, and delete the ones that nobody else has uploaded too."""
        with self._lock:
            visitor.uploads -= Counter(uploads := list(uploads))
            for path in uploads:
                if not any(path in each.uploads for each in self.all()):
                    delete_upload(path, self.folder)

    def sweep(self, now: float) -> None:
        cutoff = now - 60 * space_limit("idle_minutes")
        with self._lock:
            for token, visitor in list(self._by_token.items()):
                if visitor.last_seen < cutoff and (job := Job.running(visitor.workspace)):
                    job.ask_to_stop()
                elif visitor.last_seen < cutoff:
                    del self._by_token[token]
                    shutil.rmtree(visitor.workspace.root, ignore_errors=True)
            present = {visitor.workspace.root for visitor in self.all()}
            sessions = self._by_session.items()
            self._by_session = {s: v for s, v in sessions if v.workspace.root in present}
            present |= {path.parent for visitor in self.all() for path in list(visitor.uploads)}
            for path in set(self.folder.iterdir()) - present:
                with suppress(OSError):
                    if path.stat().st_mtime < cutoff:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def keep_sweeping(self) -> None:
        def forever() -> None:
            while True:
                time.sleep(_SWEEP_SECONDS)
                self.sweep(time.time())

        threading.Thread(target=forever, daemon=True).start()
