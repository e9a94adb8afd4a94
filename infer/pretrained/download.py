"""Download one file with progress, going on from where an earlier attempt ended.

The hub's own downloader starts afresh in each new process, so only its HTTP client is used.
"""

import re
import time
from pathlib import Path
from typing import Any

import huggingface_hub
from filelock import FileLock, Timeout
from huggingface_hub import constants

from infer.progress import Monitor, Progress, Stopped
from infer.storage import sha256_of

_TIMEOUT_SECONDS = 20
# Only attempts that bring no new bytes count, so a bad connection still gets there.
_FRUITLESS_ATTEMPTS, _MOST_ATTEMPTS = 2, 50


class Refused(Exception):
    """The server cannot give the file. The message is a clause that says why."""


class _Corrupt(Refused):
    pass


def download(url: str, target: Path, title: str, monitor: Monitor) -> str:
    """Return the file's SHA-256. `target` appears only once it is whole."""
    if constants.HF_HUB_OFFLINE:
        raise Refused("HF_HUB_OFFLINE is set")
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    while True:
        try:
            with lock.acquire(timeout=1):
                if target.exists():
                    return sha256_of(target)
                return _Download(url, target, title, monitor).run()
        except Timeout:
            monitor.report_or_stop(Progress(stage=f"Waiting for another download of {title}"))


def is_offered(url: str) -> bool:
    if constants.HF_HUB_OFFLINE:
        return False
    try:
        return huggingface_hub.get_session().head(url, timeout=5).status_code < 400
    except Exception:  # The hub's client raises its HTTP library's own errors.
        return False


class _Download:
    def __init__(self, url: str, target: Path, title: str, monitor: Monitor) -> None:
        self.url, self.target, self.monitor = url, target, monitor
        self.stage = f"Downloading {title}"
        self.partial = target.with_name(f".{target.name}.unfinished")
        # Which version of the file those bytes belong to.
        self.validator = target.with_name(f".{target.name}.version")
        self.answered = False

    def run(self) -> str:
        fruitless, failure = 0, Refused("the connection keeps breaking")
        for _ in range(_MOST_ATTEMPTS):
            before = self._held()
            try:
                return self._attempt()
            except _Corrupt as error:
                self.partial.unlink(missing_ok=True)
                failure = error
            except (Refused, Stopped):
                raise
            except Exception as error:  # The hub's client raises its HTTP library's own errors.
                if isinstance(error, OSError) and error.errno:
                    raise
                if not self.answered:
                    raise Refused("the model hub cannot be reached") from error
            fruitless = 0 if self._held() > before else fruitless + 1
            if fruitless == _FRUITLESS_ATTEMPTS:
                break
        raise failure

    def _held(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    def _attempt(self) -> str:
        headers = {"Accept-Encoding": "identity"}
        if held := self._held():
            headers["Range"] = f"bytes={held}-"
            if self.validator.exists() and (version := self.validator.read_text("utf-8")):
                headers["If-Range"] = version
        with huggingface_hub.get_session().stream(
            "GET", self.url, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True
        ) as response:
            self.answered = True
            if response.status_code == 416:
                raise _Corrupt("the file changed while it was downloading")
            if response.status_code not in (200, 206):
                raise Refused(f"the model hub answered {response.status_code}")
            if response.headers.get("Content-Type", "").startswith("text/html"):
                raise Refused("a web page came instead, perhaps a network's sign-in page")
            self._receive(response, held if response.status_code == 206 else 0)
        digest = sha256_of(self.partial)
        # For a large file, the hub states the hash of what it holds today.
        for hop in (*response.history, response):
            stated = re.fullmatch(r'"?([0-9a-f]{64})"?', hop.headers.get("X-Linked-ETag", ""))
            if stated and stated[1] != digest:
                raise _Corrupt("the file keeps arriving damaged")
        self.partial.replace(self.target)
        self.validator.unlink(missing_ok=True)
        return digest

    def _receive(self, response: Any, held: int) -> None:
        coming, received = int(response.headers.get("Content-Length", 0)), 0
        stage = f"{self.stage} ({self.target.name}, {(held + coming) / 1e6:.0f} MB)"
        began = time.monotonic()
        with self.partial.open("ab" if held else "wb") as file:
            version = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
            self.validator.write_text(version, "utf-8")
            for block in response.iter_bytes():
                received += file.write(block)
                missing = max(0, coming - received)
                self.monitor.report_or_stop(
                    Progress(
                        stage=stage,
                        fraction=1 - missing / (held + coming) if coming else 0,
                        seconds_left=(time.monotonic() - began) * missing / max(1, received),
                    )
                )
