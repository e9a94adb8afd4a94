"""Tell who speaks when, within and across recordings, from the diarisation network's rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from infer.audio.grid import Samples
from infer.speakers.clustering import Stretches, centres_of, first_groups, merged, unit
from infer.speakers.frames import FRAME_SECONDS, SINGING, WHISPER, WIDTH, Mask, Sounds, runs_of
from runtime.files.lazy_array import LazyArray, blocks, take

# People are numbered from 1, in the order in which they are first heard.
NOBODY, MUSIC = -1, 0

# All these count frames. Only so many stretches are compared, so that the time stays linear.
_STRETCH, _SHORTEST_STRETCH, _MOST_STRETCHES = 20, 5, 1200
# With less, a group is a laugh or a cough of somebody else in its recording, or a singer's
# highest notes. Each is a count and a share of the recording.
_LEAST_PERSON, _LEAST_SINGER = (40, 0.01), (25, 0.12)
_SAMPLE, _SAMPLE_PAUSE = 75, 8
# A change of speaker must gain so much cosine, summed over frames, at this loudness in dB.
# A singer's voice changes more from note to note.
_CHANGE_COSTS, _WHEN_SUNG = ((-35.0, -15.0), (0.8, 3.0)), 1.5
_UNCLEAR_WEIGHT, _ROUNDS = 0.3, 2

Labels = NDArray[np.int16]


@dataclass(frozen=True)
class Timeline:
    """This gives each frame of one recording a person's number, `MUSIC` or `NOBODY`."""

    labels: Labels
    sounds: Sounds

    def owners(self, reach_seconds: float = math.inf) -> Labels:
        """Return the labels, with each pause that is within reach given to the nearest sound."""
        if (self.labels == NOBODY).all():
            return self.labels
        distances, [nearest] = ndimage.distance_transform_edt(
            self.labels == NOBODY, FRAME_SECONDS, return_indices=True
        )
        return np.where(distances <= reach_seconds, self.labels[nearest], NOBODY).astype(np.int16)


def diarise(recordings: Sequence[LazyArray], sing: bool = False) -> list[Timeline]:
    """With `sing`, the people are the lead singers of a song."""
    sounds = [Sounds.of(rows) for rows in recordings]
    # At first, all speech is of one person.
    timelines = [
        Timeline(np.select([each.voice, each.music], [1, MUSIC], NOBODY).astype(np.int16), each)
        for each in sounds
    ]
    for attempt in range(_ROUNDS):
        if not (found := _stretches(recordings, timelines)):
            break
        stretches, people = found
        groups = merged(stretches, people if attempt else first_groups(stretches), sing)
        centres = centres_of(stretches, groups)[_are_people(stretches, groups, sing)]
        pairs = zip(recordings, timelines, strict=True)
        timelines = [_labelled(rows, timeline, centres, sing) for rows, timeline in pairs]
        if len(centres) == 1:
            break
    return _numbered(timelines)


def seconds_of(timelines: Sequence[Timeline]) -> dict[int, float]:
    """Return each person's time, short pauses included, and then that of any music."""
    owners = np.concatenate([each.owners(_SAMPLE_PAUSE * FRAME_SECONDS / 2) for each in timelines])
    counts = np.bincount(owners[owners != NOBODY]).tolist()
    music_last = [*enumerate(counts)][1:] + [*enumerate(counts)][:1]
    return {number: count * FRAME_SECONDS for number, count in music_last if count}


def voiceprints(
    recordings: Sequence[LazyArray], timelines: Sequence[Timeline]
) -> dict[int, Samples]:
    """Return each person's embedding, by which to know them in other recordings."""
    if not (found := _stretches(recordings, timelines)):
        return {}
    stretches, people = found
    centres = centres_of(stretches, people)
    return {number: centres[number] for number in np.unique(people).tolist()}


def sample_of(number: int, timelines: Sequence[Timeline]) -> tuple[int, float, float]:
    """Return a recording's index, and the seconds between which that person is heard alone."""
    choices = (
        (stop - start, -index, start)
        for index, each in enumerate(timelines)
        for alone in [each.owners(_SAMPLE_PAUSE * FRAME_SECONDS / 2) == number]
        for start, stop in runs_of(alone & ~each.sounds.overlap) or runs_of(alone)
    )
    length, index, start = max(choices)
    return -index, start * FRAME_SECONDS, (start + min(length, _SAMPLE)) * FRAME_SECONDS


