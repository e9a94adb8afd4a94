"""Translate sentences that were written in English by other processes, or are stored in files.

assets/languages/relayed.txt lists those that are recognised. Any other stays in English.
"""

import functools
import re

from voicewright._language.catalogues import ENGLISH, FOLDER, current_language, translations

# A full stop inside a quoted name ends no sentence.
_SENTENCE = re.compile(r"(?:“[^”]*”|.)+?(?:\.(?= |$)|$) ?", re.DOTALL)
_MOST_SENTENCES = 3


def relayed(words: str) -> str:
    return words if (code := current_language()) == ENGLISH else _relayed(words, code)


def templates() -> list[str]:
    lines = (FOLDER / "relayed.txt").read_text("utf-8-sig").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


@functools.lru_cache(maxsize=2048)
def _relayed(words: str, code: str) -> str:
    """Match the longest run of sentences that one template covers, and go on after it."""
    sentences, done = _SENTENCE.findall(words), ""
    while sentences:
        counts = range(min(len(sentences), _MOST_SENTENCES), 0, -1)
        runs = ((n, _translated("".join(sentences[:n]).rstrip(), code)) for n in counts)
        count, said = next((run for run in runs if run[1]), (1, ""))
        done += (said or sentences[0].rstrip()) + " " * (not said.endswith("。"))
        del sentences[:count]
    return done.rstrip()


def _translated(words: str, code: str) -> str:
    for template, pattern in _patterns():
        if found := pattern.fullmatch(words):
            values = found.groupdict()
            # A placeholder of this name holds words of ours. Any other may hold the user's.
            if "message" in values:
                values["message"] = _relayed(values["message"], code)
            return translations(code).gettext(template).format(**values)
    return ""


@functools.cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    def pattern(template: str) -> re.Pattern[str]:
        quoted = re.sub(r"“\\{(\w+)\\}”", r"“(?P<\1>[^”]*)”", re.escape(template))
        # An unquoted value stays within its sentence.
        return re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>(?:“[^”]*”|(?!\\. )[^“])+?)", quoted))

    # The one with the most words of its own comes first.
    ordered = sorted(templates(), key=lambda each: -len(re.sub(r"{\w+}", "", each)))
    return [(each, pattern(each)) for each in ordered]
