"""Read the catalogue of pretrained weights from configs/pretrained.toml."""

import functools
from dataclasses import dataclass

from runtime.bundled import reading_config
from runtime.validation import parse

CONTENTVEC, RMVPE = "contentvec", "rmvpe"
WAV2VEC2, CAMPPLUS = "wav2vec2", "campplus"
SPLEETER, HTDEMUCS = "spleeter", "htdemucs"


@dataclass(frozen=True, kw_only=True)
class Source:
    repo: str
    folder: str = ""
    kind: str = "model"

    def path_of(self, file: str) -> str:
        return f"{self.folder}/{file}" if self.folder else file

    @property
    def revisions(self) -> list[str]:
        """Return the pinned commit, then the main branch, which is all that some mirrors have."""
        with reading_config("pretrained") as listed:
            pinned = listed["revisions"].get(self.repo)
        return [pinned, "main"] if pinned else ["main"]

    def listed_sha256(self, file: str) -> str | None:
        with reading_config("pretrained") as listed:
            return listed["sha256"].get(self.repo, {}).get(self.path_of(file))


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An entry lists files that belong together in one folder."""

    name: str
    title: str
    # Its name under models/, where users can put the files by hand.
    folder: str
    files: tuple[str, ...]
    sources: tuple[Source, ...]
    installed_as: tuple[str, ...] = ()
    # Roughly, for an estimate of the wait.
    megabytes: int = 380
    # Of a content encoder, the layers to use.
    layers: tuple[int, ...] = ()
    # Terms that restrict its use. They are shown before a download, and it is never bundled.
    terms: str = ""


def base_name(version: str, sample_rate: int, pitched: bool) -> str:
    return f"base-{version}-{sample_rate // 1000}k{'' if pitched else '-no-pitch'}"


def base_rates(version: str) -> list[int]:
    with reading_config("pretrained") as listed:
        return parse(list[int], listed["bases"][version]["rates"])


@functools.cache
def catalogue() -> dict[str, Entry]:
    with reading_config("pretrained") as listed:
        tables = listed["encoders"] | {name: listed[name] for name in (RMVPE, CAMPPLUS)}
        tables |= listed["separators"]
        for version, table in listed["bases"].items():
            for rate in map(int, table["rates"]):
                for prefix, words in (("f0", ""), ("", " without pitch")):
                    tables[base_name(version, rate, bool(prefix))] = table | {
                        "title": f"RVC's {version} base for {rate // 1000} kHz{words}",
                        "files": [f"{prefix}{part}{rate // 1000}k.pth" for part in "GD"],
                    }
        defaults = {name: {"name": name, "folder": name} for name in tables}
        return {name: parse(Entry, defaults[name] | table) for name, table in tables.items()}


def encoders() -> dict[str, Entry]:
    return {name: entry for name, entry in catalogue().items() if entry.layers}
