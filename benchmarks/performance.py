"""Measure how well a voice keeps a performance: its levels, notes, pauses, whispers and timing.

    pip install praat-parselmouth pyloudnorm
    python -m benchmarks.performance VOICE SOURCES [--home FOLDER] [--retrieval 0.75]

SOURCES holds recordings of speech. The command fails if a figure lies beyond its limit.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import librosa
import numpy as np
import parselmouth
import pyloudnorm
import soxr

import voicewright
from benchmarks import takes
from benchmarks.takes import RATE, Wave, at_level, in_turn, level_db, middle

Convert = Callable[..., Wave]
Figures = Iterator[tuple[str, float | np.floating]]
LIMITS = {
    "phrase_db": 2,
    "verse_db": 2,
    "accent_db": 2,
    "loudness_lu": 1,
    "notes_db": 3,
    "note_cents": 50,
    "held_db": 2,
    "pause_db": 0,
    "pause_voiced": 0.05,
    "whisper_voiced": 0.15,
    "sync_ms": 10,
}
NOTES_HZ = (40, 41.2, 49, 55, 82.4, 110, 220, 330, 440, 587, 784, 1047, 1400, 1760, 2093, 2100)


def pitch_hz(samples: Wave, lowest: float = 60, highest: float = 600) -> Wave:
    """Return Praat's pitch for each 10 ms, which is 0 where it hears none."""
    sound = parselmouth.Sound(samples.astype(np.float64), RATE)
    return np.asarray(
        sound.to_pitch_ac(0.01, lowest, pitch_ceiling=highest).selected_array["frequency"]
    )


def levels(convert: Convert, lines: list[Wave]) -> Figures:
    meter = pyloudnorm.Meter(RATE)
    for line in lines:
        steps_db = np.array([-18, -42, -30, -18, -48])
        source, places = in_turn([at_level(line, each) for each in steps_db], 0.4)
        result = convert(source)
        yield "phrase_db", np.ptp([level_db(result[place]) for place in places] - steps_db)
        for take in (at_level(line, -40), 0.99 * np.tanh(at_level(line, -10))):
            before, after = map(meter.integrated_loudness, (take, convert(take)))
            yield "loudness_lu", abs(after - before)
    tune = np.concatenate([takes.note(hz, 0.6) for hz in (196, 220, 247, 220, 165)])
    source, (verse, chorus) = in_turn([at_level(tune, -33), at_level(tune, -18)], 0)
    result = convert(source, pitch="octave")
    yield "verse_db", abs(level_db(result[chorus]) - level_db(result[verse]) - 15)
    steps_db = np.array([-20, -32, -17, -26, -20, -38, -23])
    run = [at_level(takes.note(200 + 15 * n, 0.4), each) for n, each in enumerate(steps_db)]
    source, places = in_turn(run, 0)
    result = convert(source, pitch="octave")
    yield "accent_db", np.ptp([level_db(result[middle(each, 0.08)]) for each in places] - steps_db)


def notes(convert: Convert) -> Figures:
    for vowel in takes.VOWELS:
        source, places = in_turn([takes.note(hz, 1, vowel) for hz in NOTES_HZ], 0.3)
        result, sung_db = convert(source, pitch=0), []
        for hz, place in zip(NOTES_HZ, map(middle, places), strict=True):
            sung_db += [level_db(result[place])] * (55 <= hz <= 1400)
            # Most frames must be right, and one without a pitch is as wrong as can be.
            found_hz = pitch_hz(result[place], max(30, hz / 4), 2.5 * hz).clip(min=1)
            yield "note_cents", np.quantile(np.abs(1200 * np.log2(found_hz / hz)), 0.75)
        yield "notes_db", np.ptp(sung_db)
    for hz, vibrato_cents in ((120, 0), (220, 30), (440, 30)):
        result = convert(takes.note(hz, 9, "a", vibrato_cents), pitch=0)
        tenths = result[RATE // 5 : -RATE // 5].reshape(-1, RATE // 10)
        yield "held_db", np.ptp([level_db(each) for each in tenths])


def pauses(convert: Convert, lines: list[Wave]) -> Figures:
    speech, places = in_turn([at_level(line, -20) for line in lines], 1.5)
    for hum_hz, hum_db, hiss in ((120, -41, 0.3), (50, -35, 0.1), (100, -50, 0), (173, -38, 1)):
        source = speech + takes.room(len(speech), hum_hz, hum_db, hiss)
        result = convert(source)
        for pause in (middle(slice(each.stop, each.stop + 3 * RATE // 2)) for each in places):
            yield "pause_db", level_db(result[pause]) - level_db(source[pause])
            yield "pause_voiced", np.mean(pitch_hz(result[pause]) > 0)


def whispers(convert: Convert, lines: list[Wave]) -> Figures:
    for line in lines:
        yield "whisper_voiced", np.mean(pitch_hz(convert(takes.whispered(line))) > 0)


def timing(converter: voicewright.Converter, line: Wave) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        for name, codec in (("a.mp4", "aac"), ("b.mkv", "flac"), ("c.webm", "libopus")):
            video = takes.write_video(Path(scratch, name), [line], 0.5, codec, lost=(1.5, 1.8))
            for like_source in (False, True):
                options = voicewright.ConvertOptions(like_source=like_source)
                [result] = converter.convert_files(video, Path(scratch, "out"), options)
                yield "sync_ms", abs(takes.delay_ms(*map(takes.as_played, (video, result))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice")
    parser.add_argument("sources", type=Path)
    parser.add_argument("--home", type=Path, help="the data folder that holds the voice")
    parser.add_argument("--retrieval", type=float, default=voicewright.ConvertOptions.retrieval)
    given = parser.parse_args()
    options = voicewright.ConvertOptions(retrieval=given.retrieval)
    workspace = voicewright.Workspace(given.home)
    converter = voicewright.Converter(workspace, given.voice, notify=lambda sentence: None)

    def convert(samples: Wave, **changes: str | float) -> Wave:
        result, rate = converter.convert_array(samples, RATE, replace(options, **changes))  # type: ignore[arg-type]
        return np.asarray(soxr.resample(result, rate, RATE))

    files = librosa.util.find_files(given.sources)
    lines = [librosa.load(file, sr=RATE, duration=4)[0] for file in files[:: -(-len(files) // 4)]]
    figures = [*levels(convert, lines), *notes(convert), *pauses(convert, lines)]
    figures += [*whispers(convert, lines), *timing(converter, lines[0])]
    worst = {name: np.max([value for kind, value in figures if kind == name]) for name in LIMITS}
    for name, value in worst.items():
        print(f"{name}: {value:.2f}" + f", beyond {LIMITS[name]}" * (not value <= LIMITS[name]))
    sys.exit(not all(value <= LIMITS[name] for name, value in worst.items()))


if __name__ == "__main__":
    main()
