"""Sing a song's lead anew: each singer or span in its own voice and octave."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE
from infer.audio.read import Decoded
from infer.audio.waveform import Audio
from infer.convert.cast import Role, Script, with_speaker
from infer.convert.edits import Edit, check_lengths, edit_of_span
from infer.convert.song import Lead, Song
from infer.convert.stems import Stem
from infer.effects.dynamics import match_loudness
from infer.effects.mix import splice
from infer.effects.tuning import octaves_for, pitch_range, ranges_by, sings_above, whole_octaves
from infer.engines.base import HOLDS_MUSIC, LoadedVoice
from infer.features.analysis import contour_of
from infer.lead.notes import bends_of, corrected
from infer.lead.report import Note
from infer.options import ConvertOptions, CoverOptions, Span
from infer.speakers.diarisation import NOBODY
from infer.speakers.report import no_such_person
from infer.tts.lines import clock
from infer.voice import PitchRange, VoiceHeader
from runtime.messages import UNREPORTED, Message, Reporter, VoicewrightError

_KEEPS_TIME = Message("A song must keep its time, so lengthen the span or shorten the sound")


@dataclass(frozen=True, kw_only=True)
class Casting:
    """This says who sings what. Without `people` or spans, `voice` sings all of it."""

    voice: Path | None
    options: CoverOptions
    # The voice and the octave of each singer who gets one, by their number.
    people: Mapping[int, Path] = field(default_factory=dict)
    octaves: Mapping[int, int] = field(default_factory=dict)
    spans: Sequence[Span] = ()
    takes: Mapping[Path, Decoded] = field(default_factory=dict)
    # The pitch that the note at each time is to have. None is the nearest.
    notes: Mapping[float, str | None] = field(default_factory=dict)

    def edits(self, song: Song, lead: Lead) -> list[Edit]:
        """Return what is to be sung, in order. It counts whole frames' samples of the lead."""
        seconds, singers = song.whole.seconds, lead.singers
        if unknown := {*self.people, *self.octaves} - set(singers.numbers):
            raise no_such_person(min(unknown), lead.people(Path(), seconds))
        # Only the length of the sound matters here, and a remix needs no more of it.
        blank = Audio(np.zeros(0, np.float32), ANALYSIS_RATE)
        source = replace(song.decoded, audio=blank.with_length(song.whole.length_at(ANALYSIS_RATE)))
        options, edits = ConvertOptions(pitch="octave", **self.options.shared), list[Edit]()
        for span in self.spans or [Span()]:
            edit = edit_of_span(
                span, source, Path(span.voice or self.voice or ""), options, self.takes
            )
            check_lengths(source, [edit], UNREPORTED, _KEEPS_TIME)
            first, last = edit.start // ANALYSIS_HOP, -(-edit.stop // ANALYSIS_HOP)
            first = max(first, edits[-1].stop // ANALYSIS_HOP if edits else 0)
            turns = [(first, last, NOBODY)] if edit.take else singers.turns(first, last)
            edits += [
                replace(
                    edit,
                    start=start * ANALYSIS_HOP,
                    stop=stop * ANALYSIS_HOP,
                    person=number,
                    voice=self.people.get(number, edit.voice),
                )
                for start, stop, number in turns
                if number in self.people or not self.people
            ]
        return edits

    def sing(
        self,
        lead: Lead,
        edits: Sequence[Edit],
        rate: int,
        load: Callable[[Path], LoadedVoice],
        reporter: Reporter,
    ) -> Stem:
        """Return the new lead in mono at that rate. It is silent outside the edits."""
        old, warnings = lead.parts.lead, list[tuple[str, str]]()
        bends = bends_of(self._moves(lead, edits), edits[-1].stop // ANALYSIS_HOP)
        contour = contour_of(old)
        ranges = ranges_by(lead.singers.at(contour.frames), contour.tracks)
        roles = [self._role(edit, edits, ranges) for edit in edits]

        def warn(problem: str, hint: str) -> None:
            # Some music is always left behind the singer, and the cure for that is this very step.
            if problem != HOLDS_MUSIC:
                warnings.append((problem, Message("Try a key shift or another octave")))

        pairs = list(zip(roles, edits, strict=True))
        script, converted = Script([[(role, _sound(e, old))] for role, e in pairs], rate), {}
        for role, clip, share in script.clips(replace(reporter, warn=warn)):
            own = (e for other, e in pairs if other == role)
            moves = np.concatenate(
                [bends[e.start // ANALYSIS_HOP : e.stop // ANALYSIS_HOP] for e in own]
            )
            converted[role] = load(role.voice).convert(clip, role.options, share, moves)
        starts = (round(each.start * rate / ANALYSIS_RATE) for each in edits)
        lines = zip(starts, script.lines(converted), strict=True)
        silence = Audio(np.zeros(0, np.float32), rate).with_length(old.length_at(rate) + rate)
        made = splice(silence, ((start, start + len(x.samples), x) for start, x in lines))
        return Stem(made, warnings, ranges.get(1))

    def _moves(self, lead: Lead, edits: Sequence[Edit]) -> dict[Note, float]:
        moves = corrected(lead.notes, self.notes) if self.notes else {}
        for note in moves:
            middle = (note.start + note.end) / 2 * ANALYSIS_RATE
            if not any(each.start <= middle < each.stop and not each.take for each in edits):
                raise VoicewrightError(
                    "The note at {time} is not converted, so it cannot be corrected. Leave it out.",
                    time=clock(note.start),
                )
        return moves

    def _role(
        self, edit: Edit, edits: Sequence[Edit], ranges: Mapping[int, PitchRange | None]
    ) -> Role:
        options, person = with_speaker(edit.options, edit.voice, self.voice), edit.person or NOBODY
        key_shift, octaves = self.options.key_shift, self.octaves.get(person, self.options.octave)
        if not isinstance(options.pitch, str):
            return Role(edit.voice, replace(options, pitch=key_shift + options.pitch), person)
        if octaves is None and (own := VoiceHeader.read(edit.voice).pitch_of(options.speaker)):
            if edit.take and (usual := pitch_range(contour_of(edit.take.sound).tracks)):
                octaves = whole_octaves(usual, own, key_shift)
            elif ranges.get(person):
                sharing = {each.person for each in edits if each.voice == edit.voice}
                known = {n: usual for n, usual in ranges.items() if usual and n in sharing}
                octaves = octaves_for([*known.values()], own, key_shift)[[*known].index(person)]
        return Role(edit.voice, replace(options, pitch=key_shift + 12 * (octaves or 0)), person)


def _sound(edit: Edit, lead: Audio) -> Audio:
    sound = match_loudness(edit.take.sound, lead) if edit.take else lead.part(edit.start, edit.stop)
    return sound.with_length(edit.stop - edit.start)


def suited_shift(singer: PitchRange | None, voice: PitchRange | None) -> int | None:
    """Return the least change of key that, with whole octaves, reaches the voice's pitch."""
    if not (singer and voice):
        return None
    if sings_above(singer, voice):  # Its singing range is wider than an octave.
        return 0
    return (round(12 * math.log2(voice.median_hz / singer.median_hz)) + 6) % 12 - 6
