"""Have lines read, and lay them out in time: one after another, or each at its subtitle's time."""

import math
import wave
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from infer.audio.rates import Samples
from infer.audio.waveform import Audio
from infer.reading.script import Line, clock, pieces_of
from runtime.errors import Notify, VoicewrightError
from runtime.files.rows import Rows, blocks, collect, pad_or_trim, part_of
from runtime.progress import Meter

# It reads a piece of text at a multiple of the chosen speed.
Read = Callable[[str, float], Audio]
RATE = 22_050
# Each new speed starts Piper again, so there are few. Faster than the last is no longer clear.
_HASTES = (1.0, 1.15, 1.35, 1.65, 2.0)
_PAUSE_SECONDS, _EDGE_SECONDS, _SILENT_SHARE = 0.35, 0.04, 0.015
_NOTICED_SECONDS, _MAX_NOTICES = 0.05, 20
_FASTEST_CHARACTERS_A_SECOND = 25
_GAIN = 0.9


def write_reading(
    path: Path, lines: Sequence[Line], read: Read, max_seconds: float, meter: Meter, notify: Notify
) -> None:
    """Write the reading as a WAV file. It is never held in memory as a whole."""
    sounds = (_timed if lines[0].window else _in_turn)(lines, read, meter, notify)
    # Python's own writer, because libsndfile does not say that a disk is full.
    with path.open("wb") as opened, wave.open(opened, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for sound in sounds:
            file.writeframes((32767 * (_GAIN * sound).clip(-1, 1)).round().astype("<i2").tobytes())
            _check_seconds(file.getnframes() / RATE, max_seconds)


def refuse_if_too_long(lines: Sequence[Line], speed: float, max_seconds: float) -> None:
    """Refuse what is certainly too long, before any of it is read."""
    least = sum(len(line.text) for line in lines) / (speed * _FASTEST_CHARACTERS_A_SECOND)
    _check_seconds(max([line.window[1] for line in lines if line.window] or [least]), max_seconds)


def _check_seconds(seconds: float, most: float) -> None:
    if seconds > most:
        raise VoicewrightError(
            f"Read aloud, this would last longer than {most / 60:g} minutes. Give a shorter part."
        )


def _in_turn(lines: Sequence[Line], read: Read, meter: Meter, notify: Notify) -> Iterator[Samples]:
    pause = np.zeros(round(_PAUSE_SECONDS * RATE / 2), np.float32)
    for line in meter.over(lines):
        yield np.concatenate([pause, _spoken(line, read, 1), pause])


def _timed(lines: Sequence[Line], read: Read, meter: Meter, notify: Notify) -> Iterator[Samples]:
    starts, ends = zip(*(line.window for line in lines if line.window), strict=True)
    rooms = np.minimum(ends, [*starts[1:], math.inf]) - starts
    sounds, tried = dict[int, Rows](), dict.fromkeys(range(len(lines)), 0.0)
    for haste, part in zip(_HASTES, meter.split([10] + [1] * (len(_HASTES) - 1)), strict=True):
        # No line gets shorter by more than its haste, so a lesser one need not be tried.
        needed = {
            n: len(each) * tried[n] / RATE
            for n, each in sounds.items()
            if len(each) > rooms[n] * RATE
        }
        chosen = [
            n
            for n, seconds in needed.items()
            if haste == _HASTES[-1] or seconds <= haste * rooms[n]
        ]
        chosen = chosen if sounds else list(tried)
        sounds |= zip(chosen, _read_all([lines[n] for n in chosen], read, haste, part), strict=True)
        tried |= dict.fromkeys(chosen, haste)

    now, overlong = 0, []
    for n, line in enumerate(lines):
        yield from _silence(gap := max(0, round(starts[n] * RATE) - now))
        yield sounds[n][:]
        now += gap + len(sounds[n])
        if (over := len(sounds[n]) / RATE - rooms[n]) > _NOTICED_SECONDS:
            overlong.append(
                f"The line at {clock(starts[n])}, “{line.text[:40]}”, is {over:.1f} s too long "
                "even when read fast, and may delay the next. Shorten it, or give it more time."
            )
    yield from _silence(max(0, round(max(ends) * RATE) - now))
    for sentence in overlong[:_MAX_NOTICES]:
        notify(sentence)
    if more := overlong[_MAX_NOTICES:]:
        notify(f"More lines are too long: {len(more)} of them.")


def _read_all(lines: Sequence[Line], read: Read, haste: float, meter: Meter) -> list[Rows]:
    lengths: list[int] = []

    def each() -> Iterator[Samples]:
        for line in meter.over(lines):
            lengths.append(len(sound := _spoken(line, read, haste)))
            yield sound

    whole = collect(each()) if lines else np.zeros(0, np.float32)
    return [
        part_of(whole, stop - n, stop) for n, stop in zip(lengths, np.cumsum(lengths), strict=True)
    ]


def _spoken(line: Line, read: Read, haste: float) -> Samples:
    """Return the line without the reader's own silence around it."""
    parts = [read(piece, haste).resampled(RATE).samples[:] for piece in pieces_of(line.text)]
    sound, edge = np.concatenate(parts), round(_EDGE_SECONDS * RATE)
    heard = np.flatnonzero(np.abs(sound) >= _SILENT_SHARE * np.abs(sound).max())
    return sound[max(0, heard[0] - edge) : heard[-1] + edge]


def _silence(length: int) -> Iterator[Samples]:
    return blocks(pad_or_trim(np.zeros(0, np.float32), length))
