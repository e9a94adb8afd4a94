"""Put the page's words into the visitor's language. Everything else stays in English."""

from voicewright._language.catalogues import (
    ENGLISH,
    LANGUAGES,
    _,
    current_language,
    negotiate,
    ngettext,
    use_language,
)
from voicewright._language.relaying import relayed

__all__ = [
    "ENGLISH",
    "LANGUAGES",
    "_",
    "current_language",
    "negotiate",
    "ngettext",
    "relayed",
    "use_language",
]
