"""Have lines read, and lay them out in time: one after another, or each at its subtitle's time."""

import math
import re
import textwrap
import wave
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from infer.audio.grid import Samples
from infer.audio.waveform import Audio
from infer.tts.lines import Line, clock, has_words, pieces_of, sentences_of
from runtime.files.lazy_array import LazyArray, Spool, blocks, pad_or_trim, part_of
from runtime.messages import Message, Notify, Reporter, VoicewrightError

# It reads a piece of text at a multiple of the chosen speed.
Read = Callable[[str, float], Audio]
RATE = 22_050
# Each new speed starts Piper again, so there are few. Faster than the last is no longer clear.
_SPEAKING_RATES = (1.0, 1.15, 1.35, 1.65, 2.0)
_PAUSE_SECONDS, _EDGE_SECONDS, _SILENT_SHARE = 0.35, 0.04, 0.015
_NOTICED_SECONDS, _MAX_NOTICES = 0.05, 20
_FASTEST_LETTERS_A_SECOND, _DIGIT_LETTERS = 25, 3
# So many letters show a reader's pace, though the rest may go by this much faster.
_PACE_LETTERS, _FASTER = 1500, 1.05
# A stream begins with a piece of at most so many characters, for which a listener waits.
_FIRST_CHARACTERS = 45
_GAIN = 0.9


