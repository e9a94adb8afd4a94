"""Put the page's words into the visitor's language, from the catalogues in assets/languages."""

import functools
import gettext
import io
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from string import Formatter
from typing import TYPE_CHECKING

from babel import negotiate_locale

from runtime.bundled import ASSETS
from runtime.files.storage import read_text
from runtime.messages import Message, VoicewrightError

if TYPE_CHECKING:
    from babel.messages import Catalog
    from starlette.requests import HTTPConnection

ENGLISH = "en"
LANGUAGES = {ENGLISH: "English", "es": "Español", "ja": "日本語", "zh_CN": "简体中文"}
FOLDER = ASSETS / "languages"
_chosen: ContextVar[str | None] = ContextVar("language", default=None)
# The page adds a way to learn the language of the request that is being answered.
SOURCES: list[Callable[[], str]] = []
# page.js sets it.
_COOKIE = "voicewright_language"


def use_language(code: str) -> None:
    _chosen.set(code)


def current_language() -> str:
    return _chosen.get() or (SOURCES[0]() if SOURCES else ENGLISH)


@functools.lru_cache(maxsize=256)
def negotiate(chosen: str | None, accepted: str) -> str:
    """Return the user's choice, or else the first language of the browser's that the page has."""
    wanted = [each.split(";")[0].split("-")[0].strip() for each in accepted.split(",")]
    found = negotiate_locale(wanted, LANGUAGES, aliases={"zh": "zh_CN"})
    return chosen if chosen in LANGUAGES else found or ENGLISH


def _(message: str, /, **values: object) -> str:
    translated = translations(current_language()).gettext(message) if message else ""
    return translated.format(**values) if values else translated


def translate(text: str) -> str:
    """Translate words from below the page. Those that the catalogue lacks stay in English."""
    if not isinstance(text, Message):
        return _(text)
    # Only a value that is a message is ours. Any other may hold the user's words.
    values = {n: translate(v) if isinstance(v, Message) else v for n, v in text.values.items()}
    return _(text.id, **values).replace("。 ", "。")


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

    try:
        catalogue = read_po(io.StringIO(read_text(path), newline=None), abort_invalid=True)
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


def language_of(connection: "HTTPConnection") -> str:
    accepted = connection.headers.get("accept-language", "")
    return negotiate(connection.cookies.get(_COOKIE), accepted)
