"""Keep a voice from before each replacement, bring it back, and delete what no version needs.

All of this needs the project's lock.
"""

import functools
import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path

from infer.voice import VOICE, VoiceHeader, card_of, write_with_card
from runtime.files import tensor_file
from runtime.files.storage import (
    DamagedFile,
    Format,
    copy_file,
    remove,
    sha256_of,
    size_of,
    version_of,
)
from train.project import record
from train.project.history import History, forget_samples_of, snapshot_path, snapshot_steps
from train.project.record import Project, ProjectPaths, Recording

VERSION = Format("version", 3, "Choose another version")
TRAINED, RESTORED, CHOSEN = "training", "restoring a version", "choosing a checkpoint"
REMOVED = "removing a recording"
MAX_VERSIONS, MIN_VERSIONS, MAX_VERSION_BYTES = 10, 3, 10**9


@dataclass(frozen=True, kw_only=True)
class Version:
    number: int
    # When it was replaced, by what, and in which run of training. A run keeps only one version.
    time: float
    replaced_by: str
    run: str = ""
    # Whether only the weights were replaced, so that going back leaves the recordings alone.
    weights_only: bool = False
    # These are as in the `Project` and the `History` of that time.
    recordings: tuple[Recording, ...]
    trained_on: tuple[Recording, ...]
    kept_step: int | None
    last_step: int
    # Only a version that is a list of recordings without a voice has the contents of the next list.
    next_recordings: tuple[str, ...] | None = None

    @property
    def has_voice(self) -> bool:
        return self.next_recordings is None

    @property
    def all_recordings(self) -> tuple[Recording, ...]:
        return (*self.recordings, *self.trained_on)

    def voice_path(self, project: Path) -> Path:
        return project / "versions" / f"{self.number}.safetensors"

    def save(self, project: Path) -> None:
        VERSION.write_json(self.voice_path(project).with_suffix(".json"), asdict(self))

    def delete(self, project: Path) -> None:
        for path in (self.voice_path(project).with_suffix(".json"), self.voice_path(project)):
            remove(path)


def load_versions(project: Path) -> list[Version]:
    """Return the versions that can be restored, newest first."""
    found = []
    for path in project.glob("versions/*.json"):
        with suppress(DamagedFile, FileNotFoundError):
            found.append(VERSION.load(Version, path))
    whole = (each for each in found if not each.has_voice or each.voice_path(project).exists())
    return sorted(whole, key=lambda version: -version.number)


def keep_version(
    paths: ProjectPaths,
    replaced_by: str,
    run: str = "",
    recordings: tuple[Recording, ...] = (),
    weights_only: bool = False,
) -> None:
    """Keep the voice as it is now, with `recordings` or else those that it was made from."""
    folder, earlier = paths.project, load_versions(paths.project)
    is_kept = run and earlier and earlier[0].run == run
    if is_kept or not paths.voice.exists() or record.holds_draft(paths):
        return
    project = Project.load(folder)
    version = Version(
        number=_next_number(folder),
        time=time.time(),
        replaced_by=replaced_by,
        run=run,
        weights_only=weights_only,
        recordings=recordings or project.trained_on,
        trained_on=project.trained_on,
        kept_step=History.load_or_new(folder).kept_step,
        last_step=record.last_step(folder),
    )
    copy_file(paths.voice, version.voice_path(folder))
    version.save(folder)


def keep_recordings(
    folder: Path, replaced_by: str, recordings: tuple[Recording, ...], new: Iterable[Recording]
) -> None:
    """Keep only a list of recordings, before the list `new` takes its place."""
    Version(
        number=_next_number(folder),
        time=time.time(),
        replaced_by=replaced_by,
        recordings=recordings,
        trained_on=(),
        kept_step=None,
        last_step=record.last_step(folder),
        next_recordings=tuple(each.content for each in new),
    ).save(folder)


def _next_number(folder: Path) -> int:
    # Damaged versions count too, so that their voices are not overwritten.
    numbers = (path.stem for path in folder.glob("versions/*"))
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=0)


def is_same_voice(paths: ProjectPaths, other: Path) -> bool:
    return paths.voice.exists() and identity_of(paths.voice) == identity_of(other)


def identity_of(voice: Path) -> object:
    """Return what two voice files share if their weights and indexes are the same."""
    with suppress(DamagedFile, OSError):
        return _identity(voice, version_of(voice))
    return voice


@functools.lru_cache(maxsize=256)
def _identity(voice: Path, version: tuple[int, ...]) -> object:
    return tensor_file.stated_checksum(voice, VOICE) or sha256_of(voice)


