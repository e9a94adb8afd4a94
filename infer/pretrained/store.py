"""Find pretrained weights on this machine, or else download them."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from infer.pretrained.catalogue import CONTENTVEC, RMVPE, Entry, Source, catalogue, encoders
from infer.pretrained.download import DownloadError, Refused, Unreachable, download, is_offered
from runtime.bundled import ASSETS
from runtime.files.storage import Format, sha256_of
from runtime.messages import Message, Monitor, VoicewrightError, sentences

BORROWED = Format("borrowed-weights", 1, "Delete it, and choose the RVC or Applio folder again")
FAIRSEQ_FILES = ("hubert_base.pt", "checkpoint_best_legacy_500.pt")
_MAX_DEPTH, _RETRY_SECONDS = 6, 24 * 3600
# Portable installs carry a whole Python, and training logs, with thousands of folders.
_NOT_SEARCHED = {"env", "venv", "runtime", "site-packages", "logs", "node_modules"}


class DownloadFailed(VoicewrightError):
    """Some weights did not arrive. A voice keeps its weights for good, so no others stand in."""


class NotOffered(DownloadFailed):
    """No source has these weights for this computer."""


@dataclass(frozen=True)
class WeightStore:
    models: Path
    monitor: Monitor = field(default_factory=Monitor)

    @property
    def quantised(self) -> Path:
        """Return the folder that keeps the 8-bit copies of encoders."""
        return self.models / "quantised"

    def find(self, name: str) -> Path | None:
        """Return the local folder of a catalogue entry or a custom encoder, or None."""
        entry = catalogue().get(name)
        return self.find_entry(entry) if entry else self._placed(name, ("config.json",))

    def find_entry(self, entry: Entry) -> Path | None:
        """Return the local folder of an entry, which need not be in the catalogue, or None."""
        # An encoder that is placed by hand may have its weights in either of two formats.
        needed = ("config.json",) if entry.layers else entry.files
        complete = (place for place in self._other_places(entry) if _holds(place, entry.files))
        return self._placed(entry.folder, needed) or next(complete, None)

    def _placed(self, folder: str, files: tuple[str, ...]) -> Path | None:
        return next((r / folder for r in self._roots() if _holds(r / folder, files)), None)

    def fetch(self, name: str, instead: str = "") -> Path:
        """Return the folder of a catalogue entry, downloading it if there is no local copy.

        `instead` ends the message of a failure, and says how to do without these weights.
        """
        if folder := self.find(name):
            return folder
        if name == CONTENTVEC and (converted := self._convert_fairseq(self._roots())):
            return converted
        return self.fetch_entry(catalogue()[name], instead)

    def fetch_optional(self, name: str) -> Path:
        """Fetch weights that a task can do without. After a failure, it stays offline for a day."""
        if folder := self.find(name):
            return folder
        entry, tried = catalogue()[name], self.models / f".{name}-failed"
        if tried.exists() and time.time() - tried.stat().st_mtime < _RETRY_SECONDS:
            raise DownloadFailed(
                f"{entry.title} could not be downloaded today. Try again tomorrow, or "
                f"{self._copy_by_hand(entry)}."
            )
        try:
            return self.fetch(name)
        except DownloadFailed:
            self.models.mkdir(parents=True, exist_ok=True)
            tried.touch()
            raise

    def fetch_entry(self, entry: Entry, instead: str = "") -> Path:
        return self.find_entry(entry) or self._download_entry(entry, instead)

    def renew(self, entry: Entry) -> Path:
        """Download an entry again, because it changes on the hub."""
        for file in entry.files:
            (_download_folder(entry.sources[0]) / file).unlink(missing_ok=True)
        return self._download_entry(entry, "")

    def _download_entry(self, entry: Entry, instead: str) -> Path:
        causes: list[DownloadError] = []
        if entry.terms:
            self.monitor.notify(entry.terms)
        for source, revision in _places_on_hub(entry):
            try:
                return self._download(entry, source, revision)
            except Refused as cause:
                causes.append(cause)
            except DownloadError as cause:  # The other sources are on the same hub.
                causes.insert(0, cause)
                break
        failure = NotOffered if isinstance(causes[0], Refused) else DownloadFailed
        is_offline = isinstance(causes[0], Unreachable)
        hint = "Connect to the internet and try again" if is_offline else "Try again later"
        problem = Message(
            "{title} could not be downloaded ({cause}).", title=entry.title, cause=causes[0]
        )
        raise failure(sentences(problem, f"{hint}, or {self._copy_by_hand(entry)}.", instead))

    def _copy_by_hand(self, entry: Entry) -> str:
        return (
            f"copy {' and '.join(entry.files)} from huggingface.co/{entry.sources[0].repo} into "
            f"“{self.models / entry.folder}”"
        )

    def can_fetch(self, name: str) -> bool:
        """Tell whether `fetch` could get these weights, without downloading them."""
        entry = catalogue()[name]
        urls = (_url(*place, entry.files[-1]) for place in _places_on_hub(entry))
        unconverted = name == CONTENTVEC and _fairseq_file(self._roots())
        return bool(self.find(name) or unconverted) or any(map(is_offered, urls))

    def is_as_published(self, name: str) -> bool:
        """Tell whether this computer has the very files whose hashes the catalogue lists."""
        entry, folder = catalogue()[name], self.find(name)
        return folder is not None and all(
            sha256_of(folder / file) == entry.sources[0].listed_sha256(file) for file in entry.files
        )

    def encoder_folder(self, name: str) -> Path:
        """Return the folder of exactly this encoder: a voice sounds wrong with any other."""
        if folder := self.fetch(name) if name in encoders() else self.find(name):
            return folder
        raise VoicewrightError(
            f"This voice needs the content encoder that it was trained with. Copy the folder "
            f"models/{name} from the computer that trained it into “{self.models}”."
        )

    def rmvpe(self) -> Path:
        instead = "The pitch method swiftf0 needs no download: choose it with --pitch-method."
        return self.fetch(RMVPE, instead) / catalogue()[RMVPE].files[0]

    def borrow(self, install: Path) -> list[str]:
        """Use an RVC or Applio folder's weights in place from now on, and return their names."""
        folders = list(_folders_under(install.resolve()))
        found = {
            entry.name: str(folder)
            for entry in catalogue().values()
            for folder in folders
            if any(fnmatch(folder.name, name) for name in entry.installed_as)
            and _holds(folder, entry.files)
        }
        if CONTENTVEC not in found and (converted := self._convert_fairseq(folders)):
            found[CONTENTVEC] = str(converted)
        if not found:
            raise VoicewrightError(
                f"“{install}” holds no pretrained weights of RVC or Applio. "
                "Choose the folder that the program is installed in."
            )
        BORROWED.write_json(
            self.models / "borrowed.json", {"folders": self._read_borrowed() | found}
        )
        return list(found)

    def _roots(self) -> list[Path]:
        return [self.models, ASSETS / "pretrained"]

    def _read_borrowed(self) -> dict[str, str]:
        path = self.models / "borrowed.json"
        return BORROWED.read_json(path)["folders"] if path.exists() else {}

    def _other_places(self, entry: Entry) -> Iterator[Path]:
        if borrowed := self._read_borrowed().get(entry.name):
            yield Path(borrowed)
        for source, revision in _places_on_hub(entry):
            yield _download_folder(source)
            cached = huggingface_hub.try_to_load_from_cache(
                source.repo, source.path_of(entry.files[-1]), None, revision, source.kind
            )
            if isinstance(cached, str):
                yield Path(cached).parent

    def _convert_fairseq(self, folders: list[Path]) -> Path | None:
        if (path := _fairseq_file(folders)) is None:
            return None
        if not _holds(self.models / CONTENTVEC, ("config.json",)):
            from infer.pretrained.fairseq import convert_hubert  # Late: it needs torch.

            convert_hubert(path, self.models / CONTENTVEC)
        return self.models / CONTENTVEC

    def _download(self, entry: Entry, source: Source, revision: str) -> Path:
        folder = _download_folder(source)
        for file in entry.files:
            url = _url(source, revision, file)
            download(url, folder / file, source.listed_sha256(file), entry.title, self.monitor)
        return folder


