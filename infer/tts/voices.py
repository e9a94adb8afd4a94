"""Choose one of Piper's readers, and find its files on this computer or on the model hub."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import PositiveFloat

from infer.pretrained.catalogue import Entry, Source
from infer.pretrained.store import DownloadFailed, NotOffered, WeightStore
from runtime.bundled import reading_config
from runtime.files.user_files import pasted_path
from runtime.messages import DamagedDownload, Message, VoicewrightError
from runtime.validation import parse_settings

REPO = "rhasspy/piper-voices"
_CARD, _INDEX = "MODEL_CARD", "voices.json"
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_LANGUAGE = re.compile(r"[a-z]{2,3}([_-][a-z]{2})?", re.IGNORECASE)
_USUAL_HZ = 160
READER_IS = Message("The reader is “{name}”. {terms}", name="", terms="")


@dataclass(frozen=True, kw_only=True)
class _Listed:
    pitch_hz: PositiveFloat | list[PositiveFloat] | None = None
    licence: str | None = None

    def distances(self, voice_hz: float | None) -> list[float]:
        """Return how far each of its speakers lies from that pitch."""
        pitches = self.pitch_hz if isinstance(self.pitch_hz, list) else [self.pitch_hz]
        return [abs(math.log(hz / (voice_hz or _USUAL_HZ))) for hz in pitches if hz]


def usual_readers() -> dict[str, _Listed]:
    with reading_config("readers") as config:
        tables = parse_settings(dict[str, dict[str, _Listed]], config)
    return {name: listed for table in tables.values() for name, listed in table.items()}


def hub_readers(store: WeightStore, language: str = "") -> list[str]:
    """Return the names of the hub's readers, or of one language's, those of one speaker first."""
    speakers = _read_list(store.fetch_entry(_list_entry()))
    names = [name for name in speakers if _NAME.fullmatch(name) and _speaks(name, language)]
    if not names:
        known = ", ".join(sorted({name.partition("_")[0] for name in speakers}))
        raise VoicewrightError(f"No reader speaks “{language}”. Choose one of: {known}.")
    return sorted(names, key=lambda name: (speakers[name] > 1, "-medium" not in name, name))


def choose_reader(choice: str, voice_hz: float | None, store: WeightStore) -> str | Path:
    """Return a name on the hub, or a model's path, for a language, a name, a folder or a file."""
    if _NAME.fullmatch(choice := choice.strip()):
        return choice
    if _LANGUAGE.fullmatch(choice):
        distances = {
            name: min(each.distances(voice_hz))
            for name, each in usual_readers().items()
            if each.pitch_hz and _speaks(name, choice)
        }
        return (
            min(distances, key=distances.__getitem__, default="") or hub_readers(store, choice)[0]
        )
    path = pasted_path(choice)
    models = sorted(path.glob("*.onnx")) if choice and path.is_dir() else [path]
    if len(models) != 1 or not (models[0].is_file() and config_of(models[0]).is_file()):
        raise VoicewrightError(
            f"“{choice}” is not a reader. Give a language such as es, a name such as "
            "en_US-john-medium, or a folder with one .onnx file and its .onnx.json."
        )
    return models[0].absolute()


def speaker_for(reader: str | Path, voice_hz: float | None) -> int | None:
    """Return the number of the reader's speaker who is nearest in pitch, if it has several."""
    distances = usual_readers().get(str(reader), _Listed()).distances(voice_hz)
    return distances.index(min(distances)) if distances[1:] else None


def fetch_reader(reader: str | Path, store: WeightStore) -> Path:
    """Return the model's path. One from the hub is downloaded once, after its model card."""
    if isinstance(reader, Path):
        return reader
    if not store.find_entry(_model_of(reader)) and (listed := store.find_entry(_list_entry())):
        reader = _as_listed(reader, listed)
    try:
        return _fetch_model(reader, store)
    except NotOffered:
        with suppress(NotOffered):  # The hub renames its readers now and then.
            if (renamed := _as_listed(reader, store.renew(_list_entry()))) != reader:
                return _fetch_model(renamed, store)
        raise


def _fetch_model(name: str, store: WeightStore) -> Path:
    if not store.find_entry(files := _model_of(name)):
        fetch_card(name, store)
    return store.fetch_entry(files) / f"{name}.onnx"


def _as_listed(name: str, folder: Path) -> str:
    """Return the list's name for that reader, which may state another country."""
    same = re.compile(re.sub("_[A-Z]{2}-", "_[A-Z]{2}-", name, count=1))
    found = [each for each in _read_list(folder) if same.fullmatch(each)]
    return found[0] if found and name not in found else name


def _read_list(folder: Path) -> dict[str, int]:
    """Return each reader's number of speakers."""
    path = folder / _INDEX
    try:
        return {name: each["num_speakers"] for name, each in json.loads(path.read_bytes()).items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedDownload(path) from error


def fetch_card(name: str, store: WeightStore) -> None:
    with suppress(DownloadFailed):  # Some mirrors lack it. The licence is then shown as unknown.
        store.fetch_entry(_files_of(name, _CARD))


def licence_of(reader: str | Path, store: WeightStore) -> str | None:
    name = reader.stem if isinstance(reader, Path) else reader
    folder = reader.parent if isinstance(reader, Path) else store.find_entry(_files_of(name, _CARD))
    has_card = folder and (folder / _CARD).is_file()
    card = (folder / _CARD).read_text("utf-8", "replace") if folder and has_card else ""
    stated = dict(re.findall(r"^\* *(License|URL): *(.+?) *$", card, re.MULTILINE))
    licence = stated.get("License") or usual_readers().get(name, _Listed()).licence
    return stated.get("URL") if licence and "see url" in licence.lower() else licence


def describe_reader(reader: str | Path, store: WeightStore) -> str:
    name = reader.stem if isinstance(reader, Path) else reader
    terms = Message("Its licence is not known here, so see its MODEL_CARD.")
    if licence := licence_of(reader, store):
        terms = Message("The licence of its recordings is: {licence}.", licence=licence)
    return Message(READER_IS.id, name=name, terms=terms)


def is_name(choice: str) -> bool:
    return bool(_NAME.fullmatch(choice))


def config_of(model: Path) -> Path:
    return model.with_name(f"{model.name}.json")


def _speaks(name: str, language: str) -> bool:
    own, wanted = name.partition("-")[0].lower(), language.lower().replace("-", "_")
    return wanted in ("", own, own.partition("_")[0])


def _list_entry() -> Entry:
    return _entry("Piper's list of readers", "", _INDEX)


def _model_of(name: str) -> Entry:
    return _files_of(name, f"{name}.onnx.json", f"{name}.onnx")


def _files_of(name: str, *files: str) -> Entry:
    found = _NAME.fullmatch(name)
    assert found
    entry = _entry(f"“{name}”", "/".join(found.group(2, 1, 3, 4)), *files)
    return replace(entry, folder=f"readers/{name}")


def _entry(title: str, folder: str, *files: str) -> Entry:
    sources = (Source(repo=REPO, folder=folder),)
    return Entry(name=title, title=title, folder="readers", files=files, sources=sources)