def _stretches(
    recordings: Sequence[LazyArray], timelines: Sequence[Timeline]
) -> tuple[Stretches, NDArray[np.intp]] | None:
    """Return stretches from all over the recordings, and the label that each has so far."""
    found = [(index, own) for index, each in enumerate(timelines) for own in _cut_up(each)]
    if not found:
        return None
    chosen = [
        found[n] for n in np.unique(np.linspace(0, len(found) - 1, _MOST_STRETCHES, dtype=int))
    ]
    sums, manners = [], []
    for index, frames in chosen:
        rows = take(recordings[index], frames).astype(np.float32)
        sums.append(rows[:, :WIDTH].sum(axis=0))
        manners.append((rows[:, [WIDTH + WHISPER, WIDTH + SINGING]] > 0).mean(axis=0))
    stretches = Stretches(
        embeddings=np.array(sums),
        frames=np.array([len(frames) for _, frames in chosen]),
        recordings=np.array([index for index, _ in chosen]),
        manners=np.array(manners, np.float32),
    )
    return stretches, np.array([timelines[index].labels[frames[0]] for index, frames in chosen])


def _cut_up(timeline: Timeline) -> Iterator[NDArray[np.intp]]:
    frames = np.flatnonzero(timeline.sounds.clear)
    for turn in np.split(frames, np.flatnonzero(np.diff(timeline.labels[frames])) + 1):
        if len(turn) >= _SHORTEST_STRETCH:
            yield from np.array_split(turn, max(1, round(len(turn) / _STRETCH)))


def _are_people(stretches: Stretches, groups: NDArray[np.intp], sing: bool) -> Mask:
    """Tell which groups are large enough, or else make up most of a recording."""
    frames = np.zeros((stretches.recordings.max() + 1, groups.max() + 1))
    np.add.at(frames, (stretches.recordings, groups), stretches.frames)
    is_main = (frames == frames.max(axis=1, keepdims=True)) & (frames > 0)
    fewest, share = _LEAST_SINGER if sing else _LEAST_PERSON
    least = max(fewest, share * frames.sum(axis=1).max())
    return np.asarray((frames.sum(axis=0) >= least) | is_main.any(axis=0))


def _labelled(rows: LazyArray, timeline: Timeline, centres: Samples, sing: bool) -> Timeline:
    labels, frames = timeline.labels.copy(), np.flatnonzero(timeline.sounds.voice)
    labels[frames] = 1
    if len(centres) > 1 and len(frames):
        embeddings = (unit(each[:, :WIDTH].astype(np.float32)) for each in blocks(rows))
        scores = np.concatenate([each @ centres.T for each in embeddings])[frames]
        scores[~timeline.sounds.clear[frames]] *= _UNCLEAR_WEIGHT
        own_db = timeline.sounds.loudness_db
        costs = np.interp(np.minimum(own_db[frames], own_db[frames - 1]), *_CHANGE_COSTS)
        labels[frames] = 1 + best_path(scores, costs * (_WHEN_SUNG if sing else 1))
    return replace(timeline, labels=labels)


def best_path(scores: Samples, costs: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return the column for each row that has the highest total, less the cost of each change."""
    totals, leaders = np.zeros(scores.shape[1]), np.empty(len(scores), np.intp)
    changes = np.empty(scores.shape, bool)
    for index, (row, cost) in enumerate(zip(scores, costs, strict=True)):
        leaders[index] = totals.argmax()
        changed = totals[leaders[index]] - cost
        changes[index] = totals < changed
        totals = np.maximum(totals, changed) + row
    path, column = np.empty(len(scores), np.intp), totals.argmax()
    for index in reversed(range(len(scores))):
        path[index] = column
        column = leaders[index] if changes[index, column] else column
    return path


def _numbered(timelines: list[Timeline]) -> list[Timeline]:
    heard = (each.labels[each.labels > MUSIC] for each in timelines)
    labels, firsts = np.unique(np.concatenate([np.array([MUSIC]), *heard]), return_index=True)
    # The last entry is for `NOBODY`.
    numbers = np.full(labels.max() + 2, NOBODY, np.int16)
    numbers[labels[firsts.argsort()]] = range(len(labels))
    return [replace(each, labels=numbers[each.labels]) for each in timelines]