def differs(paths: ProjectPaths, version: Version) -> bool:
    """Tell whether restoring that version would change the voice or its recordings."""
    listed = Project.load(paths.project).recordings
    if not version.has_voice:
        return contents_of(_listed_again(version, listed)) != contents_of(listed)
    if identity_of(version.voice_path(paths.project)) != identity_of(paths.voice):
        return True
    return not version.weights_only and contents_of(version.recordings) != contents_of(listed)


def restore_version(paths: ProjectPaths, version: Version) -> None:
    folder, project = paths.project, Project.load(paths.project)
    if not version.has_voice:
        return _restore_recordings(folder, version, project)
    VoiceHeader.read(version.voice_path(folder))  # Refuses a damaged one.
    weights_only = version.weights_only and contents_of(version.trained_on) == contents_of(
        project.trained_on
    )
    restored = project if weights_only else _with_recordings_of(version, project, paths)
    if not paths.voice.exists() and contents_of(project.recordings) - contents_of(
        restored.recordings
    ):
        keep_recordings(folder, RESTORED, project.recordings, restored.recordings)
    keep_version(paths, RESTORED, "", () if weights_only else project.recordings, weights_only)
    _put_back(version.voice_path(folder), paths.voice)
    restored.save(folder)
    indexed = replace(restored, recordings=restored.trained_on).examples_paths(folder)
    _note_choice(folder, version.kept_step, record.recordings_id(indexed.values()))
    version.delete(folder)


def _restore_recordings(folder: Path, version: Version, project: Project) -> None:
    recordings = _as_held(_listed_again(version, project.recordings), folder)
    keep_recordings(folder, RESTORED, project.recordings, recordings)
    replace(project, recordings=recordings).save(folder)
    version.delete(folder)


def _listed_again(version: Version, now: Iterable[Recording]) -> tuple[Recording, ...]:
    """Return a version's list of recordings, with those that were added since."""
    known = {*(version.next_recordings or ()), *contents_of(version.recordings)}
    return (*version.recordings, *(each for each in now if each.content not in known))


def set_recordings(folder: Path, recordings: Iterable[Recording], keeps_list: bool) -> None:
    """List those of the held recordings. Whatever that leaves out stays held, to be put back."""
    project, new = Project.load(folder), _as_held(recordings, folder)
    past = (each for version in load_versions(folder) for each in version.all_recordings)
    if keeps_list or contents_of(project.recordings) - contents_of(
        (*new, *past, *project.trained_on)
    ):
        keep_recordings(folder, REMOVED, project.recordings, new)
    replace(project, recordings=new).save(folder)


def _as_held(listed: Iterable[Recording], folder: Path) -> tuple[Recording, ...]:
    """Of a recording that has been cleaned in another way since, only the newer slices are kept."""
    held = held_recordings(folder)
    return tuple(replace(held[each.content], name=each.name, source=each.source) for each in listed)


def _with_recordings_of(version: Version, project: Project, paths: ProjectPaths) -> Project:
    recordings = _as_held(version.recordings, paths.project)
    trained_on = _as_held(version.trained_on, paths.project)
    # What the user has added since is no part of the change, unless the list was all that changed.
    if not is_same_voice(paths, version.voice_path(paths.project)):
        known = contents_of((*project.trained_on, *recordings))
        recordings += tuple(each for each in project.recordings if each.content not in known)
    return replace(project, recordings=recordings, trained_on=trained_on)


def contents_of(recordings: Iterable[Recording]) -> set[str]:
    return {each.content for each in recordings}


def restore_step(paths: ProjectPaths, step: int) -> None:
    history, spec = History.load_or_new(paths.project), Project.load(paths.project).spec
    indexed = history.indexed
    if (run := history.run_of(step)) and spec:
        indexed = record.recordings_id(Path(spec.examples_name(each)) for each in run.recordings)
    _restore_weights(paths, snapshot_path(paths.project, step), step, indexed)


def restore_weights_of(paths: ProjectPaths, version: Version) -> None:
    """Bring back a version's voice, and leave the list of recordings alone."""
    folder, project = paths.project, Project.load(paths.project)
    trained_on = _as_held(version.trained_on, folder)
    indexed = record.recordings_id(
        replace(project, recordings=trained_on).examples_paths(folder).values()
    )
    _restore_weights(paths, version.voice_path(folder), version.kept_step, indexed)
    replace(project, trained_on=trained_on).save(folder)


def _restore_weights(paths: ProjectPaths, voice: Path, step: int | None, indexed: str) -> None:
    VoiceHeader.read(voice)
    tensor_file.read(voice, VOICE)  # Refuses a damaged one.
    if identity_of(voice) != identity_of(paths.voice):
        keep_version(paths, CHOSEN, weights_only=True)
        _put_back(voice, paths.voice)
        _note_choice(paths.project, step, indexed)


