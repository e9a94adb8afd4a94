"""Read a script: a table with a name, a line and perhaps a voice in each row."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from infer.audio.formats import OUTPUT_FORMATS
from infer.tts.lines import Line, check_length, has_words, lines_of_text, read_text_file
from runtime.files.archives import portable
from runtime.messages import Message, Notify, VoicewrightError, sentences

SUFFIXES, MAX_ROWS = (".csv", ".tsv"), 5000
# The columns in their usual order, each with its titles from the surest one on.
_TITLES = {
    "name": ("file", "filename", "file name", "id", "key", "name", "names"),
    "line": ("text", "dialogue", "dialog", "line", "lines"),
    "voice": ("voice", "voices"),
}
_SEPARATORS, _HEAD_ROWS, _NAME_BYTES = "\t;,|", 20, 200
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|\..*", re.IGNORECASE)
_USE_QUOTES = Message("If its line holds a comma, put the line in quotes.")

Table = list[tuple[int, list[str]]]


@dataclass(frozen=True, kw_only=True)
class Row:
    # As a spreadsheet counts.
    number: int
    # Of its file, without the extension, which `format` is if the name had one.
    name: str
    format: str | None
    lines: Sequence[Line]
    voice: str


def failed(number: int, name: str, why: object) -> str:
    start = Message("Row {number}, “{name}”, was not made.", number=number, name=name[:60])
    return sentences(start, why)


def read_script(
    path: Path, voices: Sequence[str], usual_voice: str | None, notify: Notify
) -> list[Row]:
    """Return the rows that can be made, and name the others."""
    check_length(len(text := read_text_file(path)), f"“{path.name}”")
    table, columns, width = _table_in(unicodedata.normalize("NFC", text), path.name)
    if len(table) > MAX_ROWS:
        raise VoicewrightError(f"“{path.name}” has more than {MAX_ROWS} rows. Split it into parts.")
    known = {name.casefold(): name for name in voices} | {name: name for name in voices}
    rows: dict[str, Row] = {}
    for number, cells in table:
        given = {key: "".join(cells[place : place + 1]) for key, place in columns.items()}
        try:
            if any(cells[width:]):
                raise VoicewrightError(sentences(Message("It has too many cells."), _USE_QUOTES))
            row = _row(number, given, known, usual_voice)
            if (first := rows.setdefault(row.name.casefold(), row)) is not row:
                raise VoicewrightError(
                    "Row {number} has that name too. Give each its own.", number=first.number
                )
        except VoicewrightError as error:
            notify(failed(number, given["name"], error))
    if not rows:
        raise VoicewrightError(
            "“{name}” has no row that can be made. Give each a name and a line.", name=path.name
        )
    return [*rows.values()]


def _row(number: int, given: Mapping[str, str], known: Mapping[str, str], usual: str | None) -> Row:
    stem, _, ending = (name := portable(given["name"])).rpartition(".")
    format = ending.lower() if stem and ending.lower() in OUTPUT_FORMATS else None
    name = (stem if format else name).rstrip(". ")
    if not name or _RESERVED.fullmatch(name) or len(name.encode()) > _NAME_BYTES:
        raise VoicewrightError(Message("That is no name for a file. Give a short, plain one."))
    typed = given.get("voice", "")
    if not (voice := (known.get(typed) or known.get(typed.casefold())) if typed else usual):
        if not typed:
            raise VoicewrightError(Message("No voice is given. Name one, as with --voice."))
        unknown = Message("There is no voice named “{name}”.", name=typed[:60])
        raise VoicewrightError(sentences(unknown, _USE_QUOTES))
    lines = lines_of_text(given["line"])
    return Row(number=number, name=name, format=format, lines=lines, voice=voice)


def _table_in(text: str, name: str) -> tuple[Table, dict[str, int], int]:
    """Return the rows below any titles, each column's place, and the number of columns."""
    tables = {each: [*_rows(text, each, name)] for each in _SEPARATORS if each in text}
    for separator, table in tables.items():
        for index, (_, cells) in enumerate(table[:_HEAD_ROWS]):
            if {"name", "line"} <= (columns := _columns(cells)).keys():
                return _unbroken(table[index + 1 :], separator, name), columns, len(cells)
    for separator, table in tables.items():
        # Lines hold commas and semicolons, but a name does not.
        if (
            sum(len(cells) > 1 and not {*cells[0]} & {*"\t;,"} for _, cells in table)
            > len(table) / 2
        ):
            places = {key: place for place, key in enumerate(_TITLES)}
            return _unbroken(table, separator, name), places, len(places)
    raise VoicewrightError(
        "“{name}” is not a table. Save it as CSV, with the columns name, line and voice.", name=name
    )


def _rows(text: str, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            if any(map(has_words, cells)):
                yield number, [each.strip() for each in cells]
    except csv.Error as error:
        raise VoicewrightError(
            f"“{name}” has a cell that is too long. Check its quotes."
        ) from error


def _columns(cells: Sequence[str]) -> dict[str, int]:
    typed = [re.sub(r"[\s_-]+", " ", each.casefold()) for each in cells]
    found = {key: [each for each in titles if each in typed] for key, titles in _TITLES.items()}
    return {key: typed.index(titles[0]) for key, titles in found.items() if titles}


def _unbroken(table: Table, separator: str, name: str) -> Table:
    """Refuse a quote that is left open, since it takes the following rows for its own words."""
    for number, cells in table:
        if any(re.search(rf"\n[^\s,;]+{re.escape(separator)}\S", each) for each in cells):
            raise VoicewrightError(
                "Row {number} of “{name}” opens a quote and does not close it. Close it.",
                number=number,
                name=name,
            )
    return table
