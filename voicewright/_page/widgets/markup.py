"""Write the page's own HTML. All text is escaped here, so that a name cannot become markup."""

import re
import traceback
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from runtime.environment import current_limits
from runtime.messages import VoicewrightError, explain
from voicewright._api.hardware import without_paths
from voicewright._language import _, translate

_QUOTED_FOLDER = re.compile(r"“/[^”]*/")
# The page's own places in the data folder. Nobody who uses the page has any business there.
_OWN_FOLDER = re.compile(
    r"“[^”]*[/\\](converted|uploads|voices|projects|presets)[/\\]([^”]*[/\\])?"
)


def text(words: str) -> str:
    """Escape words. A file's name can hold bytes that are no text, which JSON cannot carry."""
    return escape(words.encode(errors="replace").decode())


def heading(title: str, number: int | None = None, aside: str = "") -> str:
    badge = f'<span aria-hidden="true">{number}</span>' if number else ""
    return f'<div class="vw-heading"><h2>{badge}{text(title)}</h2>{hint(aside)}</div>'


def hint(words: str) -> str:
    return f'<p class="vw-hint">{text(words)}</p>' if words else ""


def note(
    words: str,
    state: str = "",
    notices: Sequence[str] = (),
    fraction: float | None = None,
    extra: str = "",
) -> str:
    """Return a message. `extra` is markup, such as buttons."""
    items = "".join(f"<li>{text(told(notice))}</li>" for notice in notices)
    listed = f'<ul tabindex="0">{items}</ul>' if items else ""
    bar = "" if fraction is None else meter(fraction, _("Progress"))
    extra = f'<div class="vw-actions">{extra}</div>' if extra else ""
    return f'<div class="vw-note {state}"><p>{text(told(words))}</p>{bar}{listed}{extra}</div>'


def live(content: str) -> str:
    """Return a region that screen readers read out when it changes."""
    return f'<div role="status">{content}</div>'


def question(words: str, answer: str, action: str, target: str = "") -> str:
    """Ask before something is lost. Cancel clears the question, and ends a wait that follows it."""
    buttons = button(_("Cancel"), "cancel") + button(answer, action, target, style="danger")
    return note(words, "question", extra=buttons)


def meter(fraction: float, label: str) -> str:
    return f'<progress max="1" value="{fraction:.3f}" aria-label="{text(label)}"></progress>'


def button(
    words: str, action: str, target: str = "", label: str = "", style: str = "", on: bool = True
) -> str:
    """Return a button that reports its action and target. `label` names it for screen readers."""
    named = f' aria-label="{text(label)}" title="{text(label)}"' if label else ""
    return (
        f'<button type="button" class="vw-button {style}" data-action="{action}" '
        f'data-target="{text(target)}"{named}{"" if on else " disabled"}>{text(words)}</button>'
    )


def play(words: str, action: str, target: str, label: str, on: bool = True) -> str:
    return button(words, action, target, label, "play", on)


def cross(action: str, target: str, label: str, on: bool = True) -> str:
    return button("×", action, target, label, "cross", on)


def tick(action: str, target: str, label: str, is_ticked: bool) -> str:
    state = f'<button role="checkbox" aria-checked="{str(is_ticked).lower()}"'
    return button("", action, target, label, "tick").replace("<button", state, 1)


def menu(action: str, choices: Mapping[str, str], chosen: str, label: str) -> str:
    """Return a menu that reports its action and the new value. `choices` has words by value."""
    marks = {chosen: " selected"}
    options = "".join(
        f'<option value="{text(value)}"{marks.get(value, "")}>{text(words)}</option>'
        for value, words in choices.items()
    )
    named = f'data-action="{action}" aria-label="{text(label)}"'
    return f'<select class="vw-menu" {named}>{options}</select>'


def download(words: str, url: str, file_name: str) -> str:
    return (
        f'<a class="vw-button download" href="{text(url)}" download="{text(file_name)}" '
        f'title="{text(file_name)}">{text(words)}</a>'
    )


def row(title: str, detail: str, before: str = "", after: str = "", style: str = "") -> str:
    """Return a line of a list. `before` and `after` are markup."""
    words = f"<b>{text(title)}</b><small>{text(redact(detail))}</small>"
    return f'<li class="{style}">{before}<div class="vw-words">{words}</div>{after}</li>'


def rows(items: Iterable[str], empty: str = "") -> str:
    listed = "".join(items)
    if listed:
        return f'<ul class="vw-rows">{listed}</ul>'
    return f'<p class="vw-empty">{text(empty)}</p>' if empty else ""


def details(title: str, content: str, is_open: bool) -> str:
    summary = f'<summary class="vw-hint">{text(title)}</summary>'
    return f'<details class="vw-details"{" open" if is_open else ""}>{summary}{content}</details>'


def told(words: str) -> str:
    """Return a message from below the page as this visitor should read it."""
    return redact(translate(words))


def redact(words: str) -> str:
    """Name files without their folders. Only the computer's owner learns where weights belong."""
    if current_limits().hides_paths:
        return without_paths(_QUOTED_FOLDER.sub("“", words))
    return _OWN_FOLDER.sub("“", words)


def failure(error: Exception, notices: Sequence[str] = ()) -> str:
    return note(error_message(error), "failed", notices)


def error_message(error: Exception) -> str:
    if not isinstance(error, VoicewrightError):
        traceback.print_exception(error)
    return explain(error, "The details are in the terminal.")