def _places_on_hub(entry: Entry) -> list[tuple[Source, str]]:
    return [(source, revision) for source in entry.sources for revision in source.revisions]


def _url(source: Source, revision: str, file: str) -> str:
    return huggingface_hub.hf_hub_url(
        source.repo, source.path_of(file), repo_type=source.kind, revision=revision
    )


def downloads_folder() -> Path:
    """Return a folder in the hub's cache, so that every workspace shares one copy."""
    return Path(constants.HF_ASSETS_CACHE, "voicewright")


def _download_folder(source: Source) -> Path:
    return downloads_folder() / source.repo / source.folder


def _fairseq_file(folders: list[Path]) -> Path | None:
    paths = (folder / name for folder in folders for name in FAIRSEQ_FILES)
    return next(filter(Path.is_file, paths), None)


def _holds(folder: Path, files: tuple[str, ...]) -> bool:
    return all((folder / file).is_file() for file in files)


def _folders_under(root: Path) -> Iterator[Path]:
    for parent, children, _ in os.walk(root):
        too_deep = len(Path(parent).relative_to(root).parts) >= _MAX_DEPTH
        wanted = (name for name in children if name[0] != "." and name not in _NOT_SEARCHED)
        children[:] = [] if too_deep else sorted(wanted)
        yield Path(parent)
