"""Define the public report on a song: its singers, their notes, and where a cover will be rough."""

from collections.abc import Sequence
from dataclasses import dataclass

from infer.speakers.report import Person
from infer.tts.lines import clock
from runtime.messages import Message

LISTENING = Message("Listening to the song")
_MOST_NAMED = 8


@dataclass(frozen=True, kw_only=True)
class Note:
    """The lead sings a note from `start` to `end`, in seconds.

    name: the nearest note in the song's own key, such as F#4, where A4 is 440 Hz.
    cents: how far above that it is sung, in hundredths of a semitone.
    singer: the number of who sings it.
    """

    start: float
    end: float
    name: str
    cents: int
    singer: int


@dataclass(frozen=True, kw_only=True)
class SongReport:
    """This report says what a cover of a song would be made from.

    singers: those who sing the lead in turn.
    rough: the starts and ends of the times in which the lead is hard to follow.
    reverb: the lead's reverb, on the scale of the option. It lasts for `reverb_seconds`.
    """

    singers: tuple[Person, ...]
    notes: tuple[Note, ...]
    rough: tuple[tuple[float, float], ...]
    reverb: float
    reverb_seconds: float


def listed_times(times: Sequence[tuple[float, float]]) -> str:
    named = [f"{clock(start)}–{clock(end)}" for start, end in times[:_MOST_NAMED]]
    return ", ".join([*named, "…"] if times[_MOST_NAMED:] else named)
