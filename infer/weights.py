"""Find pretrained weights on this machine, or download them from the model hub."""

from dataclasses import dataclass
from pathlib import Path

import huggingface_hub

from infer.bundled import ASSETS, read_config
from infer.errors import Notify, VoicewrightError


class DownloadFailed(VoicewrightError):
    """No source of some weights could be reached."""


@dataclass(frozen=True, kw_only=True)
class Source:
    repo: str
    folder: str = ""

    def path_of(self, file: str) -> str:
        return f"{self.folder}/{file}" if self.folder else file


@dataclass(frozen=True, kw_only=True)
class CatalogueEncoder:
    name: str
    title: str
    layers: tuple[int, ...]
    files: tuple[str, ...]
    sources: tuple[Source, ...]


def encoder_catalogue() -> dict[str, CatalogueEncoder]:
    return {
        name: CatalogueEncoder(
            name=name,
            title=entry["title"],
            layers=tuple(entry["layers"]),
            files=tuple(entry["files"]),
            sources=tuple(Source(**source) for source in entry["sources"]),
        )
        for name, entry in read_config("pretrained")["encoders"].items()
    }


def placed_by_hand(name: str, models: Path) -> Path | None:
    folders = (models / name, ASSETS / "pretrained" / name)
    return next((folder for folder in folders if (folder / "config.json").is_file()), None)


def fetch_encoder(entry: CatalogueEncoder, models: Path, notify: Notify) -> Path:
    """The folder that holds the encoder. The network is used only if no copy is here."""
    if folder := placed_by_hand(entry.name, models) or _in_hub_cache(entry):
        return folder
    failure: Exception | None = None
    for source in entry.sources:
        try:
            return _download(entry, source, notify)
        except Exception as error:  # The hub's client raises its HTTP library's errors too.
            failure = error
    raise DownloadFailed(
        f"{entry.title} could not be downloaded ({_cause(failure)}). Connect to the internet and "
        f"try again, or copy {' and '.join(entry.files)} from "
        f"huggingface.co/{entry.sources[0].repo} into “{models / entry.name}”."
    ) from failure


def _in_hub_cache(entry: CatalogueEncoder) -> Path | None:
    for source in entry.sources:
        paths = [
            huggingface_hub.try_to_load_from_cache(source.repo, source.path_of(file))
            for file in entry.files
        ]
        if all(isinstance(path, str) for path in paths):
            return Path(str(paths[0])).parent
    return None


def _download(entry: CatalogueEncoder, source: Source, notify: Notify) -> Path:
    # Asked once, without the client's retries, so that having no network is known in seconds.
    weights_url = huggingface_hub.hf_hub_url(source.repo, source.path_of(entry.files[-1]))
    size = huggingface_hub.get_hf_file_metadata(weights_url, timeout=15).size or 0
    notify(f"Downloading {entry.title} ({size / 1e6:.0f} MB). This happens only once.")
    paths = [huggingface_hub.hf_hub_download(source.repo, source.path_of(f)) for f in entry.files]
    return Path(paths[0]).parent


def _cause(error: Exception | None) -> str:
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"the model hub answered {status}"
    if isinstance(error, huggingface_hub.errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, OSError) and error.filename:
        return f"“{error.filename}”: {error.strerror}"
    return "the model hub cannot be reached"