def _put_back(earlier: Path, voice: Path) -> None:
    """The author and the terms are the user's own words, so they stay as they are now."""
    own, now = card_of(earlier), card_of(voice)
    card = replace(own, author=now.author, terms=now.terms)
    if card == own or not voice.exists():
        return copy_file(earlier, voice)
    write_with_card(earlier, card, voice)


def held_recordings(folder: Path, without: Version | None = None) -> dict[str, Recording]:
    """Return each recording that the voice or a version needs, by content, as last cleaned."""
    project = Project.load(folder)
    versions = (version for version in load_versions(folder)[::-1] if version != without)
    past = (each for version in versions for each in version.all_recordings)
    return {each.content: each for each in (*past, *project.trained_on, *project.recordings)}


def prune_versions(folder: Path) -> None:
    """Delete the oldest versions, but none that holds what nothing newer can stand in for."""
    # Trying one checkpoint after another must not push out the voice's real past.
    for version, older in pairwise(load_versions(folder)[MIN_VERSIONS:]):
        if version.weights_only and older.weights_only:
            version.delete(folder)
    versions, size = [each for each in load_versions(folder) if each.has_voice], 0
    for index, version in enumerate(versions):
        size += size_of(version.voice_path(folder))
        if index < MIN_VERSIONS or (index < MAX_VERSIONS and size <= MAX_VERSION_BYTES):
            continue
        own = contents_of(version.trained_on)
        newer = contents_of(each for other in versions[:index] for each in other.trained_on)
        if own and own.isdisjoint(newer):  # It may well be another person.
            continue
        held = held_recordings(folder, without=version)
        going = {each.content: each for each in version.all_recordings if each.content not in held}
        if not any(each.is_only_copy for each in going.values()):
            version.delete(folder)
            forget_samples_of(folder, going, version.last_step if own & going.keys() else -1)


def _note_choice(folder: Path, kept_step: int | None, indexed: str) -> None:
    """Make the chosen weights the ones that training goes on from, and has to beat."""
    step = record.last_step(folder)
    history = replace(History.load_or_new(folder), chosen_at=step, restored_at=step)
    replace(history, kept_step=kept_step, indexed=indexed).save(folder)


def unneeded_files(folder: Path) -> list[Path]:
    project, held = Project.load(folder), held_recordings(folder).values()
    needed = {*project.examples_paths(folder).values()}
    needed |= {record.slices_path(folder, each.digest) for each in held}
    # Features can be made again from slices, so versions keep them only where those are missing.
    unsliced = tuple(each for each in held if not record.slices_path(folder, each.digest).exists())
    needed |= {*replace(project, recordings=unsliced).examples_paths(folder).values()}
    found = [*folder.glob("slices/[!.]*.*"), *folder.glob("examples/*.safetensors")]
    return [path for path in found if path.with_suffix(".safetensors") not in needed]


def tidy_project(folder: Path) -> None:
    prune_versions(folder)
    for path in unneeded_files(folder):
        remove(path)


def erase_recordings(paths: ProjectPaths, contents: Collection[str]) -> None:
    """Take recordings out of the voice's past too, with the samples that repeat them."""

    def others(listed: tuple[Recording, ...]) -> tuple[Recording, ...]:
        return tuple(each for each in listed if each.content not in contents)

    project = Project.load(folder := paths.project)
    was_trained_on = others(project.trained_on) != project.trained_on
    for version in load_versions(folder):
        was_trained_on |= others(version.trained_on) != version.trained_on
        recordings, trained_on = others(version.recordings), others(version.trained_on)
        replace(version, recordings=recordings, trained_on=trained_on).save(folder)
        following = version.next_recordings
        if following is not None and all(each.content in following for each in recordings):
            version.delete(folder)  # It has nothing left to bring back.
    remove(record.people_folder(folder))
    forget_samples_of(folder, contents, math.inf if was_trained_on else -1)
    if was_trained_on:
        _pool_frames(paths)
    recordings, trained_on = others(project.recordings), others(project.trained_on)
    replace(project, recordings=recordings, trained_on=trained_on).save(folder)


def _pool_frames(paths: ProjectPaths) -> None:
    """Pool the vectors of voices that earlier releases wrote, which can repeat the recordings."""
    from infer.engines.pooling import pooled  # Late: it needs torch.

    folder = paths.project
    past = [each.voice_path(folder) for each in load_versions(folder)]
    for path in (paths.voice, *past, *(snapshot_path(folder, n) for n in snapshot_steps(folder))):
        with suppress(DamagedFile):
            if not (header := VoiceHeader.read(path)).pooled:
                header, tensors = pooled(header, tensor_file.read(path, VOICE)[1])
                tensor_file.write(path, VOICE, asdict(header), tensors)
