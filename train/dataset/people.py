"""Find the people in a voice's recordings, and select the parts in which the right one is alone."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from infer.audio.grid import Samples
from infer.audio.loudness import FLOOR_DB
from infer.speakers.diarisation import (
    MUSIC,
    NOBODY,
    Timeline,
    diarise,
    sample_of,
    seconds_of,
    voiceprints,
)
from infer.speakers.frames import KINDS, WIDTH, Mask, runs_of
from infer.speakers.report import FINDING_PEOPLE, Person, listed_people, no_such_person, sample_path
from runtime.files import tensor_file
from runtime.files.lazy_array import LazyArray
from runtime.files.storage import DamagedFile, Format, remove
from runtime.messages import Message, Monitor, Reporter, VoicewrightError, sentences
from train.dataset.slices import read_joined, read_slices, selected
from train.dataset.speakers import by_speaker
from train.options import EVERYONE
from train.project.record import Project, Recording, Selection, people_folder, slices_path

HEARD = Format("heard", 1, "Delete it, and it is made again")
# With this share of the speech, a person is clearly the one who is meant.
_CLEAR_SHARE = 0.9
_SAME_VOICEPRINT = 0.7
# So many frames are dropped on each side of another person, an overlap or music.
_GUARD_FRAMES = 2
# An earlier selection stays if it differs by less, so that its features need not be made again.
_CHANGED_SHARE = 0.02

Choice = Collection[int] | str


@dataclass(frozen=True)
class _Group:
    """These recordings should all be of one person."""

    recordings: Sequence[Recording]
    timelines: list[Timeline]
    seconds: dict[int, float]
    voiceprints: dict[int, Samples]

    @property
    def people(self) -> set[int]:
        return self.seconds.keys() - {MUSIC}


def settle_people(
    project: Project, folder: Path, monitor: Monitor, asked: Choice = (), for_good: bool = False
) -> Project:
    """Return the project with a selection for each recording that needs one.

    The choice is remembered if it was `asked` for, or if it is `for_good`, as before training.
    """
    if project.speakers and asked not in ((), EVERYONE):
        raise VoicewrightError(
            "A person cannot be chosen in a voice of several speakers. Leave that setting out."
        )
    settled, prints, people = dict[str, Recording](), list[Samples](), list[Person]()
    for speaker, recordings in by_speaker(project).items():
        group = _listen(recordings, folder, monitor.reporter(FINDING_PEOPLE))
        chosen = _choose(group, asked, project.voiceprints)
        remove(people_folder(folder))
        prints += [group.voiceprints[n] for n in chosen if n in group.voiceprints]
        pairs = zip(recordings, group.timelines, strict=True)
        own = [_select(*pair, chosen, group.people, folder) for pair in pairs]
        settled |= {each.content: each for each in own}
        found = _report(group, chosen)
        if speaker and group.people and not chosen:
            raise VoicewrightError(
                f"Several people speak in the folder “{speaker}”: {listed_people(found)}. Keep one "
                f"person in each folder. If they are the same person, add --person {EVERYONE}."
            )
        if not speaker and (found[1:] or MUSIC in group.seconds):
            people = found
            _write_samples(group, folder)
        if chosen and own != list(recordings) and (others := [p for p in found if not p.chosen]):
            monitor.notify(_leaving_out(found, others))
    stored = tuple(tuple(round(value, 4) for value in each.tolist()) for each in prints)
    return replace(
        project,
        recordings=tuple(settled[each.content] for each in project.recordings),
        people=tuple(people),
        voiceprints=stored if asked or (for_good and stored) else project.voiceprints,
    )


def _listen(recordings: Sequence[Recording], folder: Path, reporter: Reporter) -> _Group:
    shares = reporter.split([each.whole.seconds for each in recordings])
    heard = [_heard(each.whole, folder, own) for each, own in zip(recordings, shares, strict=True)]
    timelines = diarise(heard)
    return _Group(recordings, timelines, seconds_of(timelines), voiceprints(heard, timelines))


def _heard(recording: Recording, folder: Path, reporter: Reporter) -> LazyArray:
    path = slices_path(folder, recording.digest).with_suffix(".heard")
    with suppress(DamagedFile, FileNotFoundError):
        return tensor_file.open_arrays(path, HEARD)[1]["rows"]
    from infer.speakers.network import listen  # Late: what has been heard before needs no torch.

    try:
        rows = listen(read_joined(folder, recording), reporter)
    except DamagedFile:  # Its features may still be there to train on.
        return np.full((1, WIDTH + len(KINDS) + 1), FLOOR_DB, np.float16)
    tensor_file.write_arrays(path, HEARD, {}, {"rows": rows})
    return tensor_file.open_arrays(path, HEARD)[1]["rows"]


def _choose(group: _Group, asked: Choice, known: Sequence[Sequence[float]]) -> set[int]:
    """Return whom to train on, or nobody if that is not clear."""
    if asked == EVERYONE:
        return group.people
    if not isinstance(asked, str) and asked:
        if unknown := set(asked) - group.people:
            raise no_such_person(min(unknown), _report(group, set()))
        return set(asked)
    recognised = set()
    for voiceprint in known if group.voiceprints else ():
        cosine, number = max((own @ voiceprint, n) for n, own in group.voiceprints.items())
        recognised |= {number} if cosine >= _SAME_VOICEPRINT else set()
    least = _CLEAR_SHARE * sum(group.seconds[number] for number in group.people)
    return recognised or {number for number in group.people if group.seconds[number] >= least}


def _select(
    recording: Recording, timeline: Timeline, chosen: set[int], people: set[int], folder: Path
) -> Recording:
    others, sounds = list(people - chosen), timeline.sounds
    unwanted = sounds.music | (np.isin(timeline.labels, others) | sounds.overlap) & bool(others)
    if not chosen or not unwanted.any():
        return recording.whole
    kept = np.isin(timeline.owners(), [*chosen, NOBODY])
    kept &= ~ndimage.maximum_filter1d(unwanted, 2 * _GUARD_FRAMES + 1)
    if recording.selection and _differs(recording.selection, kept) < _CHANGED_SHARE:
        return recording
    gain_db = 0.0
    if (kept & sounds.voice).any():
        usual_db, own_db = (np.percentile(sounds.loudness_db[m], 95) for m in (slice(None), kept))
        gain_db = round(float(usual_db - own_db))
    whole = recording.whole
    selection = Selection(spans=tuple(runs_of(kept)), gain_db=gain_db, whole_seconds=whole.seconds)
    parts = selected(read_slices(folder, whole), selection)
    return whole.with_selection(selection, sum(each.seconds for each in parts))


def _differs(selection: Selection, kept: Mask) -> float:
    differing = kept.copy()
    for start, stop in selection.spans:
        differing[start:stop] ^= True
    return float(differing.sum() / max(1, kept.sum()))


def _report(group: _Group, chosen: set[int]) -> list[Person]:
    return [
        Person(number=number, seconds=round(seconds, 2), chosen=number in chosen)
        for number, seconds in group.seconds.items()
    ]


def _write_samples(group: _Group, folder: Path) -> None:
    from infer.audio.write import write_sample  # Late: slow to import.

    for number in group.seconds:
        index, start, end = sample_of(number, group.timelines)
        sound = read_joined(folder, group.recordings[index].whole).excerpt(start, end - start)
        write_sample(sample_path(people_folder(folder), number), sound)


def _leaving_out(people: Sequence[Person], others: Sequence[Person]) -> Message:
    left_out = Message("Left out: {people}.", people=listed_people(others))
    if all(each.is_music for each in others):
        return left_out
    own = listed_people([each for each in people if each.chosen])
    hint = Message("If that is wrong, choose another person, or all.")
    return sentences(Message("The voice learns from {people}.", people=own), left_out, hint)
