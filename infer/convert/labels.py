"""Read spans from a file of Audacity's labels, and check a list of spans. This needs no torch."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from infer.options import Span
from infer.tts.lines import clock, read_text_file
from runtime.messages import Message, VoicewrightError, sentences

MAX_SPANS = 5000
_TIME = r"\d+(?:[.,]\d*)?"
_ROW = re.compile(rf"({_TIME})\s+({_TIME})(?:\s+(.*))?")
_PITCH = re.compile(r"(?:^|\s)([+\-−]\d+(?:[.,]\d+)?|0|auto|octave)$", re.IGNORECASE)
_AUDIO = re.compile(r".+\.(wav|flac|mp3|m4a|ogg|opus|aiff?|webm|mp4)", re.IGNORECASE)
_QUOTES = '"“”„«»'
_HOW_TO_LABEL = Message(
    "Write a voice, a pitch such as +2, both or nothing. A take's file or the words to say follow "
    "a colon."
)


def read_labels(path: Path, voices: Collection[str], may_name_files: bool = True) -> list[Span]:
    """Return a span for each label. A take's file is found from the labels' own folder."""
    spans = []
    for number, row in enumerate(map(str.strip, read_text_file(path).splitlines()), start=1):
        if not row or row.startswith("\\"):  # Such a row gives the frequencies of the one before.
            continue
        try:
            spans.append(_span(row, voices, path.parent if may_name_files else None))
        except VoicewrightError as error:
            place = Message("In line {number} of “{name}”:", number=number, name=path.name)
            raise VoicewrightError(sentences(place, error)) from error
        _check_count(spans)
    if not spans:
        raise VoicewrightError("“{name}” holds no labels. Export them again.", name=path.name)
    return in_order(spans)


def in_order(spans: Sequence[Span]) -> list[Span]:
    _check_count(spans)
    ordered = sorted(spans, key=lambda each: each.seconds)
    for first, second in pairwise(ordered):
        if second.seconds[0] < first.seconds[1]:
            raise VoicewrightError(
                "The spans at {first} and {second} overlap. Shorten one of them.",
                first=clock(first.seconds[0]),
                second=clock(second.seconds[0]),
            )
    return ordered


def _check_count(spans: Sequence[Span]) -> None:
    if len(spans) > MAX_SPANS:
        raise VoicewrightError("There are more than {most} spans. Give fewer.", most=MAX_SPANS)


def _span(row: str, voices: Collection[str], folder: Path | None) -> Span:
    if not (found := _ROW.fullmatch(row)):
        raise VoicewrightError(
            Message("This is not a start and an end in seconds. Export the labels as a text file.")
        )
    start, end = (each.replace(",", ".") for each in found.group(1, 2))
    given, rest = _split(unicodedata.normalize("NFC", found[3] or ""), voices)
    if not _AUDIO.fullmatch(rest := rest.strip().strip(_QUOTES)):
        return Span(start=start, end=end, text=rest or None, **given)
    if folder is None:
        raise VoicewrightError(Message("A label cannot name a file here. Add that span by hand."))
    return Span(start=start, end=end, take=str(folder / rest.replace("\\", "/")), **given)


def _split(label: str, voices: Collection[str]) -> tuple[dict[str, Any], str]:
    """Return the voice and the pitch that a label begins with, and what follows them."""
    names = {name.casefold(): name for name in voices} | {name: name for name in voices}
    # A voice's name may itself hold a colon, or end as a pitch does.
    for cut in (len(label), *(each.start() for each in reversed([*re.finditer("[:：]", label)]))):
        head, rest = label[:cut].strip(), label[cut + 1 :]
        readings: list[tuple[str, str | None]] = [(head, None)]
        if pitch := _PITCH.search(head):
            readings.append(
                (head[: pitch.start()].strip(), pitch[1].replace(",", ".").replace("−", "-"))
            )
        for typed, setting in readings:
            if (name := names.get(typed) or names.get(typed.casefold())) or not typed:
                return {"voice": name, "pitch": setting}, rest
    if label[0] in _QUOTES or _AUDIO.fullmatch(label):
        return {}, label
    unknown = Message("There is no voice named “{name}”.", name=label.partition(":")[0][:60])
    raise VoicewrightError(sentences(unknown, _HOW_TO_LABEL))
