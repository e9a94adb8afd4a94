"""Read the gettext catalogues in assets/languages, and know whose language is wanted."""

import functools
import gettext
import io
import json
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from string import Formatter
from typing import TYPE_CHECKING

from runtime.bundled import ASSETS
from runtime.errors import VoicewrightError

if TYPE_CHECKING:
    from babel.messages import Catalog

ENGLISH = "en"
LANGUAGES = {ENGLISH: "English", "es": "Español", "ja": "日本語", "zh_CN": "简体中文"}
FOLDER = ASSETS / "languages"
_chosen: ContextVar[str | None] = ContextVar("language", default=None)
# The page adds a way to learn the language of the request that is being answered.
SOURCES: list[Callable[[], str]] = []


def use_language(code: str) -> None:
    _chosen.set(code)


def current_language() -> str:
    return _chosen.get() or (SOURCES[0]() if SOURCES else ENGLISH)


@functools.lru_cache(maxsize=256)
def negotiate(chosen: str | None, accepted: str) -> str:
    """Return the user's choice, or else the first language of the browser's that the page has."""
    if chosen in LANGUAGES:
        return chosen
    ours = {code.partition("_")[0]: code for code in LANGUAGES}
    wanted = (each.split(";")[0].split("-")[0].strip().lower() for each in accepted.split(","))
    return next((ours[each] for each in wanted if each in ours), ENGLISH)


def _(message: str, /, **values: object) -> str:
    translated = translations(current_language()).gettext(message) if message else ""
    return translated.format(**values) if values else translated


def ngettext(one: str, several: str, count: int, **values: object) -> str:
    """Return the form for that count, which fills the placeholder {count}."""
    chosen = translations(current_language()).ngettext(one, several, count)
    return chosen.format(count=count, **values)


@functools.cache
def translations(code: str) -> gettext.NullTranslations:
    """Compile a catalogue as it is read, so that a corrected one needs only a restart."""
    if code == ENGLISH:
        return gettext.NullTranslations()
    from babel.messages.mofile import write_mo

    write_mo(compiled := io.BytesIO(), read_catalogue(FOLDER / f"{code}.po"))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)


def read_catalogue(path: Path) -> "Catalog":
    from babel.messages.pofile import PoFileError, read_po

    stored = path.read_bytes()
    try:
        text = stored.decode(json.detect_encoding(stored))
        catalogue = read_po(io.StringIO(text, newline=None), abort_invalid=True)
        for message in filter(lambda each: each.id, catalogue):
            english = message.id if isinstance(message.id, str) else message.id[-1]
            forms = [message.string] if isinstance(message.string, str) else message.string or []
            if any(placeholders(form) != placeholders(english) for form in forms if form):
                raise ValueError(f"“{english}” and its translation differ in their placeholders")
    except (ValueError, PoFileError) as error:
        raise VoicewrightError(
            f"“{path}” cannot be used ({error}). Correct that, and save it as UTF-8."
        ) from error
    return catalogue


def placeholders(message: str) -> set[tuple[str | None, ...]]:
    return {part[1:] for part in Formatter().parse(message) if part[1] is not None}
