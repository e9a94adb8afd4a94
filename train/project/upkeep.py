"""Delete the audio and the caches that a voice no longer needs. This needs the project's lock."""

import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from runtime.files.leftovers import remove
from train.project.history import forget_samples_of
from train.project.record import Project, Recording, slices_path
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


def erase_recordings(folder: Path, contents: Collection[str]) -> None:
    """Take recordings out of the voice's past too, with the samples that repeat them."""

    def others(listed: tuple[Recording, ...]) -> tuple[Recording, ...]:
        return tuple(each for each in listed if each.content not in contents)

    project = Project.load(folder)
    was_trained_on = others(project.trained_on) != project.trained_on
    for version in load_versions(folder):
        was_trained_on |= others(version.trained_on) != version.trained_on
        recordings, trained_on = others(version.recordings), others(version.trained_on)
        replace(version, recordings=recordings, trained_on=trained_on).save(folder)
        following = version.next_recordings
        if following is not None and all(each.content in following for each in recordings):
            version.delete(folder)  # It has nothing left to bring back.
    forget_samples_of(folder, contents, math.inf if was_trained_on else -1)
    recordings, trained_on = others(project.recordings), others(project.trained_on)
    replace(project, recordings=recordings, trained_on=trained_on).save(folder)
