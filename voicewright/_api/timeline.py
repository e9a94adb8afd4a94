"""Merge a voice's checkpoints, versions and lists of recordings into one history to go back in.

Weights and recordings are separate entries, so going back to one never changes the other.
"""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from runtime.messages import Message, VoicewrightError
from train.project import versions
from train.project.history import History, snapshot_files
from train.project.record import CONTENT_DIGITS, Project, ProjectPaths, Recording, last_step
from train.project.versions import Version, contents_of, identity_of, load_versions
from voicewright._api.history import training_history
from voicewright._api.jobs import changing
from voicewright._api.workspace import Workspace

GONE = Message("That entry has made room for newer ones. Choose another.")


@dataclass(frozen=True, kw_only=True)
class WeightsEntry:
    """This is one voice file: a checkpoint, an earlier version, or the voice itself."""

    id: str
    step: int
    path: Path
    in_use: bool
    error: float | None = None
    # A stored sample of the audio that is held out now, and one of the user's own clip.
    sample: Path | None = None
    own_sample: Path | None = None
    version: Version | None = None
    # Whether it is a checkpoint of a run that did not improve the voice.
    is_spare: bool = False


@dataclass(frozen=True, kw_only=True)
class RecordingsEntry:
    """This list of recordings began after `step`. It says how it differs from the one before."""

    id: str
    step: int
    recordings: tuple[Recording, ...]
    in_use: bool
    added: tuple[Recording, ...] = ()
    removed: tuple[Recording, ...] = ()


Entry = WeightsEntry | RecordingsEntry


def timeline(workspace: Workspace, name: str) -> list[Entry]:
    """Return the entries, newest first."""
    paths = workspace.project_paths(name)
    history, past = History.load(paths.project), load_versions(paths.project)[::-1]
    entries: list[Entry] = [
        *_weights(workspace, name, history, past),
        *_lists(paths, history, past),
    ]
    return sorted(entries, key=lambda each: each.step)[::-1]


def find_entry(workspace: Workspace, name: str, entry_id: str) -> Entry:
    for entry in timeline(workspace, name):
        if entry.id == entry_id:
            return entry
    raise VoicewrightError(GONE)


def go_back(workspace: Workspace, name: str, entry_id: str) -> Entry:
    """Put that entry in use, and return it. The one that was in use stays in the history."""
    paths = workspace.project_paths(name)
    with changing(workspace, name) as folder:
        if (entry := find_entry(workspace, name, entry_id)).in_use:
            return entry
        if isinstance(entry, RecordingsEntry):
            project = Project.load(folder)
            stored = (project.trained_on, *(each.recordings for each in load_versions(folder)))
            is_stored = contents_of(project.recordings) in map(contents_of, stored)
            versions.set_recordings(folder, entry.recordings, keeps_list=not is_stored)
        elif entry.version:
            versions.restore_weights_of(paths, entry.version)
        else:
            versions.restore_step(paths, entry.step)
        versions.tidy_project(folder)
    return entry


def _weights(
    workspace: Workspace, name: str, history: History, past: list[Version]
) -> list[WeightsEntry]:
    paths = workspace.project_paths(name)
    folder, scores = paths.project, history.scores
    checkpoints = {each.step: each for each in training_history(workspace, name)}
    current = identity_of(paths.voice)
    were_used = {identity_of(v.voice_path(folder)): v for v in past if v.has_voice}
    found: dict[object, WeightsEntry] = {}
    for step, path in sorted(snapshot_files(folder).items()):
        identity, run, stored = identity_of(path), history.run_of(step), checkpoints.get(step)
        found[identity] = WeightsEntry(
            id=f"step-{step}",
            step=step,
            path=path,
            in_use=identity == current,
            error=scores.get(step),
            sample=stored.sample if stored and step > history.since_step else None,
            own_sample=stored.own_sample if stored else None,
            is_spare=bool(run and not run.has_gained) and identity not in (current, *were_used),
        )
    others = [
        (v.voice_path(folder), v.kept_step or v.last_step, f"version-{v.number}", v)
        for v in were_used.values()
    ]
    own = [(paths.voice, history.kept_step or last_step(folder), "voice", None)]
    for path, step, entry_id, version in [*(own if paths.voice.exists() else []), *others]:
        entry = WeightsEntry(
            id=entry_id,
            step=step,
            path=path,
            in_use=path == paths.voice,
            error=scores.get(step),
            version=version,
        )
        found.setdefault(identity_of(path), entry)
    return list(found.values()) if last_step(folder) else []


def _lists(paths: ProjectPaths, history: History, past: list[Version]) -> list[RecordingsEntry]:
    project, now = Project.load(paths.project), last_step(paths.project)
    began = {
        frozenset(digest[:CONTENT_DIGITS] for digest in run.recordings): run.after_step
        for run in reversed(history.runs)
    }
    # A list that no known run was trained on is placed where the list before it ended.
    ends = [*((v.recordings, v.last_step) for v in past), (project.trained_on, now)]
    found, step = dict[frozenset[str], RecordingsEntry](), 0
    for recordings, end in [*(each for each in ends if each[0]), (project.recordings, now)]:
        contents = frozenset(contents_of(recordings))
        entry = RecordingsEntry(
            id=f"recordings-{zlib.crc32(ascii(sorted(contents)).encode()):08x}",
            step=began.get(contents, step),
            recordings=recordings,
            in_use=contents == contents_of(project.recordings),
        )
        found.setdefault(contents, entry)
        step = end
    listed = sorted(found.values(), key=lambda each: each.step)
    changes = map(_compared, listed, [(), *(each.recordings for each in listed)])
    return list(changes) if listed[1:] else []


def _compared(entry: RecordingsEntry, before: tuple[Recording, ...]) -> RecordingsEntry:
    old, new = contents_of(before), contents_of(entry.recordings)
    added = tuple(each for each in entry.recordings if each.content not in old)
    return replace(entry, added=added, removed=tuple(r for r in before if r.content not in new))
