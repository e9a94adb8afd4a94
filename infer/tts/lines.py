"""Turn a text into the lines to be read: without its markup, and with its wrapped rows joined."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from runtime.files.storage import read_text
from runtime.messages import Message, VoicewrightError, about

MAX_CHARACTERS, MAX_FILE_BYTES = 200_000, 2_000_000
THE_TEXT = Message("The text")
# A reader's memory grows with the square of a sentence's length.
_LINE_CHARACTERS = 300
_INLINE = "a|abbr|b|code|del|em|font|i|ins|mark|s|small|span|strong|sub|sup|u"
_APART = (
    "article|blockquote|body|br|center|div|h[1-6]|head|hr|html|li|ol|p|pre|section|speak|table"
    "|tbody|td|th|title|tr|ul"
)
_ATTRIBUTES = r"""(?:\s+[\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+))"""
# People put words into angle brackets too. A tag has a known name, attributes or a slash.
_TAG = re.compile(
    rf"<(?:(?:{_INLINE}|{_APART})\s*|[a-z][\w:-]*(?:{_ATTRIBUTES}+\s*/?|\s*/)|/[a-z][\w:-]*\s*)>"
    r"|<!--[^<>]*-->|<!doctype[^<>]*>",
    re.IGNORECASE,
)
# A terminal's colours stay in what is saved from it.
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()\s]+\)")
# A dash that opens speech, a bullet or a heading's mark. A minus before a number is none of them.
_OPENER = re.compile(r"[-–—]+(?!\d)|[•>]+|[#*]+\s")
_NUMBERED = re.compile(r"\d{1,3}[.)]\s")
# Markdown's marks, the brackets in which Piper would expect phonemes, and angles as quotes.
_MARKS = re.compile(r"(?<![\d*])\*+|\*+(?!\d)|[_`\[\]{}]|(?<!<)<+(?=[^\W\d])|(?<=[^\s\d>])>+")
_FINISHED = re.compile(r"[.!?…:。！？][\"'”’»)]*$")
# An editor wraps no row that is shorter than this, or than this share of its paragraph's longest.
_WRAPPED_CHARACTERS, _WRAPPED_SHARE = 24, 0.6
_SENTENCE_END = re.compile(
    r"(?<!\b[MDS][rst]\.)(?<!\bMrs\.)(?<!\bProf\.)(?<!\b\w\.)(?<=[.!?…]) |(?<=[。！？])"
)
_SAVE_AS_UTF8 = Message("Save it as plain text, and choose UTF-8 as the encoding")


@dataclass(frozen=True)
class Line:
    text: str
    # A subtitle has its own start and end, in seconds. Other lines follow one another.
    window: tuple[float, float] | None = None


def lines_of_text(text: str, name: str = THE_TEXT) -> list[Line]:
    check_length(len(text), name)
    rows = (row.strip() for row in _without_tags(text).splitlines())
    blocks = (list(block) for is_text, block in groupby(rows, bool) if is_text)
    paragraphs = (speakable(each) for block in blocks for each in _unwrapped(block))
    return with_words([Line(piece) for each in paragraphs for piece in pieces_of(each)], name)


def _unwrapped(rows: Sequence[str]) -> Iterator[str]:
    """Join the rows that an editor has broken. A list's items and a heading stay apart."""
    least = max(_WRAPPED_CHARACTERS, _WRAPPED_SHARE * max(map(len, rows)))
    is_prose = any(_FINISHED.search(row[-9:]) for row in rows)
    parts = [rows[0]]
    for before, row in pairwise(rows):
        is_cut = is_prose and len(before) >= least and not _FINISHED.search(before[-9:])
        is_item = _OPENER.match(row) or _NUMBERED.match(row) or before.startswith("#")
        if is_item or not (row[0].islower() or is_cut):
            yield "".join(parts)
            parts = []
        elif row[0].islower() and re.fullmatch(r"[^\W\d][-‐\xad]", before[-2:]):
            parts[-1] = parts[-1][:-1]
        else:
            parts.append(" ")
        parts.append(row)
    yield "".join(parts)


def sentences_of(paragraph: str) -> list[str]:
    """Cut a paragraph after its sentences, and within those that are too long for a reader."""
    sentences = _SENTENCE_END.split(paragraph)
    return [part for each in sentences for part in textwrap.wrap(each, _LINE_CHARACTERS)]


def pieces_of(paragraph: str) -> list[str]:
    """Cut a paragraph into few pieces of bounded length."""
    pieces = [""]
    for sentence in sentences_of(paragraph):
        if len(pieces[-1]) + len(sentence) > _LINE_CHARACTERS:
            pieces.append("")
        pieces[-1] = f"{pieces[-1]} {sentence}".strip()
    return list(filter(has_words, pieces))


def clock(seconds: float, decimals: int = 1) -> str:
    minutes, rest = divmod(round(seconds, decimals), 60)
    return f"{int(minutes)}:{rest:0{3 + decimals}.{decimals}f}"


def read_text_file(path: Path) -> str:
    if not path.is_file():
        raise VoicewrightError(f"“{path}” is not a file. Check the spelling of the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise VoicewrightError(
            f"“{path.name}” is larger than {MAX_FILE_BYTES / 1e6:g} MB. Split it into parts."
        )
    refusal = VoicewrightError(
        about(path.name, Message("is not plain text in UTF-8"), _SAVE_AS_UTF8)
    )
    try:
        text = read_text(path)
    except ValueError as error:
        raise refusal from error
    if "\0" in text or text.startswith(("{\\rtf", "%PDF")):
        raise refusal
    return "\n".join(_COLOUR.sub("", text).splitlines())


def speakable(row: str) -> str:
    """Leave out markup and emoji, whose names a reader would say."""
    plain = html.unescape(_without_tags(row)).strip()
    plain = plain[opener.end() :] if (opener := _OPENER.match(plain)) else plain
    plain = unicodedata.normalize("NFC", _MARKS.sub(" ", plain))
    # Some symbols stand for letters, as ℃ and № do.
    spelt = (
        unicodedata.normalize("NFKC", c) if unicodedata.category(c) == "So" else c for c in plain
    )
    return " ".join("".join(filter(_is_read, "".join(spelt))).split())


def _without_tags(text: str) -> str:
    closed = {*re.findall(r"</([\w:-]+)>", text)}
    text = re.sub(r"<([\w:-]+)>", lambda tag: f"</{tag[1]}>" if tag[1] in closed else tag[0], text)
    return _TAG.sub(_space_for, _LINK.sub(r"\1", _COLOUR.sub("", text)))


def _space_for(tag: re.Match[str]) -> str:
    return "" if re.match(rf"</?({_INLINE})\b", tag[0], re.IGNORECASE) else " "


def _is_read(character: str) -> bool:
    kind = unicodedata.category(character)
    is_symbol = kind in ("So", "Sk", "Me") or "\ufe00" <= character <= "\ufe0f"
    return character in "°´" or character.isspace() or not (is_symbol or kind.startswith("C"))


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def with_words(lines: list[Line], name: str) -> list[Line]:
    if not (spoken := [line for line in lines if has_words(line.text)]):
        raise VoicewrightError(
            "{text} has no words to read. Emoji and markup are not read.", text=name
        )
    return spoken


def check_length(characters: int, name: str) -> None:
    if characters > MAX_CHARACTERS:
        raise VoicewrightError(
            f"{name} has more than {MAX_CHARACTERS} characters. Split it into shorter parts."
        )
