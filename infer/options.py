"""What a user can choose about a conversion."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from infer.errors import VoicewrightError

PITCH_METHODS = ("swiftf0", "harvest", "dio")
DEVICES = ("auto", "cuda", "mps", "cpu")
MOST_SEMITONES = 48


def check_choice(what: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        listed = ", ".join(map(str, choices))
        raise VoicewrightError(f"“{value}” is not a known {what}. Choose one of: {listed}.")


@dataclass(frozen=True, kw_only=True)
class ConvertOptions:
    """How to convert.

    pitch: "auto" moves the clip's median pitch to the voice's, "octave" does so by whole
        octaves, which keeps a song's key, and a number is a shift in semitones.
    retrieval: from 0 to 1, how far to pull the sounds towards those in the voice's recordings.
    pitch_method: "swiftf0", "harvest" or "dio". None uses the one the voice was trained with.
    device: "auto", "cuda", "mps" or "cpu".
    """

    pitch: str | float = "auto"
    retrieval: float = 0.75
    pitch_method: str | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.pitch not in ("auto", "octave"):
            object.__setattr__(self, "pitch", _semitones(self.pitch))
        if not 0 <= self.retrieval <= 1:
            raise VoicewrightError(f"Retrieval is {self.retrieval}. Give a number from 0 to 1.")
        if self.pitch_method is not None:
            check_choice("pitch method", self.pitch_method, PITCH_METHODS)
        check_choice("device", self.device, DEVICES)


def _semitones(pitch: str | float) -> float:
    try:
        semitones = float(pitch)
    except (TypeError, ValueError):
        semitones = math.nan
    if not abs(semitones) <= MOST_SEMITONES:
        raise VoicewrightError(
            f"“{pitch}” is not a pitch setting. Give auto, octave, or a number of semitones "
            f"from -{MOST_SEMITONES} to {MOST_SEMITONES}."
        )
    return semitones
