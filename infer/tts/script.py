"""Turn typed text, a text file or subtitles into the lines to be read."""

import html
import re
import textwrap
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from runtime.files.storage import read_text
from runtime.messages import Message, VoicewrightError, about

MAX_CHARACTERS, MAX_FILE_BYTES = 200_000, 2_000_000
# A reader's memory grows with the square of a sentence's length.
_LINE_CHARACTERS = 300
_SUBTITLES = {".srt": "srt", ".vtt": "vtt"}
_TAG = re.compile(r"</?[A-Za-z][\w:-]*(\s[^<>]*)?/?>")
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()\s]+\)")
# A dash that opens speech, a bullet or a heading's mark. A minus before a number is none of them.
_OPENER = re.compile(r"^\s*([-–—]+(?!\d)|[•>]+|#+\s)", re.MULTILINE)
# Markdown's marks, and the brackets in which Piper would expect phonemes.
_MARKS = re.compile(r"(?<![\d*])\*+|\*+(?!\d)|[_`\[\]{}]")
_SENTENCE_END = re.compile(r"(?<=[.!?…]) |(?<=[。！？])")
_THE_TEXT = Message("The text")
_SAVE_AS_UTF8 = Message("Save it as plain text, and choose UTF-8 as the encoding")


@dataclass(frozen=True)
class Line:
    text: str
    # A subtitle has its own start and end, in seconds. Other lines follow one another.
    window: tuple[float, float] | None = None


def lines_of_text(text: str, name: str = _THE_TEXT) -> list[Line]:
    _check_length(len(text), name)
    paragraphs: list[list[str]] = []
    for row in _speakable(text).splitlines():
        # An editor's hard wrap goes on in lower case. A list's next item or a verse does not.
        if paragraphs and row.strip()[:1].islower():
            paragraphs[-1].append(row)
        else:
            paragraphs.append([row])
    joined = (" ".join(" ".join(rows).split()) for rows in paragraphs)
    return _checked([Line(piece) for each in joined for piece in pieces_of(each)], name)


def lines_of_file(path: Path) -> list[Line]:
    text, name = read_text_file(path), f"“{path.name}”"
    # Notepad saves subtitles as "film.srt.txt".
    looks_timed = re.match(r"\s*\d+\s+[\d:,.]+ *-->", text)
    kind = _SUBTITLES.get(path.suffix.lower(), "srt" if looks_timed else None)
    return _subtitles(text, kind, name) if kind else lines_of_text(text, name)


def pieces_of(paragraph: str) -> list[str]:
    """Cut a paragraph into pieces of bounded length, after sentences where it can."""
    pieces = [""]
    for sentence in _SENTENCE_END.split(paragraph):
        for part in textwrap.wrap(sentence, _LINE_CHARACTERS):
            if len(pieces[-1]) + len(part) > _LINE_CHARACTERS:
                pieces.append("")
            pieces[-1] = f"{pieces[-1]} {part}".strip()
    return list(filter(_has_words, pieces))


def clock(seconds: float, decimals: int = 1) -> str:
    minutes, rest = divmod(round(seconds, decimals), 60)
    return f"{int(minutes)}:{rest:0{3 + decimals}.{decimals}f}"


def _subtitles(text: str, kind: str, name: str) -> list[Line]:
    import pysubs2  # Late: only subtitles need it.

    lines, events = [], pysubs2.SSAFile.from_string(text, format_=kind)
    # The parser takes a row of times that it cannot read for words, or leaves it out.
    rows = [row.strip() for row in text.splitlines() if "->" in row and re.search(r"\d:\d", row)]
    if len(rows) != len(events) or not events:
        unread = (row for row in rows if not pysubs2.SSAFile.from_string(row, format_=kind))
        problem = f"a wrong time, “{wrong}”" if (wrong := next(unread, "")) else "no usable times"
        raise VoicewrightError(
            f"{name} has {problem}. Write each as 00:01:02,500 --> 00:01:04,000."
        )
    for event in sorted(events):
        window = event.start / 1000, event.end / 1000
        if event.end <= event.start:
            raise VoicewrightError(
                f"{name} has a line at {clock(window[0])} that ends before it starts. "
                "Correct its times."
            )
        lines.append(Line(" ".join(_speakable(event.plaintext).split()), window))
    _check_length(sum(len(line.text) for line in lines), name)
    return _checked(lines, name)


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
    return "\n".join(text.splitlines())


def _speakable(text: str) -> str:
    """Leave out markup and emoji, whose names a reader would say."""
    plain = html.unescape(_TAG.sub(_space_for, _LINK.sub(r"\1", text)))
    plain = unicodedata.normalize("NFC", _MARKS.sub(" ", _OPENER.sub("", plain)))
    # Some symbols stand for letters, as ℃ and № do.
    spelt = (
        unicodedata.normalize("NFKC", c) if unicodedata.category(c) == "So" else c for c in plain
    )
    return "".join(filter(_is_read, "".join(spelt)))


def _space_for(tag: re.Match[str]) -> str:
    return "" if re.match(r"</?(b|i|u|em|strong|span|font|a)\b", tag[0], re.IGNORECASE) else " "


def _is_read(character: str) -> bool:
    kind = unicodedata.category(character)
    is_symbol = kind in ("So", "Sk", "Me") or "\ufe00" <= character <= "\ufe0f"
    return character in "°´" or character.isspace() or not (is_symbol or kind.startswith("C"))


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _checked(lines: list[Line], name: str) -> list[Line]:
    if not (spoken := [line for line in lines if _has_words(line.text)]):
        raise VoicewrightError(
            "{text} has no words to read. Emoji and markup are not read.", text=name
        )
    return spoken


def _check_length(characters: int, name: str) -> None:
    if characters > MAX_CHARACTERS:
        raise VoicewrightError(
            f"{name} has more than {MAX_CHARACTERS} characters. Split it into shorter parts."
        )
