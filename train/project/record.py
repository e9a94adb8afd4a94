"""Store a voice's recordings, their flaws and its fixed settings, and lock its folder."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path, PurePath
from typing import Any

from infer.options import CENTRES_CONTENT
from infer.speakers.report import Person, listed_people
from infer.voice import EncoderSpec, VoiceHeader
from runtime.files.storage import DamagedFile, Format, lock, remove
from runtime.messages import Message, Text, VoicewrightError
from train.options import Cleaning

PROJECT = Format("project", 8, "Restore it from a backup, or train under another name")
CHECKPOINT = Format("checkpoint", 7, "The one before it is used instead, if there is one")
CONTENT_DIGITS, _ID_DIGITS = 24, 10
# This ends the digest of a recording whose music has been taken out.
SEPARATED = "-vocals"
# In a digest, this comes before the hash of a selection.
_SELECTED = "+"
# This starts the name of what was recorded on the page.
TAKE = "Microphone take"
BEING_TRAINED = Message(
    "This voice is already being trained. Wait for that run to end, or stop it."
)
NO_RECORDINGS = Message("There are no recordings to train on. Add some of the voice first.")
# A run whose window was closed needs a moment to save before it lets go.
_LOCK_WAIT_SECONDS = 10

REVIEW = Format("review", 3, "Delete it, and it is made again")


@dataclass(frozen=True, kw_only=True)
class VoiceSpec:
    """These settings are fixed when a voice is started, and never change."""

    engine: str
    sample_rate: int
    encoder: EncoderSpec
    pitch_method: str

    def spec_fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(VoiceSpec)}

    def examples_name(self, digest: str) -> str:
        encoder = "-".join(map(str, [self.encoder.name, *self.encoder.layers]))
        options = f"{self.sample_rate}-{encoder}-{self.pitch_method}"
        if not CENTRES_CONTENT.get(self.engine):
            options += f"-{self.engine}-projected" if self.encoder.projected else f"-{self.engine}"
        return f"{digest}-{options}.safetensors"


@dataclass(frozen=True, kw_only=True)
class Recipe(VoiceSpec):
    # The engine's preset: its `network` and its `training`.
    settings: dict[str, Any]
    # The generator and discriminator to start from.
    base_files: tuple[Path, ...] = ()
    # The path of the model for a speaker loss, if the engine has one and it could be fetched.
    speaker_model: str | None = None


@dataclass(frozen=True, kw_only=True)
class ProjectPaths:
    data: Path
    models: Path
    project: Path
    voice: Path


@dataclass(frozen=True, kw_only=True)
class Selection:
    """This is the part of a recording in which the voice's own person is heard alone."""

    # In the diarisation's frames, with the slices end to end.
    spans: tuple[tuple[int, int], ...]
    # The recording was levelled as a whole, in which this person may be the quieter one.
    gain_db: float
    whole_seconds: float


@dataclass(frozen=True, kw_only=True)
class Recording:
    name: str
    digest: str
    seconds: float
    bandwidth_hz: float
    # Where it came from, which tells namesakes apart. It may continue into a zip.
    source: str = ""
    # A sentence for each thing that is wrong with it.
    flaws: tuple[Text, ...] = ()
    # With a selection, the digest and the seconds are those of that part.
    selection: Selection | None = None

    @property
    def whole(self) -> "Recording":
        seconds = self.selection.whole_seconds if self.selection else self.seconds
        digest = self.digest.partition(_SELECTED)[0]
        return replace(self, digest=digest, seconds=seconds, selection=None)

    def with_selection(self, selection: Selection, seconds: float) -> "Recording":
        tag = hashlib.sha256(repr(selection).encode()).hexdigest()[:8]
        digest = self.whole.digest + _SELECTED + tag
        return replace(self, digest=digest, seconds=seconds, selection=selection)

    @property
    def id(self) -> str:
        return self.digest[:_ID_DIGITS]

    @property
    def content(self) -> str:
        """Return the part of the digest that is the same for a file however it was cleaned."""
        return self.digest[:CONTENT_DIGITS]

    @property
    def is_separated(self) -> bool:
        return self.whole.digest.endswith(SEPARATED)

    @property
    def is_only_copy(self) -> bool:
        """Tell whether the user may have no file of it. An upload's source is only its name."""
        if not (source := Path(self.source)).is_absolute():
            return not self.source or self.name.startswith(TAKE)
        return not any(map(os.path.isfile, (source, *source.parents)))


