"""Convert pieces of sound by person, so that each person gets one shift of pitch in a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch

from infer.audio.read import Decoded
from infer.audio.waveform import Audio, apply_envelope
from infer.effects.tuning import pitch_range, semitones_for
from infer.engines.base import LoadedVoice
from infer.features.analysis import contour_of
from infer.features.frames import TRACKS, Features
from infer.options import ConvertOptions
from infer.speakers.diarisation import NOBODY
from infer.speakers.frames import FRAME_SECONDS, STRIDE
from infer.speakers.survey import Survey
from infer.voice import PitchRange
from runtime.files.lazy_array import joined
from runtime.messages import Reporter

# Of each file's pitch, so many pieces of ten seconds are heard beforehand.
_EXCERPT_PIECES = 12
_JOINT_SECONDS = 0.002


@dataclass(frozen=True)
class Line:
    """A line is mono sound to convert. It is from that file, and starts at that sample of it."""

    sound: Audio
    path: Path
    first: int = 0
    # Who speaks all of it, if that is known already.
    person: int | None = None


class Cast:
    """This knows who speaks when in the files that were added, and each person's usual pitch."""

    def __init__(self) -> None:
        self.survey = Survey()
        self._contours: dict[Path, tuple[np.ndarray, Features]] = {}

    def add(self, path: Path, decoded: Decoded, reporter: Reporter, with_pitch: bool) -> None:
        """The pitch is needed where a person is not converted all at once."""
        self.survey.add(path, decoded, reporter)
        if with_pitch:
            contour = contour_of(decoded.audio, _EXCERPT_PIECES)
            self._contours[path] = contour.frames, contour.tracks

    def convert(
        self,
        lines: Sequence[Line],
        voice: LoadedVoice,
        options: ConvertOptions,
        rate: int,
        reporter: Reporter,
    ) -> list[Audio]:
        """Return each line at that rate. A person's parts are converted as one clip."""
        # With one given shift, only those who are converted by person are kept apart.
        is_automatic = isinstance(options.pitch, str)
        parts = [list(self._parts(line, is_automatic)) for line in lines]
        by_person = defaultdict(list)
        for person, sound, length in (each for own in parts for each in self._sized(own, rate)):
            by_person[person].append((sound, length))
        made = {}
        shares = reporter.split([sum(n for _, n in own) + 1 for own in by_person.values()])
        for (person, own), share in zip(by_person.items(), shares, strict=True):
            sounds = [sound for sound, _ in own]
            whole = Audio(joined([each.samples for each in sounds]), sounds[0].sample_rate)
            chosen = replace(options, pitch=self.pitch_for(person, voice, options))
            result = voice.convert(whole, chosen, share).resampled(rate)
            made[person] = iter(_cut(result, sounds, [length for _, length in own]))
        return [_joined([next(made[person]) for person, _ in own]) for own in parts]

    def pitch_for(self, person: int, voice: LoadedVoice, options: ConvertOptions) -> str | float:
        own, usual = voice.header.pitch_of(options.speaker), self.ranges.get(person)
        return semitones_for(options.pitch_setting, usual, own) if usual and own else options.pitch

    @cached_property
    def ranges(self) -> dict[int, PitchRange | None]:
        tracks = defaultdict(list)
        for path, (frames, features) in self._contours.items():
            leaders = self.survey.leaders_in(path)
            owners = leaders[np.minimum(frames // STRIDE, len(leaders) - 1)]
            for person in np.unique(owners[owners != NOBODY]).tolist():
                own = torch.from_numpy(owners == person)
                tracks[person].append(torch.stack([getattr(features, n)[own] for n in TRACKS]))
        return {
            person: pitch_range(
                Features(content=None, **dict(zip(TRACKS, torch.cat(own, 1), strict=True)))
            )
            for person, own in tracks.items()
        }

    def _parts(self, line: Line, splits: bool) -> Iterator[tuple[int, Audio]]:
        if line.person is not None or not splits:
            yield NOBODY if line.person is None else line.person, line.sound
            return
        leaders, length = self.survey.leaders_in(line.path), len(line.sound.samples)
        hop = FRAME_SECONDS * line.sound.sample_rate
        changes = np.rint((np.flatnonzero(np.diff(leaders)) + 1) * hop).astype(int) - line.first
        edges = [0, *changes[(changes > 0) & (changes < length)].tolist(), length]
        for start, stop in pairwise(edges):
            frame = min(int((line.first + (start + stop) / 2) / hop), len(leaders) - 1)
            yield int(leaders[frame]), line.sound.part(start, stop)

    @staticmethod
    def _sized(parts: Sequence[tuple[int, Audio]], rate: int) -> Iterator[tuple[int, Audio, int]]:
        """Add each part's length at that rate, rounded so that they add up to their line's."""
        ends = accumulate((len(sound.samples) for _, sound in parts), initial=0)
        edges = pairwise(round(end * rate / parts[0][1].sample_rate) for end in ends)
        for (person, sound), (start, stop) in zip(parts, edges, strict=True):
            yield person, sound, stop - start


def _cut(result: Audio, sources: Sequence[Audio], lengths: Sequence[int]) -> Iterator[Audio]:
    starts = accumulate((each.seconds for each in sources), initial=0.0)
    for seconds, length in zip(starts, lengths, strict=False):
        start = round(seconds * result.sample_rate)
        yield result.part(start, start + length).with_length(length)


def _joined(parts: Sequence[Audio]) -> Audio:
    """Join sounds that were made apart, with a dip at each joint so that it does not click."""
    if len(parts) == 1:
        return parts[0]
    rate, joints = parts[0].sample_rate, np.cumsum([len(each.samples) for each in parts[:-1]])
    at = np.sort((joints[:, None] + np.array([-1, 0, 1]) * _JOINT_SECONDS * rate).ravel())
    whole = joined([each.samples for each in parts])
    return Audio(apply_envelope(whole, at, np.tile([1.0, 0.0, 1.0], len(joints))), rate)
