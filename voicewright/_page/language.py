"""Show each visitor the page in their own language, and let them choose another."""

from collections.abc import Callable, Collection
from typing import Any

import gradio as gr
from gradio.context import LocalContext
from starlette.requests import HTTPConnection

from voicewright._language import (
    ENGLISH,
    LANGUAGES,
    SOURCES,
    _,
    current_language,
    negotiate,
    translations,
)
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import QUIET

# page.js sets it.
_COOKIE = "voicewright_language"


def language_of(connection: HTTPConnection) -> str:
    accepted = connection.headers.get("accept-language", "")
    return negotiate(connection.cookies.get(_COOKIE), accepted)


def masthead() -> str:
    own = current_language()
    choices = "".join(
        f'<option value="{code}"{" selected" * (code == own)}>{name}</option>'
        for code, name in LANGUAGES.items()
    )
    label = markup.text(_("Language"))
    slogan = _("Turn recordings into a voice, then speak or sing in it.")
    credit = "" if own == ENGLISH else _("This page was translated by a language model.")
    return (
        '<header class="vw-masthead"><svg viewBox="0 0 28 24" aria-hidden="true">'
        '<path d="M2 10v4M8 5v14M14 2v20M20 7v10M26 11v2"/></svg><h1>Voicewright</h1>'
        f"<p>{markup.text(slogan)}</p><small>{markup.text(credit)}</small>"
        f'<select id="language" aria-label="{label}">{choices}</select></header>'
    )


def translate_on_load(page: gr.Blocks, redrawn: Collection[Any]) -> None:
    """The controls are built once, in English. Give each tab their words in its own language."""
    SOURCES[:] = [_language_of_request]
    for code in LANGUAGES:
        translations(code)  # A broken catalogue is reported now, and not to a visitor.
    controls = [
        each
        for each in page.blocks.values()
        if words_of(each, str) and not (isinstance(each, gr.Button) and each in redrawn)
    ]

    def in_language() -> Any:
        if current_language() == ENGLISH:
            return gr.skip()
        return {each: gr.update(**words_of(each, _)) for each in controls}

    page.load(in_language, None, controls, concurrency_limit=None, **QUIET)


def words_of(control: Any, say: Callable[[str], str]) -> dict[str, Any]:
    """Return a control's properties that hold words, after `say`."""
    names = ["label", "info", "placeholder", *["value"] * isinstance(control, gr.Button)]
    words: dict[str, Any] = {n: say(text) for n in names if (text := getattr(control, n, None))}
    # A choice that is shown as its own value, such as fp16, is a name.
    choices = getattr(control, "choices", None) or []
    if any(shown != str(value) for shown, value in choices):
        words["choices"] = [(s if s == str(value) else say(s), value) for s, value in choices]
    return words


def _language_of_request() -> str:
    request = LocalContext.request.get(None)
    return language_of(request.request) if request and request.request else ENGLISH