def write_speech(
    path: Path,
    lines: Sequence[Line],
    read: Read,
    max_seconds: float,
    reporter: Reporter,
    notify: Notify,
) -> float:
    """Write the reading as a WAV file, line by line, and return its seconds."""
    sounds = (
        _timed(lines, read, reporter, notify)
        if lines[0].window
        else _in_turn(lines, read, max_seconds, reporter)
    )
    # Python's own writer, because libsndfile does not say that a disk is full.
    with path.open("wb") as opened, wave.open(opened, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for sound in sounds:
            file.writeframes((32767 * (_GAIN * sound).clip(-1, 1)).round().astype("<i2").tobytes())
            _check_seconds(file.getnframes() / RATE, max_seconds)
        return file.getnframes() / RATE


def refuse_if_too_long(lines: Sequence[Line], speed: float, max_seconds: float) -> None:
    """Refuse what is certainly too long, before any of it is read."""
    ends = [line.window[1] for line in lines if line.window]
    fastest = speed * _FASTEST_LETTERS_A_SECOND * (_SPEAKING_RATES[-1] if ends else 1)
    _check_seconds(max([sum(map(_letters, lines)) / fastest, *ends]), max_seconds)


def _letters(line: Line) -> int:
    """Count the letters that it would have if it were spelt as it is said."""
    return len(line.text) + _DIGIT_LETTERS * sum(map(str.isdecimal, line.text))


def _check_seconds(seconds: float, most: float) -> None:
    if seconds > most:
        raise VoicewrightError(
            "Read aloud, this would last longer than {minutes} minutes. Give a shorter part.",
            minutes=f"{most / 60:g}",
        )


def _in_turn(
    lines: Sequence[Line], read: Read, max_seconds: float, reporter: Reporter
) -> Iterator[Samples]:
    pause = np.zeros(round(_PAUSE_SECONDS * RATE / 2), np.float32)
    total, done, seconds = sum(map(_letters, lines)), 0, 0.0
    for line in reporter.over(lines):
        yield (sound := np.concatenate([pause, _spoken(line, read, 1), pause]))
        done, seconds = done + _letters(line), seconds + len(sound) / RATE
        if done > _PACE_LETTERS:
            _check_seconds(seconds * total / done / _FASTER, max_seconds)


def streamed(lines: Sequence[Line], read: Read, max_seconds: float) -> Iterator[Samples]:
    """Yield the reading a sentence at a time, each with the pause that follows it."""
    pieces, seconds = [each for line in lines for each in sentences_of(line.text)], 0.0
    if len(first := pieces[0]) > _FIRST_CHARACTERS:
        clause = re.match(r".{15,}[,;:，、](?!\d)", first[:_FIRST_CHARACTERS])
        head = clause[0] if clause else textwrap.wrap(first, _FIRST_CHARACTERS)[0]
        # With a comma, the reader's voice does not fall as if the sentence had ended.
        pieces[:1] = [head if clause else f"{head},", first[len(head) :].strip()]
    for piece in filter(has_words, pieces):
        pause = 0 if piece.endswith(",") or piece[-1].isalnum() else _PAUSE_SECONDS
        sound = np.pad(_GAIN * _spoken(Line(piece), read, 1), (0, round(pause * RATE)))
        _check_seconds(seconds := seconds + len(sound) / RATE, max_seconds)
        yield sound


def _timed(
    lines: Sequence[Line], read: Read, reporter: Reporter, notify: Notify
) -> Iterator[Samples]:
    starts, ends = zip(*(line.window for line in lines if line.window), strict=True)
    rooms = np.minimum(ends, [*starts[1:], math.inf]) - starts
    sounds, tried = dict[int, LazyArray](), dict.fromkeys(range(len(lines)), 0.0)
    for rate, part in zip(
        _SPEAKING_RATES, reporter.split([10] + [1] * (len(_SPEAKING_RATES) - 1)), strict=True
    ):
        # No line gets shorter by more than its speaking rate, so a lesser one need not be tried.
        too_long = (n for n, each in sounds.items() if len(each) > rooms[n] * RATE)
        needed = {n: len(sounds[n]) * tried[n] / RATE / rate for n in too_long}
        chosen = [n for n in needed if rate == _SPEAKING_RATES[-1] or needed[n] <= rooms[n]]
        chosen = chosen if sounds else list(tried)
        sounds |= zip(chosen, _read_all([lines[n] for n in chosen], read, rate, part), strict=True)
        tried |= dict.fromkeys(chosen, rate)

    now, overlong = 0, []
    for n, line in enumerate(lines):
        yield from _silence(gap := max(0, round(starts[n] * RATE) - now))
        yield sounds[n][:]
        now += gap + len(sounds[n])
        if (over := len(sounds[n]) / RATE - rooms[n]) > _NOTICED_SECONDS:
            overlong.append(
                Message(
                    "The line at {time}, “{text}”, is {seconds} s too long even when read fast, "
                    "and may delay the next. Shorten it, or give it more time.",
                    time=clock(starts[n]),
                    text=line.text[:40],
                    seconds=f"{over:.1f}",
                )
            )
    yield from _silence(max(0, round(max(ends) * RATE) - now))
    for sentence in overlong[:_MAX_NOTICES]:
        notify(sentence)
    if more := overlong[_MAX_NOTICES:]:
        notify(f"More lines are too long: {len(more)} of them.")


def _read_all(
    lines: Sequence[Line], read: Read, rate: float, reporter: Reporter
) -> list[LazyArray]:
    spool, edges = Spool(), [0]
    for line in reporter.over(lines):
        spool.append(sound := _spoken(line, read, rate))
        edges.append(edges[-1] + len(sound))
    whole = spool.array() if lines else np.zeros(0, np.float32)
    return [part_of(whole, start, stop) for start, stop in pairwise(edges)]


def _spoken(line: Line, read: Read, rate: float) -> Samples:
    """Return the line without the reader's own silence around it."""
    parts = [read(piece, rate).resampled(RATE).samples[:] for piece in pieces_of(line.text)]
    sound, edge = np.concatenate(parts), round(_EDGE_SECONDS * RATE)
    heard = np.flatnonzero(np.abs(sound) >= _SILENT_SHARE * np.abs(sound).max())
    return sound[max(0, heard[0] - edge) : heard[-1] + edge]


def _silence(length: int) -> Iterator[Samples]:
    return blocks(pad_or_trim(np.zeros(0, np.float32), length))
