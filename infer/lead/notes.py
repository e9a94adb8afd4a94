"""Cut a lead's pitch into notes, and work out how to correct single ones."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy
from scipy import ndimage

from infer.audio.grid import FRAME_RATE, VOICED, Samples
from infer.audio.notes import midi_of, note_name
from infer.audio.waveform import Audio
from infer.features.analysis import analyse
from infer.features.pitch import classic_tracker
from infer.lead.report import Note
from infer.lead.singers import Singers
from infer.speakers.diarisation import best_path
from infer.speakers.frames import runs_of
from infer.tts.lines import clock
from runtime.messages import VoicewrightError

# In frames: the shortest note, about one cycle of vibrato, and the glide into a correction.
_SHORTEST, _VIBRATO, _GLIDE = 8, 13, 5
# A new note must fit better by so many semitones, summed over frames. A frame counts one at most.
_CHANGE_COST, _STEP = 6.0, 0.25
# On one pitch, a new syllable shows as a dip in the loudness.
_DIP_DB = 7.0
_NEAR_SECONDS, _MOST_SEMITONES = 0.1, 12


def find_notes(lead: Audio, singers: Singers) -> list[Note]:
    levelled = lead.without_rumble().for_analysis()[0]
    tracks = analyse(levelled, classic_tracker("swiftf0"), None).features
    midi, loudness_db = 69 + 12 * np.log2(tracks.f0_hz.numpy() / 440), tracks.loudness_db.numpy()
    notes = []
    for first, last in runs_of(tracks.voicing.numpy() >= VOICED):
        for start, stop in _cut(midi[first:last], loudness_db[first:last]):
            own = np.arange(first + start, first + stop)
            # A singer slides into a note and out of it.
            pitch = float(np.mean(np.percentile(midi[own[len(own) // 5 :]], [30, 50, 70])))
            notes.append(
                Note(
                    start=(first + start) / FRAME_RATE,
                    end=(first + stop) / FRAME_RATE,
                    name=note_name(round(pitch)),
                    cents=round(100 * (pitch - round(pitch))),
                    singer=int(singers.at(own)[len(own) // 2]),
                )
            )
    return notes


def _cut(midi: Samples, loudness_db: Samples) -> Iterator[tuple[int, int]]:
    """Yield the notes of one unbroken phrase. They lie on no scale, so a flat one stays whole."""
    if len(midi) < _SHORTEST:
        return
    steady = ndimage.median_filter(midi, _VIBRATO, mode="nearest")
    heights = np.arange(steady.min(), steady.max() + _STEP, _STEP)
    fits = -np.abs(steady[:, None] - heights).clip(max=1).astype(np.float32)
    changes = np.flatnonzero(np.diff(best_path(fits, np.full(len(midi), _CHANGE_COST)))) + 1
    dips = scipy.signal.find_peaks(-ndimage.uniform_filter1d(loudness_db, 3), prominence=_DIP_DB)[0]
    start = 0
    for edge in sorted([*changes.tolist(), *dips.tolist()]):
        if min(edge - start, len(midi) - edge) >= _SHORTEST:
            yield start, edge
            start = edge
    yield start, len(midi)


def corrected(notes: Sequence[Note], wanted: Mapping[float, str | None]) -> dict[Note, float]:
    """Return the semitones that put the note at each time on the named pitch, or the nearest."""
    moves: dict[Note, float] = {}
    for time, name in wanted.items():
        note = _note_at(notes, time)
        sung = midi_of(note.name)
        steps = midi_of(name, near=sung) - sung if name else 0
        if abs(steps) > _MOST_SEMITONES:
            raise VoicewrightError(
                f"The note at {clock(time)} is {note.name}, more than an octave from {name}. "
                "Name a nearer one, as it would be in the song itself."
            )
        if moves.setdefault(note, steps - note.cents / 100) != steps - note.cents / 100:
            raise VoicewrightError(f"The note at {clock(time)} has two corrections. Give one.")
    return moves


def _note_at(notes: Sequence[Note], time: float) -> Note:
    def distance(note: Note) -> float:
        # Where one note ends and the next begins, that one is meant.
        return max(note.start - time, time - note.end + 1e-6)

    if not notes or distance(nearest := min(notes, key=distance)) > _NEAR_SECONDS:
        raise VoicewrightError(
            "No note is sung at {time}. Choose one from the list of the song's notes.",
            time=clock(time),
        )
    return nearest


def bends_of(moves: Mapping[Note, float], frames: int) -> Samples:
    """Return the semitones for each frame. A note moves as a whole, so it keeps its vibrato."""
    bends = np.zeros(frames, np.float32)
    for note, semitones in moves.items():
        bends[round(note.start * FRAME_RATE) : round(note.end * FRAME_RATE)] = semitones
    return ndimage.uniform_filter1d(bends, _GLIDE)
