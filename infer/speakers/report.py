"""Define the public report on who is heard in some recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runtime.messages import Message, VoicewrightError, duration

FINDING_PEOPLE = Message("Finding the people")
_MOST_LISTED = 12


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A turn lasts from `start` to `end`, in seconds.

    channel: counted from 1, if the people in that file have a channel each.
    """

    path: Path
    start: float
    end: float
    channel: int | None = None


@dataclass(frozen=True, kw_only=True)
class Person:
    """People are numbered from 1, in the order in which they are first heard. Music has number 0.

    sample: a file with a few seconds of them alone.
    turns: where they are heard. A voice keeps no original recordings, so its people have none.
    chosen: of a voice's people, whether it trains on this one.
    """

    number: int
    seconds: float
    sample: Path | None = None
    turns: tuple[Turn, ...] = ()
    chosen: bool = False

    @property
    def is_music(self) -> bool:
        return self.number == 0

    @property
    def title(self) -> Message:
        return Message("Music") if self.is_music else Message("Person {number}", number=self.number)


def sample_path(folder: Path, number: int) -> Path:
    return folder / (f"person-{number}.wav" if number else "music.wav")


def listed_people(people: Sequence[Person]) -> Message:
    """Name them with their times. Each is translated by itself."""
    values = {
        f"person{index}": Message("{who} ({time})", who=each.title, time=duration(each.seconds))
        for index, each in enumerate(people[:_MOST_LISTED])
    }
    more = ", …" if people[_MOST_LISTED:] else ""
    return Message(", ".join(f"{{{name}}}" for name in values) + more, **values)


def no_such_person(number: int, people: Sequence[Person]) -> VoicewrightError:
    if not (people := [each for each in people if not each.is_music]):
        return VoicewrightError(Message("Nobody is heard in the recordings. Give others."))
    return VoicewrightError(
        "There is no person {number} in the recordings. Choose one of: {people}.",
        number=number,
        people=listed_people(people),
    )