@dataclass(frozen=True, kw_only=True)
class Project:
    # None until training is first started. Recordings can be added before that.
    spec: VoiceSpec | None = None
    recordings: tuple[Recording, ...] = ()
    # Those that the voice file was made from. They are kept, for undoing its next replacement.
    trained_on: tuple[Recording, ...] = ()
    # While the voice file is a draft: the digests of the recordings that it was made from.
    drafted_from: tuple[str, ...] = ()
    # For the recordings that are added next.
    cleaning: Cleaning = field(default_factory=Cleaning)
    # Who was heard in the recordings when they were last gathered, unless it was only one person.
    people: tuple[Person, ...] = ()
    # Of whom the user has chosen or trained, so that later recordings need no new choice.
    voiceprints: tuple[tuple[float, ...], ...] = ()
    # The subfolders that are the speakers of this voice, in the order of the network's rows.
    speakers: tuple[str, ...] = ()

    @property
    def is_undecided(self) -> bool:
        """Tell whether several people are heard, and the user has yet to say who is meant."""
        people = [each for each in self.people if not each.is_music]
        return bool(people) and not any(each.chosen for each in people)

    def question(self, folder: Path) -> Message:
        return Message(
            "Several people speak in the recordings: {people}. Whose voice is it? Listen to them "
            "in “{folder}”, and choose one, as with --person 1. If they are the same person, "
            "choose all.",
            people=listed_people([each for each in self.people if not each.is_music]),
            folder=people_folder(folder),
        )

    def refuse_if_unusable(self, folder: Path) -> None:
        if self.is_undecided:
            raise VoicewrightError(self.question(folder))
        if self.recordings and not self.used:
            raise VoicewrightError(
                Message("Nobody is heard alone in the recordings. Add some of the voice.")
            )

    @property
    def used(self) -> tuple[Recording, ...]:
        """Return the recordings in which the voice's own person is heard."""
        return tuple(each for each in self.recordings if each.seconds)

    @property
    def digests(self) -> set[str]:
        return {each.digest for each in self.recordings}

    def examples_paths(self, folder: Path) -> dict[Recording, Path]:
        if not (spec := self.spec):
            return {}
        return {r: folder / "examples" / spec.examples_name(r.digest) for r in self.used}

    def save(self, folder: Path) -> None:
        PROJECT.write_json(folder / "project.json", asdict(self))

    @staticmethod
    def load(folder: Path) -> "Project":
        if not (path := folder / "project.json").exists():
            return Project()
        stored = PROJECT.read_json(path)
        if "engine" in stored:  # Up to version 3, the spec's fields lay beside the others.
            trained_on = stored.get("recordings") if checkpoint_paths(folder) else ()
            stored = stored | {"spec": stored, "trained_on": trained_on}
        return PROJECT.build(Project, stored, path)


def slices_path(folder: Path, digest: str) -> Path:
    return folder / "slices" / f"{digest.partition(_SELECTED)[0]}.safetensors"


def people_folder(folder: Path) -> Path:
    """Return where the samples of the people in a voice's recordings lie."""
    return folder / "people"


def recordings_id(examples: Iterable[Path]) -> str:
    names = "/".join(sorted(path.name for path in examples))
    return hashlib.sha256(names.encode()).hexdigest()[:CONTENT_DIGITS]


def checkpoint_paths(folder: Path) -> list[Path]:
    """Return the paths of the project's checkpoints, newest first."""
    return sorted(folder.glob(f"checkpoints/step-{'[0-9]' * 9}.safetensors"), reverse=True)


def waiting_batches(folder: Path) -> list[Path]:
    """Return the folders of recordings that have not been sliced yet, oldest first."""
    return sorted(folder.glob("waiting/[0-9]*"))


def intake_path(folder: Path) -> Path:
    """Return where the remarks on uploads wait for the user to read them."""
    return folder / "intake.json"


def holds_work(folder: Path) -> bool:
    """Tell whether a project has any checkpoints or recordings."""
    return bool(checkpoint_paths(folder) or waiting_batches(folder) or any(folder.glob("slices/*")))


def holds_draft(paths: ProjectPaths) -> bool:
    """Tell whether the voice file is this project's own draft, which costs nothing to lose."""
    with suppress(DamagedFile):
        is_noted = Project.load(paths.project).drafted_from
        return bool(is_noted) and VoiceHeader.read(paths.voice).is_draft
    return False


def is_imported(paths: ProjectPaths) -> bool:
    return paths.voice.exists() and not (checkpoint_paths(paths.project) or holds_draft(paths))


def drop_stale_draft(paths: ProjectPaths) -> None:
    """Delete a draft that has learnt from a recording which the voice no longer has."""
    project = Project.load(paths.project)
    if holds_draft(paths) and not project.digests.issuperset(project.drafted_from):
        remove(paths.voice)


def last_step(folder: Path) -> int:
    """Return the step of the newest checkpoint, or 0 if there is none."""
    paths = checkpoint_paths(folder)
    return int(paths[0].stem.removeprefix("step-")) if paths else 0


@contextmanager
def lock_project(folder: Path, wait_seconds: float = _LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Lock a project against other training runs, and clear away its temporary files."""
    with lock(folder / "lock", wait_seconds, BEING_TRAINED):
        # A killed run leaves temporary files behind: our own, and those of safetensors.
        for leftover in [*folder.rglob(".*.partial"), *folder.rglob(".tmp*")]:
            remove(leftover)
        yield


def is_meant(typed: str, source: str, recording_id: str = "") -> bool:
    """Tell whether `typed` is that id, or is the end of that path. Letter case is ignored."""
    wanted, parts = _parts(typed), _parts(source)
    if typed.lower() == recording_id or (wanted and parts[-len(wanted) :] == wanted):
        return True
    # Earlier releases kept only a recording's name.
    return wanted[-1:] == parts or _parts(os.path.abspath(typed)) == parts  # noqa: PTH100


def meant(typed: str, recordings: Sequence[Recording]) -> list[Recording]:
    return [each for each in recordings if is_meant(typed, each.source or each.name, each.id)]


def listed(recordings: Sequence[Recording]) -> str:
    names = ", ".join(f"“{each.name}”" for each in recordings[:3])
    if not recordings[3:]:
        return names
    return Message("{names} and {count} more", names=names, count=len(recordings) - 3)


def _parts(path: str) -> tuple[str, ...]:
    return PurePath(unicodedata.normalize("NFC", path).casefold()).parts


def load_verdicts(folder: Path) -> dict[str, tuple[str, ...]]:
    """Return a sentence for each flaw, by the digest of each recording that has been reviewed."""
    with suppress(DamagedFile, FileNotFoundError):
        path = folder / "review.json"
        return REVIEW.build(dict[str, tuple[Text, ...]], REVIEW.read_json(path).get("flaws"), path)
    return {}


def save_verdicts(folder: Path, flaws: dict[str, tuple[str, ...]]) -> None:
    REVIEW.write_json(folder / "review.json", {"flaws": flaws})
