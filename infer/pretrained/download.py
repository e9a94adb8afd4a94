"""Download one file from the model hub, with progress, and go on where an earlier attempt ended.

huggingface_hub does the talking: the mirror, proxies, the token, retries and resuming. Its
`hf_hub_download` is not used, because that starts afresh in each process and checks no hash.
"""

import hashlib
import re
import threading
import time
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import httpx2
from filelock import FileLock
from huggingface_hub import HfFileMetadata, constants, get_hf_file_metadata, get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers

from runtime.environment import fix_socks_proxy
from runtime.files.storage import retry_if_locked, sha256_of
from runtime.messages import Message, Monitor, Progress, Stopped

_ATTEMPTS, _PAUSE_SECONDS, _POLL_SECONDS = 3, 1.0, 0.1
# A virus scanner holds a new file of this size for many seconds.
_SCANNING_SECONDS = 60
# A broken connection loses the current block. At the library's 10 MB, a poor one never advances.
constants.DOWNLOAD_CHUNK_SIZE = 2**18


class DownloadError(Exception):
    """The file did not arrive, but may on another try. The message is a clause that says why."""


class Refused(DownloadError):
    """The hub says that it does not have the file, will not give it, or gives another."""


class Unreachable(DownloadError):
    """No hub answers."""


def download(url: str, target: Path, sha256: str | None, title: str, monitor: Monitor) -> None:
    """Download a file. `target` appears only once it is whole, and only with that hash, if any."""
    if constants.HF_HUB_OFFLINE:
        raise Unreachable("HF_HUB_OFFLINE is set")
    fix_socks_proxy()
    transfer, outcome = _Transfer(url, target, sha256, title), Future[None]()

    def work() -> None:
        try:
            transfer.run()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    # In a thread, so that Stop works while the library waits minutes for a busy hub.
    threading.Thread(target=work, daemon=True).start()
    try:
        while not wait([outcome], _POLL_SECONDS).done:
            monitor.report_or_stop(transfer.progress)
    finally:
        transfer.abandoned.set()
    outcome.result()
    monitor.report(transfer.progress)
    if transfer.token is False:
        monitor.notify("The model hub refused your Hugging Face token, so it was not used.")


def is_offered(url: str) -> bool:
    """Ask the hub once whether it has a file. A hub that is only busy counts as having it."""
    fix_socks_proxy()
    try:
        get_hf_file_metadata(url, token=False, timeout=5)
    except HfHubHTTPError as error:
        return _is_busy(error)
    except (httpx2.HTTPError, OSError):
        return False
    return True


def _is_busy(error: HfHubHTTPError) -> bool:
    return error.response.status_code in (408, 429) or error.response.status_code >= 500


class _Transfer:
    def __init__(self, url: str, target: Path, sha256: str | None, title: str) -> None:
        self.url, self.target, self.sha256, self.title = url, target, sha256, title
        self.progress = Progress(stage=Message("Downloading {title}", title=title))
        self.abandoned = threading.Event()
        # None sends the user's own token, if they have one, and False sends none.
        self.token: bool | None = None
        self.answered = False

    def run(self) -> None:
        self.target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.target.with_name(f".{self.target.name}.lock")):
            if self.target.exists():  # Another process has fetched it meanwhile.
                return None
            for _ in range(_ATTEMPTS - 1):
                try:
                    return self._attempt()
                except Refused:
                    raise
                except DownloadError:
                    if self.abandoned.wait(_PAUSE_SECONDS):
                        raise
            return self._attempt()

    def _attempt(self) -> None:
        try:
            self._receive(self._metadata())
        except HfHubHTTPError as error:
            answer = f"the model hub answered {error.response.status_code}"
            if _is_busy(error):
                raise DownloadError(f"{answer}, which means that it is busy") from error
            raise Refused(answer) from error
        except (httpx2.HTTPError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # A disk error, not a network one.
                raise
            if self.answered:
                raise DownloadError("the connection keeps breaking") from error
            raise Unreachable("the model hub cannot be reached") from error

    def _metadata(self) -> HfFileMetadata:
        """Fetch the metadata. Only a busy hub is retried: offline, retries would take minutes."""
        try:
            return self._ask(token=self.token)
        except HfHubHTTPError as error:
            self.answered = True
            if error.response.status_code == 401 and self.token is None and get_token():
                # An expired token closes even public files.
                metadata, self.token = self._ask(token=False), False
                return metadata
            if not _is_busy(error):
                raise
        self.progress = Progress(stage=f"Waiting for the busy model hub, to get {self.title}")
        return self._ask(token=self.token, retry_on_errors=True)

    def _ask(self, **options: Any) -> HfFileMetadata:
        # People set a huge number to mean "no limit", which overflows a socket on Windows.
        timeout = min(constants.HF_HUB_ETAG_TIMEOUT, 3600)
        return get_hf_file_metadata(self.url, timeout=timeout, **options)

    def _receive(self, metadata: HfFileMetadata) -> None:
        self.answered, partial = True, self._partial_for(metadata)
        with partial.open("ab") as file:
            http_get(
                self.url,
                file,
                resume_size=file.tell(),
                headers=build_hf_headers(token=self.token),
                expected_size=metadata.size,
                tqdm_class=lambda total, initial, **_: nullcontext(_Bar(self, total, initial)),  # type: ignore[arg-type]
            )
        digest = retry_if_locked(lambda: sha256_of(partial), _SCANNING_SECONDS)
        if flaw := _find_flaw(partial, digest, metadata):
            partial.unlink()
            raise DownloadError(flaw)
        if self.sha256 not in (None, digest):
            partial.unlink()
            raise Refused(f"“{self.target.name}” is not the file that was published")
        retry_if_locked(lambda: partial.replace(self.target), _SCANNING_SECONDS)

    def _partial_for(self, metadata: HfFileMetadata) -> Path:
        """Return the partial file for this version, and delete those of any other version."""
        version = hashlib.sha256((metadata.etag or str(time.time())).encode()).hexdigest()[:12]
        partial = self.target.with_name(f".{self.target.name}.{version}.unfinished")
        for stale in set(partial.parent.glob(f".{self.target.name}*.unfinished")) - {partial}:
            with suppress(OSError):
                stale.unlink()
        return partial


class _Bar:
    """This stands in for the library's progress bar, and ends a download that nobody waits for."""

    def __init__(self, transfer: _Transfer, total: int | None, initial: int) -> None:
        self.transfer, self.total, self.initial = transfer, total or 0, initial
        self.received, self.began = 0, time.monotonic()

    def update(self, count: int) -> None:
        transfer = self.transfer
        if transfer.abandoned.is_set():
            raise Stopped
        self.received += count
        file = f"{transfer.target.name}, {self.total / 1e6:.0f} MB"
        missing = max(0, self.total - self.initial - self.received)
        transfer.progress = Progress(
            stage=Message("Downloading {title}", title=f"{transfer.title} ({file})"),
            fraction=1 - missing / self.total if self.total else 0,
            seconds_left=(time.monotonic() - self.began) * missing / max(1, self.received),
        )


def _find_flaw(path: Path, digest: str, metadata: HfFileMetadata) -> str | None:
    with path.open("rb") as file:
        if re.match(rb"\s*<(!doctype|html)", file.read(256), re.IGNORECASE):
            return "a web page came instead, perhaps a network's sign-in page"
    # For a large file, the hub's ETag is its SHA-256. Another server's may be anything.
    states_hash = metadata.commit_hash and re.fullmatch(r"[0-9a-f]{64}", metadata.etag or "")
    return "the file keeps arriving damaged" if states_hash and metadata.etag != digest else None
