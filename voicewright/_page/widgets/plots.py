"""Draw the page's charts and spectrograms, as markup that needs no script and no request."""

import base64
import io
import math
import wave
from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from infer.audio.notes import midi_of, note_name
from infer.lead.report import Note
from infer.tts.lines import clock
from voicewright._api.conversion.clips import PitchReport
from voicewright._api.history import CheckpointInfo
from voicewright._language import _

Points = Sequence[tuple[float, float]]
_SPECTROGRAM_DB, _SPECTROGRAM_ROWS, _HIGHEST_HZ = 70, 160, 12_000
_COLOURS = np.array([(12, 18, 22), (15, 118, 110), (245, 158, 11), (255, 251, 235)])


def curves(checkpoints: Sequence[CheckpointInfo]) -> str:
    training = [(c.step, c.training_error) for c in checkpoints if c.training_error is not None]
    heldout = [(c.step, c.heldout_error) for c in checkpoints if c.heldout_error is not None]
    if not heldout:
        return ""
    errors, last = [error for _, error in (*training, *heldout)], checkpoints[-1].step
    low, high = min(errors) - 0.005, max(errors) + 0.005

    def place(points: Points) -> Points:
        return [(step / last, (error - low) / (high - low)) for step, error in points]

    kept = [(c.step, c.heldout_error or low) for c in checkpoints if c.kept]
    marks = [
        _line(place(training), "faint"),
        _line(place(heldout), "strong"),
        *(_line([point], "faint dot") for point in place(training)),
        *(_line([point], "strong dot") for point in place(heldout)),
        *(_line([point], "kept dot") for point in place(kept)),
    ]
    keys = {"faint": _("in training"), "strong": _("on unheard audio"), "kept": _("the voice")}
    return _chart(
        _("Error (lower is better)"),
        marks,
        (f"{low:.2f}", f"{high:.2f}"),
        _("step {step}", step=last),
        keys,
    )


def pitch(report: PitchReport) -> str:
    if not any(report.source_hz):
        return ""
    heard = [hz for hz in (*report.source_hz, *report.converted_hz) if hz]
    shown = [*np.percentile(heard, [1, 99]), *(report.voice_hz or ())]
    low, high = math.floor(_midi(min(shown))) - 2, math.ceil(_midi(max(shown))) + 2

    def height(hz: float) -> float:
        return min(1, max(0, (_midi(hz) - low) / (high - low)))

    marks, keys = [], {"faint": _("the clip"), "strong": _("converted")}
    if report.voice_hz:
        bottom, top = height(report.voice_hz[0]), height(report.voice_hz[2])
        size = max(1, 100 * (top - bottom))
        marks.append(
            f'<rect class="band" y="{100 * (1 - top):.1f}" width="100" height="{size:.1f}"/>'
        )
        keys["band"] = _("the voice's range")
    for track, style in ((report.source_hz, "faint"), (report.converted_hz, "strong")):
        for is_voiced, run in groupby(enumerate(track), lambda item: item[1] > 0):
            if is_voiced:
                marks.append(_line([(n / len(track), height(hz)) for n, hz in run], style))
    length = f"{len(report.source_hz) * report.step_seconds:.0f} s"
    return _chart(_("Pitch"), marks, (note_name(low), note_name(high)), length, keys)


def notes(sung: Sequence[tuple[Note, str | None]], off_cents: int) -> str:
    """Draw each note where it is sung, and where its correction puts it."""
    bars = [
        (
            note,
            midi_of(note.name) + note.cents / 100,
            "off" if abs(note.cents) > off_cents else "faint",
        )
        for note, _right in sung
    ]
    bars += [(note, midi_of(right), "strong") for note, right in sung if right]
    heights, start, end = [bar[1] for bar in bars], sung[0][0].start, sung[-1][0].end
    low, high = math.floor(min(heights)) - 1, math.ceil(max(heights)) + 1

    def place(time: float, midi: float) -> tuple[float, float]:
        return (time - start) / (end - start), (midi - low) / (high - low)

    marks = (_line([place(n.start, y), place(n.end, y)], f"{style} bar") for n, y, style in bars)
    keys = {"faint": _("in tune"), "off": _("out of tune"), "strong": _("corrected")}
    scale = note_name(low), note_name(high)
    return _chart(_("Notes"), marks, scale, clock(end), keys, clock(start))


def spectrogram(path: Path) -> str:
    """Return a picture of one of training's short WAV files."""
    with wave.open(str(path)) as file:
        samples, rate = np.frombuffer(file.readframes(-1), "<i2"), file.getframerate()
    picture = base64.b64encode(_spectrogram(samples, rate)).decode()
    return f'<img alt="{escape(_("Its spectrogram"))}" src="data:image/png;base64,{picture}">'


def _spectrogram(samples: np.ndarray, rate: int) -> bytes:
    size = rate // 32
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, size), size)[:: size // 3]
    level_db = 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(size))) + 1e-3)
    # Rows crowd towards the bass, where the harmonics and formants are.
    rows_hz = np.linspace(1, 0, _SPECTROGRAM_ROWS) ** 1.6 * min(rate / 2, _HIGHEST_HZ)
    shares = (
        1 + (level_db - level_db.max()).T[(rows_hz * size / rate).astype(int)] / _SPECTROGRAM_DB
    )
    pixels = np.dstack([np.interp(shares, np.linspace(0, 1, 4), each) for each in _COLOURS.T])
    Image.fromarray(pixels.astype(np.uint8)).save(picture := io.BytesIO(), "PNG")
    return picture.getvalue()


def _midi(hz: float) -> float:
    return 69 + 12 * math.log2(hz / 440)


def _line(points: Points, style: str) -> str:
    """Draw a line on axes from 0 to 1. The last point is given twice, so that a lone one shows."""
    listed = " ".join(f"{100 * x:.2f},{100 * (1 - y):.1f}" for x, y in (*points, *points[-1:]))
    return f'<polyline class="{style}" points="{listed}"/>'


def _chart(
    title: str,
    marks: Iterable[str],
    scale: tuple[str, str],
    end: str,
    keys: dict[str, str],
    start: str = "0",
) -> str:
    shown = escape(title)
    legend = "".join(f'<span class="{style}">{escape(name)}</span>' for style, name in keys.items())
    return (
        f'<figure class="vw-chart"><figcaption><b>{shown}</b>{legend}</figcaption>'
        f'<div class="vw-scale"><span>{scale[1]}</span><span>{scale[0]}</span></div>'
        f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="{shown}">'
        f"{''.join(marks)}</svg>"
        f'<div class="vw-axis"><span>{start}</span><span>{escape(end)}</span></div></figure>'
    )
