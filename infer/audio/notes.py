"""Name notes, keys and scales as musicians do."""

import re

from runtime.messages import VoicewrightError

NOTE_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
CHROMATIC = "chromatic"
SCALES = {
    "major": (0, 2, 4, 5, 7, 9, 11),
    "minor": (0, 2, 3, 5, 7, 8, 10),
    "harmonic minor": (0, 2, 3, 5, 7, 8, 11),
    "major pentatonic": (0, 2, 4, 7, 9),
    "minor pentatonic": (0, 3, 5, 7, 10),
    CHROMATIC: tuple(range(12)),
}
_ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "b": -1, "♭": -1, "sharp": 1, "flat": -1}
_SHORT_SCALES = {"": "major", "maj": "major", "m": "minor", "min": "minor"}


def pitch_classes(key: str) -> list[int]:
    """Return the notes of a key, in semitones from C."""
    tonic, scale = parse_key(key)
    return sorted((tonic + step) % 12 for step in SCALES[scale])


def parse_key(key: str) -> tuple[int, str]:
    """Return the tonic and the scale of a name such as "F# minor", "F#m" or "Bb"."""
    words = " ".join(re.split(r"[\s_-]+", str(key).lower())).strip()
    if words == CHROMATIC:
        return 0, CHROMATIC
    found = re.fullmatch(r"([a-g]) ?(sharp|flat|[#♯b♭]?) ?(.*)", words)
    if not found or (scale := _SHORT_SCALES.get(found[3], found[3])) not in SCALES:
        raise VoicewrightError(
            f"“{key}” is not a key. Give a note and a scale, such as “F# minor”. "
            f"The scales are: {', '.join(SCALES)}."
        )
    return (NOTE_NAMES.index(found[1].upper()) + _ACCIDENTALS[found[2]]) % 12, scale


def note_name(midi: int) -> str:
    return f"{NOTE_NAMES[midi % 12]}{midi // 12 - 1}"


def midi_of(name: str, near: int = 60) -> int:
    """Return the number of a note such as "F#4". Without an octave, it is the nearest such note."""
    if not (found := re.fullmatch(r"([a-g]) ?([#♯b♭]?) ?(\d?)", str(name).strip().lower())):
        raise VoicewrightError(f"“{name}” is not a note. Give one such as A, F#4 or Bb3.")
    step = NOTE_NAMES.index(found[1].upper()) + _ACCIDENTALS[found[2]]
    return step + 12 * (int(found[3]) + 1) if found[3] else near + (step - near + 6) % 12 - 6
