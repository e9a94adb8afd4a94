"""Recognise subtitles by their content, and take from them the dialogue with its times."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from infer.tts.lines import (
    THE_TEXT,
    Line,
    check_length,
    clock,
    lines_of_text,
    read_text_file,
    speakable,
    with_words,
)
from runtime.messages import Message, Notify, VoicewrightError

_SUFFIXES = (".srt", ".vtt", ".sbv", ".ass", ".ssa", ".ttml")
# By what stands near their start: the formats that pysubs2 reads as they are.
_WHOLE = {"ass": r"^ *\[(Script Info|Events)\]", "ttml": r"<tt\b[^<>]*w3\.org/ns/ttml"}
_HEAD_CHARACTERS = 2000
# SubRip's and WebVTT's rows of times, right or wrong, and those of YouTube's SubViewer.
_TIMES = re.compile(
    r"(-?\d[\d:.,]*|\S+(?= *-->)) *[-–—]+ ?> *(-?\d[\d:.,]*|\S*)(?: +\S+:\S+)*"
    r"|(-?\d+:\d+:\d+\.\d+), ?(-?\d+:\d+:\d+\.\d+)"
)
_TIME = re.compile(r"(?:(\d{1,2}):|(?=.*[.,]))([0-5]?\d):([0-5]?\d)(?:[.,](\d+))?")
_NO_CUE = re.compile(r"(NOTE|STYLE|REGION|WEBVTT)\b")
# WebVTT's times of single words, its speakers and classes, and a ruby's reading.
_OF_WEBVTT = re.compile(r"<[\d:.]+>|</?(?:v|c|lang|ruby)(?:[. ][^<>]*)?>|<rt>[^<>]*</rt>")
_SOUND = re.compile(r"\[[^\[\]]*\]:?|\([^()]*\):?|（[^（）]*）")
_SPEAKER = re.compile(r"^[-–—> ]*([^\W\d_][\w.'#-]*(?: [\w.'#-]+){0,2}) ?:(?: |$)")
_TOUCH_SECONDS, _SECONDS_A_LETTER, _MOST_NAMED = 0.05, 0.08, 5


@dataclass
class _Cue:
    start: float
    end: float
    rows: list[str]


def lines_of_file(path: Path, notify: Notify) -> list[Line]:
    is_timed = path.suffix.lower() in _SUFFIXES
    return lines_of(read_text_file(path), notify, f"“{path.name}”", is_timed)


def lines_of(text: str, notify: Notify, name: str = THE_TEXT, is_timed: bool = False) -> list[Line]:
    """Return the lines of subtitles, or else of plain text."""
    head = text.lstrip()[:_HEAD_CHARACTERS]
    kind = next((k for k, sign in _WHOLE.items() if re.search(sign, head, re.MULTILINE)), None)
    found = (_times_in(row.strip()) for row in head.splitlines())
    has_times = any(times and all(map(_TIME.fullmatch, times)) for times in found)
    if not (kind or has_times or is_timed or head.startswith("WEBVTT")):
        return lines_of_text(text, name)
    cues = _parsed(text if kind else "".join(_as_subrip(text, name)), kind or "srt", name)
    _unroll(cues)
    if left_out := _leave_out_labels(cues):
        listed = ", ".join([*dict.fromkeys(each[:30] for each in left_out)][:_MOST_NAMED])
        notify(Message("Sounds and speakers' names are not read, such as {listed}.", listed=listed))
    lines = _timed_lines(cues)
    check_length(sum(len(line.text) for line in lines), name)
    return with_words(lines, name)


def _times_in(row: str) -> tuple[str, ...]:
    if not (re.search(r"\d:\d", row := row[:300]) and (found := _TIMES.fullmatch(row))):
        return ()
    return found.group(1, 2) if found[1] else found.group(3, 4)


def _wrong_time(name: str, problem: str) -> VoicewrightError:
    return VoicewrightError(f"{name} has {problem}. Write each as 00:01:02,500 --> 00:01:04,000.")


def _as_subrip(text: str, name: str) -> Iterator[str]:
    """Yield plain cues. pysubs2 takes all that is not a time for words, and guesses at times."""
    rows = [row.strip() for row in text.splitlines()]
    # A row that only looks somewhat like times must not be read out either.
    timed = [
        n for n, row in enumerate(rows) if _times_in(row) or re.search(r"\d:\d.{0,20}-->", row)
    ]
    before = [*filter(None, rows[: timed[0] if timed else 0])]
    is_webvtt = text.lstrip().startswith("WEBVTT")
    is_numbered = bool(before) and before[-1].isdecimal()
    for own, following in pairwise([*timed, len(rows)]):
        times = [_TIME.fullmatch(each) for each in _times_in(rows[own])]
        if not (times and all(times)):
            raise _wrong_time(name, f"a wrong time, “{rows[own][:80]}”")
        body, is_last = rows[own + 1 : following], following == len(rows)
        if is_webvtt and not is_last and body[-2:-1] == [""] and body[-1]:
            body.pop()  # The next cue's identifier.
        elif is_numbered and not is_last:
            body = "\n".join(body).rstrip().split("\n")
            body = body[:-1] if body[-1].isdecimal() else body
        blocks = "\n".join(["", *body]).split("\n\n")
        kept = [
            b for n, b in enumerate(blocks) if not (is_webvtt and n and _NO_CUE.match(b.strip()))
        ]
        # As an entity, a colon cannot be taken for part of a time.
        words = _OF_WEBVTT.sub("", "\n".join(kept)).replace(":", "&#58;").strip()
        stamps = (f"{t[1] or 0}:{t[2]}:{t[3]},{(t[4] or '0')[:3]}" for t in times if t)
        # The empty style keeps a last row of digits from being taken for the next cue's number.
        yield f"{' --> '.join(stamps)}\n{words}{{}}\n\n"


def _parsed(text: str, kind: str, name: str) -> list[_Cue]:
    import pysubs2  # Late: only subtitles need it.

    for row in re.findall(r"^Dialogue:[^,\n]*,([^,\n]*),([^,\n]*)", text, re.MULTILINE):
        if wrong := next((each for each in row if not _TIME.fullmatch(each.strip())), None):
            raise VoicewrightError(f"{name} has a wrong time, “{wrong}”. Write it as 0:01:02.50.")
    try:
        events = pysubs2.SSAFile.from_string(text, format_=kind, keep_html_tags=True)
    except Exception as error:  # Its parsers let every kind of error through.
        raise VoicewrightError(f"{name} is damaged. Export the subtitles again.") from error
    if not events:
        raise _wrong_time(name, "no usable times")
    cues = []
    for each in sorted((e for e in events if e.is_text), key=lambda event: event.start):
        if each.end < each.start:
            raise VoicewrightError(
                f"{name} has a line at {clock(each.start / 1000)} that ends before it starts. "
                "Correct its times."
            )
        rows = (" ".join(row.split()) for row in each.plaintext.replace("&#58;", ":").splitlines())
        cues.append(_Cue(each.start / 1000, each.end / 1000, [*filter(None, rows)]))
    return cues


def _unroll(cues: Sequence[_Cue]) -> None:
    """YouTube shows each row again above the next, and by itself for a moment in between."""
    for before, cue in reversed([*pairwise(cues)]):
        is_rolled = len(cue.rows) > 1 or cue.end - cue.start < _TOUCH_SECONDS
        if (
            is_rolled
            and cue.start - before.end < _TOUCH_SECONDS
            and cue.rows[:1] == before.rows[-1:]
        ):
            del cue.rows[:1]


def _leave_out_labels(cues: Sequence[_Cue]) -> list[str]:
    """Remove what is written for those who cannot hear, and return it."""
    left_out = []

    def noted(found: re.Match[str]) -> str:
        left_out.append(" ".join(found[0].split()))
        return " "

    # A meeting's transcript names the speaker of nearly every cue, and not in capitals.
    named = sum(bool(_SPEAKER.match(cue.rows[0])) for cue in cues if cue.rows)
    names_all = named > max(1, 0.8 * len(cues))
    for cue in cues:
        # Styles may stand around a label.
        plain = re.sub(r"</?(?:[biu]|font)\b(?: \w+=[^<>]*)?>", "", "\n".join(cue.rows))
        cue.rows = [
            _SPEAKER.sub(
                lambda name: noted(name) if names_all or name[1].isupper() else name[0], row
            )
            for row in _SOUND.sub(noted, plain).splitlines()
        ]
    return left_out


def _timed_lines(cues: Sequence[_Cue]) -> list[Line]:
    """A cue without time of its own joins the one before, or else gets the time that it needs."""
    joined: list[_Cue] = []
    for cue in cues:
        if not (rows := [*filter(None, map(speakable, cue.rows))]):
            continue
        last, is_instant = joined[-1] if joined else None, cue.end == cue.start
        if last and (
            cue.start == last.start or (is_instant and cue.start - last.end < _TOUCH_SECONDS)
        ):
            # Some styles draw one line in several layers.
            last.rows += rows if is_instant or rows != last.rows else []
            last.end = max(last.end, cue.end)
        else:
            end = cue.start + 1 + _SECONDS_A_LETTER * len(" ".join(rows)) if is_instant else cue.end
            joined.append(_Cue(cue.start, end, rows))
    return [Line(" ".join(cue.rows), (cue.start, cue.end)) for cue in joined]
