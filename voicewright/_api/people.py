"""Find the people in recordings, and choose whom a voice is of."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from infer.audio.sources import find_sources
from infer.options import ConvertOptions
from infer.speakers.report import FINDING_PEOPLE, Person, sample_path
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import scratch_folder
from runtime.files.user_files import with_number, write_beside
from runtime.messages import Monitor, Notify, VoicewrightError
from train.options import TrainOptions
from train.project import record, versions
from train.project.record import Project
from voicewright._api.jobs import changing
from voicewright._api.workspace import Callbacks, PathLike, Paths, Workspace, as_paths, monitor_of


def find_people(
    workspace: Workspace,
    recordings: Paths,
    *,
    out: PathLike | None = None,
    track: int | None = None,
    **callbacks: Unpack[Callbacks],
) -> list[Person]:
    """Find who is heard when, in all the recordings together. Any music comes last in the list.

    With `out`, a sample of each is written into that folder, where no other file is replaced.
    """
    monitor, track = monitor_of(**callbacks), ConvertOptions(track=track).track
    folder = None if out is None else Path(out).expanduser()
    files = find_sources(as_paths(recordings), monitor.notify)
    # Late: torch takes seconds to import.
    from infer.speakers.survey import Survey, each_decoded

    with scratch_folder(workspace.root) as scratch, spooling_in(scratch):
        survey, reporter = Survey(), monitor.reporter(FINDING_PEOPLE)
        for found in each_decoded(files, scratch, reporter, track, monitor.notify):
            survey.add(*found)
        if not survey.timelines:
            raise VoicewrightError("There is no audio to listen to. Give a recording.")
        if folder is None or not survey.people:
            return survey.people
        samples = survey.write_samples(files, track, scratch)
        return with_samples(survey.people, samples, folder, monitor.notify)


def with_samples(
    people: Sequence[Person], samples: Sequence[Path], folder: Path, notify: Notify
) -> list[Person]:
    """Give each their sample, as a copy in that folder."""
    paths = write_beside(
        lambda n: {with_number(folder / each.name, n): each.read_bytes() for each in samples},
        notify,
    )
    return [replace(each, sample=path) for each, path in zip(people, paths, strict=True)]


def choose_person(
    workspace: Workspace, name: str, person: int | str | None = None, **callbacks: Unpack[Callbacks]
) -> list[Person]:
    """Say whose voice it is, and return the people in its recordings. One alone is not listed.

    `person` is as in `TrainOptions`. Without it, the choice stays as it is.
    """
    asked = TrainOptions(person=person).chosen_people
    workspace.existing_project(name)
    with changing(workspace, name):
        return people_of(
            settle(workspace, name, monitor_of(**callbacks), asked), workspace.project_folder(name)
        )


def settle(
    workspace: Workspace, name: str, monitor: Monitor, asked: tuple[int, ...] | str = ()
) -> Project:
    """Bring the people of a locked project up to date with its recordings."""
    from train.dataset.people import settle_people  # Late: slow to import.

    earlier = Project.load(folder := workspace.project_folder(name))
    with spooling_in(folder):
        project = settle_people(earlier, folder, monitor, asked)
    if project != earlier:
        project.save(folder)
        record.drop_stale_draft(workspace.project_paths(name))
        versions.tidy_project(folder)
    return project


def people_of(project: Project, folder: Path) -> list[Person]:
    samples = record.people_folder(folder)
    return [replace(each, sample=sample_path(samples, each.number)) for each in project.people]
