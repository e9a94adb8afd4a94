"""Show a voice's card, and fill in its author and its terms."""

import base64
import unicodedata
from dataclasses import dataclass, field, replace
from typing import Unpack

from infer.voice import MAX_AUTHOR, MAX_TERMS, Card, VoiceHeader, write_with_card
from runtime.messages import Message, Monitor, VoicewrightError
from runtime.validation import check_value
from voicewright._api.jobs import changing
from voicewright._api.workspace import Callbacks, Workspace, monitor_of

# The least likeness for each verdict. docs/development/figures.md says where they come from.
_VERDICTS = {
    0.83: Message("Very like the person."),
    0.72: Message("Like the person, though not the same."),
    0.65: Message("Only somewhat like the person. More or cleaner recordings would help."),
    -1.0: Message("Not like the person. Train it longer, and on that one person alone."),
}
_UNMEASURED = Message("How like the person it is has not been measured.")
_AUTHOR, _TERMS = Message("The author"), Message("The terms")


@dataclass(frozen=True, kw_only=True)
class VoiceCard:
    """A card travels in the voice's file.

    likeness: how close its sample is to the person's recordings, up to 1, or None if not measured.
    verdict: the same in words.
    sample: an Ogg Opus file of sentences that the person never recorded, or empty if there is none.
    """

    likeness: float | None
    verdict: str
    author: str
    terms: str
    sample: bytes = field(repr=False)


def voice_card(
    workspace: Workspace,
    name: str,
    *,
    author: str | None = None,
    terms: str | None = None,
    **callbacks: Unpack[Callbacks],
) -> VoiceCard:
    """Return a voice's card, after filling in what is given. "" clears a field.

    A voice that has no sample yet is measured first, which needs its encoder.
    """
    fill_in(workspace, name, author, terms)
    if not VoiceHeader.read(path := workspace.existing_voice(name)).card.sample:
        measure(workspace, name, monitor_of(**callbacks))
    return shown(VoiceHeader.read(path).card)


def fill_in(workspace: Workspace, name: str, author: str | None, terms: str | None) -> None:
    path, given = workspace.existing_voice(name), {}
    for key, label, typed, most in (
        ("author", _AUTHOR, author, MAX_AUTHOR),
        ("terms", _TERMS, terms, MAX_TERMS),
    ):
        if typed is not None:
            given[key] = _printable(check_value(key, str, typed)).strip()
            if len(given[key]) > most:
                raise VoicewrightError(
                    "{field} may have at most {most} characters. Shorten that.",
                    field=label,
                    most=most,
                )
    if given:
        with changing(workspace, name):
            card = VoiceHeader.read(path).card
            author, terms = given.get("author", card.author), given.get("terms", card.terms)
            write_with_card(path, replace(card, author=author, terms=terms), path)


def measure(workspace: Workspace, name: str, monitor: Monitor) -> None:
    from train.card import complete_card  # Late: torch takes seconds to import.

    with changing(workspace, name):
        complete_card(workspace.project_paths(name), monitor)


def shown(card: Card) -> VoiceCard:
    verdicts = (
        v for least, v in _VERDICTS.items() if card.likeness is not None and card.likeness >= least
    )
    return VoiceCard(
        likeness=card.likeness,
        verdict=next(verdicts, _UNMEASURED),
        author=_printable(card.author),
        terms=_printable(card.terms),
        sample=base64.b64decode(card.sample),
    )


def of_blend(cards: list[Card]) -> Card:
    """A blend is nobody's voice, but it owes credit to both authors and keeps both terms."""
    author, terms = (
        [*dict.fromkeys(filter(None, own))]
        for own in zip(*((c.author, c.terms) for c in cards), strict=True)
    )
    return Card(author=", ".join(author)[:MAX_AUTHOR], terms="\n".join(terms)[:MAX_TERMS])


def _printable(text: str) -> str:
    """A stranger's card must not send control codes to a terminal."""
    return "".join(c for c in text if c == "\n" or unicodedata.category(c) not in ("Cc", "Cs"))
