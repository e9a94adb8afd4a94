"""Delete the audio and the caches that a voice no longer needs. This needs the project's lock."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from infer.voice import VOICE, VoiceHeader
from runtime.files import tensor_file
from runtime.files.leftovers import remove
from runtime.files.storage import DamagedFile
from train.project.history import forget_samples_of, snapshot_path, snapshot_steps
from train.project.record import Project, ProjectPaths, Recording, slices_path
from train.project.versions import held_recordings, load_versions, prune_versions


def unneeded_files(folder: Path) -> list[Path]:
    project, held = Project.load(folder), held_recordings(folder).values()
    needed = {*project.examples_paths(folder).values()}
    needed |= {slices_path(folder, each.digest) for each in held}
    # Features can be made again from slices, so versions keep them only where those are missing.
    unsliced = tuple(each for each in held if not slices_path(folder, each.digest).exists())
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
