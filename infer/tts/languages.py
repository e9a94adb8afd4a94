"""Tell a text's language, and which of its letters a reader cannot read."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from infer.tts.lines import Line, has_words
from runtime.messages import Message, Notify, VoicewrightError

# Those that Piper has readers for, by their letters.
_LATIN = (
    *("ca", "cs", "cy", "da", "de", "en", "es", "eu", "fi", "fr", "hu", "id", "is", "it"),
    *("lb", "lv", "nl", "no", "pl", "pt", "ro", "sk", "sl", "sq", "sv", "sw", "tr", "vi"),
)
LANGUAGES = (
    *_LATIN,
    *("ar", "bg", "el", "fa", "he", "hi", "ja", "ka", "kk", "ko", "ml", "ne", "ru", "sr"),
    *("te", "th", "uk", "ur", "zh"),
)
_LATIN_TOO = ("LATIN", "MODIFIER", "FULLWIDTH", "MATHEMATICAL", "MICRO", "MASCULINE", "FEMININE")
_SAMPLE_CHARACTERS, _MOST_NAMED = 5000, 5
# A few words fit many languages. Another than the usual one must be this likely, and that one not.
_SURE, _POSSIBLE, _LEAST_WORDS = 0.5, 0.02, 2


def language_of(text: str, usual: str = "en") -> str:
    """Latin letters are taken for the `usual` language, unless they clearly are another."""
    text = text[:_SAMPLE_CHARACTERS]
    scripts = Counter(_script_of(each) for each in text if each.isalpha())
    if scripts["HIRAGANA"] + scripts["KATAKANA"] > scripts.total() / 20:
        return "ja"
    if scripts["CJK"] > scripts.total() / 5:  # One of them is a whole syllable or word.
        return "zh"
    is_latin = scripts["LATIN"] >= scripts.total() / 2
    if is_latin and len(re.findall(r"[^\W\d]{2,}", text)) < _LEAST_WORDS:
        return usual
    ranked = _identifier().rank(text)
    chances = {name: chance for name, chance in ranked if (name in _LATIN) == is_latin}
    best, total = max(chances, key=chances.__getitem__), sum(chances.values())
    if chances[best] > _SURE * total and chances.get(usual, 0) <= _POSSIBLE * total:
        return str(best)
    if is_latin:
        return usual
    raise VoicewrightError(
        "The text's letters do not tell its language. Give it as the reader, such as ru."
    )


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # Late: it takes half a second.

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(LANGUAGES)
    return identifier


def readable(lines: Sequence[Line], language: str, notify: Notify) -> list[Line]:
    """Leave out words in letters whose names the language's reader would say instead."""
    left_out, kept = list[str](), []
    for line in lines:
        parts = []
        for is_foreign, run in groupby(line.text, lambda each: _is_foreign(each, language)):
            word = "".join(run)
            # A single Greek letter is meant to be named, as π is.
            is_foreign &= not (len(word) == 1 and _script_of(word) == "GREEK")
            left_out += [word[:30]] if is_foreign else []
            parts.append(" " if is_foreign else word)
        if has_words(text := " ".join("".join(parts).split())):
            kept.append(replace(line, text=text))
    if left_out:
        listed = ", ".join([*dict.fromkeys(left_out)][:_MOST_NAMED])
        words = Message(
            "This reader cannot read words such as {listed}. Spell them in its own letters, or "
            "choose another reader.",
            listed=listed,
        )
        if not kept:
            raise VoicewrightError(words)
        notify(words)
    return kept


def _is_foreign(character: str, language: str) -> bool:
    if character.isascii() or not character.isalpha():
        return False
    if language in _LATIN:
        return _script_of(character) not in _LATIN_TOO
    return _script_of(character) == "CJK" and language not in ("ja", "zh")


def _script_of(letter: str) -> str:
    return unicodedata.name(letter, "?").split()[0]
