"""Listen to the files of a run one after another, and then tell who is heard in each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from infer.audio.channels import own_channels
from infer.audio.read import Decoded, read_recording
from infer.audio.sources import each_recording
from infer.audio.waveform import Audio
from infer.audio.write import write_sample
from infer.speakers.diarisation import (
    MUSIC,
    NOBODY,
    Labels,
    Timeline,
    diarise,
    sample_of,
    seconds_of,
)
from infer.speakers.frames import FRAME_SECONDS, runs_of
from infer.speakers.network import listen
from infer.speakers.report import Person, Turn, sample_path
from runtime.files.lazy_array import Spool, blocks, part_of
from runtime.messages import UNREPORTED, Notify, Reporter, UnusableAudio, skipped

# A turn reaches so far into the pauses around it, for the breath and the room's echo.
_TURN_REACH_SECONDS = 0.5


class Survey:
    """All files are added before anything is asked. A channel of None is the whole file."""

    def __init__(self) -> None:
        self._rows, self._edges = Spool(), [0]
        self._sides: list[tuple[Path, int | None]] = []
        self._seconds: dict[Path, float] = {}

    def add(self, path: Path, decoded: Decoded, reporter: Reporter = UNREPORTED) -> None:
        if path in self._seconds:
            return
        sides = sides_of(decoded)
        heard = [
            listen(*each)
            for each in zip(sides.values(), reporter.split([1] * len(sides)), strict=True)
        ]
        for channel, rows in zip(sides, heard, strict=True):
            for block in blocks(rows):
                self._rows.append(block)
            self._edges.append(self._edges[-1] + len(rows))
            self._sides.append((path, channel))
        self._seconds[path] = decoded.audio.seconds

    @cached_property
    def timelines(self) -> dict[Path, dict[int | None, Timeline]]:
        rows = self._rows.array() if self._sides else np.zeros(0)
        found: dict[Path, dict[int | None, Timeline]] = defaultdict(dict)
        heard = [part_of(rows, start, stop) for start, stop in pairwise(self._edges)]
        for (path, channel), timeline in zip(self._sides, diarise(heard), strict=True):
            found[path][channel] = timeline
        return dict(found)

    @cached_property
    def people(self) -> list[Person]:
        """Return the people, and after them any music."""
        turns = defaultdict(list)
        for path in self.timelines:
            for number, turn in self.turns_in(path):
                turns[number].append(turn)
        seconds = seconds_of(self._all) if self._sides else {}
        if MUSIC in seconds:  # It may play on every channel at once.
            seconds[MUSIC] = sum(
                max(seconds_of([each]).get(MUSIC, 0) for each in sides.values())
                for sides in self.timelines.values()
            )
        return [
            Person(number=number, seconds=round(seconds[number], 2), turns=tuple(turns[number]))
            for number in seconds
        ]

    def turns_in(self, path: Path) -> Iterator[tuple[int, Turn]]:
        for channel, timeline in self.timelines.get(path, {}).items():
            owners, counted = (
                timeline.owners(_TURN_REACH_SECONDS),
                None if channel is None else channel + 1,
            )
            for number in np.unique(owners[owners != NOBODY]).tolist():
                for run in runs_of(owners == number):
                    start, end = (
                        min(round(n * FRAME_SECONDS, 2), self._seconds[path]) for n in run
                    )
                    yield number, Turn(path=path, start=start, end=end, channel=counted)

    def leaders_in(self, path: Path) -> Labels:
        """Return for each frame the person who is loudest in it, or else the nearest one."""
        return self._leaders.get(path, np.full(1, NOBODY, np.int16))

    @cached_property
    def _leaders(self) -> dict[Path, Labels]:
        return {path: _leaders([*sides.values()]) for path, sides in self.timelines.items()}

    def write_samples(self, files: Sequence[Path], track: int | None, folder: Path) -> list[Path]:
        """Read the files again to write a sample of each of the people, and return those."""
        places = {each.number: sample_of(each.number, self._all) for each in self.people}
        for _, _, shown, file in each_recording(files, folder):
            wanted = {n: each for n, each in places.items() if self._sides[each[0]][0] == shown}
            if wanted and isinstance(file, Path):
                sides = sides_of(read_recording(file, track=track, keep_time=True))
                for number, (index, start, end) in wanted.items():
                    sound = sides[self._sides[index][1]].excerpt(start, end - start)
                    write_sample(sample_path(folder, number), sound)
        return [sample_path(folder, each.number) for each in self.people]

    @property
    def _all(self) -> list[Timeline]:
        return [self.timelines[path][channel] for path, channel in self._sides]


def sides_of(decoded: Decoded) -> dict[int | None, Audio]:
    own: dict[int | None, Audio] = dict(own_channels(decoded.unmixed).items())
    return own or {None: decoded.audio}


def each_decoded(
    files: Sequence[Path],
    scratch: Path,
    reporter: Reporter,
    track: int | None = None,
    notify: Notify = lambda sentence: None,
) -> Iterator[tuple[Path, Decoded, Reporter]]:
    """Yield each usable recording by the path to show, with a reporter for the work on it."""
    for start, stop, shown, file in each_recording(files, scratch, notify):
        reading, working = reporter.part(start, stop).split([1, 3])
        reading.tick(0)
        try:
            if isinstance(file, UnusableAudio):
                raise file
            decoded = read_recording(file, reading, track, keep_time=True)
        except UnusableAudio as error:
            notify(skipped(error))
        else:
            yield shown, decoded, working


def _leaders(sides: Sequence[Timeline]) -> Labels:
    labels = np.array([np.where(each.sounds.voice, each.labels, NOBODY) for each in sides])
    loudness_db = np.where(labels > 0, [each.sounds.loudness_db for each in sides], -np.inf)
    loudest = np.take_along_axis(labels, loudness_db.argmax(axis=0)[None], axis=0)[0]
    return replace(sides[0], labels=loudest).owners()
