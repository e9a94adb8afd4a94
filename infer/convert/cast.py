"""Convert pieces of sound by person, so that each person gets one shift of pitch in a run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch

from infer.audio.read import Decoded
from infer.audio.waveform import Audio, apply_envelope
from infer.effects.tuning import ranges_by, semitones_for
from infer.features.analysis import contour_of
from infer.features.frames import TRACKS, Features
from infer.options import ConvertOptions
from infer.speakers.diarisation import NOBODY
from infer.speakers.frames import FRAME_SECONDS, STRIDE
from infer.speakers.survey import Survey
from infer.voice import PitchRange, VoiceHeader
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


@dataclass(frozen=True)
class Role:
    """A role is a person, and the voice and the options with which they are converted."""

    voice: Path
    options: ConvertOptions
    person: int


Part = tuple[Role, Audio]


def with_speaker(options: ConvertOptions, voice: Path, own: Path | None) -> ConvertOptions:
    """The option `speaker` is for the run's `own` voice, or else for those that have several."""
    is_meant = voice == own or (len(VoiceHeader.read(voice).speakers) > 1 and not own)
    return options if is_meant else replace(options, speaker=None)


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

    def roles_in(self, line: Line, voice: Path, options: ConvertOptions) -> list[Part]:
        # With one given shift, only those who are converted by person are kept apart.
        parts = self._parts(line, splits=isinstance(options.pitch, str))
        return [(Role(voice, options, person), sound) for person, sound in parts]

    def options_for(self, role: Role, voice: VoiceHeader) -> ConvertOptions:
        """Return the role's options, with the person's one shift if their pitch is known."""
        options = role.options
        own, usual = voice.pitch_of(options.speaker), self.ranges.get(role.person)
        if not (usual and own):
            return options
        return replace(options, pitch=semitones_for(options.pitch_setting, usual, own))

    @cached_property
    def ranges(self) -> dict[int, PitchRange | None]:
        if not self._contours:
            return {}
        owners, tracks = [], []
        for path, (frames, features) in self._contours.items():
            leaders = self.survey.leaders_in(path)
            owners.append(leaders[np.minimum(frames // STRIDE, len(leaders) - 1)])
            tracks.append(torch.stack([getattr(features, name) for name in TRACKS]))
        whole = Features(content=None, **dict(zip(TRACKS, torch.cat(tracks, 1), strict=True)))
        return ranges_by(np.concatenate(owners), whole) | {NOBODY: None}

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


class Script:
    """This gathers the parts of some lines, so that each role is converted as one clip."""

    def __init__(self, lines: Sequence[Sequence[Part]], rate: int) -> None:
        self._lines, self._rate = lines, rate
        self._sounds, self._lengths = defaultdict(list), defaultdict(list)
        for parts in lines:
            # Rounded so that the parts' lengths at the new rate add up to their line's.
            ends = accumulate((len(sound.samples) for _, sound in parts), initial=0)
            edges = pairwise(round(end * rate / parts[0][1].sample_rate) for end in ends)
            for (role, sound), (start, stop) in zip(parts, edges, strict=True):
                self._sounds[role].append(sound)
                self._lengths[role].append(stop - start)

    def clips(self, reporter: Reporter) -> Iterator[tuple[Role, Audio, Reporter]]:
        """Yield each role's clip, voice by voice, with its share of the progress."""
        roles = sorted(self._sounds, key=lambda role: role.voice)
        shares = reporter.split([sum(self._lengths[role]) + 1 for role in roles])
        for role, share in zip(roles, shares, strict=True):
            own = self._sounds[role]
            yield role, Audio(joined([each.samples for each in own]), own[0].sample_rate), share

    def lines(self, converted: Mapping[Role, Audio]) -> list[Audio]:
        """Put the lines together again from the roles' converted clips."""
        parts = {
            role: _cut(clip.resampled(self._rate), self._sounds[role], self._lengths[role])
            for role, clip in converted.items()
        }
        return [_joined([next(parts[role]) for role, _ in line]) for line in self._lines]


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
