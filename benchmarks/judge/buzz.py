"""Measure how periodic each band of voiced sound is, beside the person's own recordings.

    run buzz --real DIR --converted DIR

Give held-out recordings of a voice, and the same clips converted into that voice with --pitch 0.
Each figure is the median correlation between one pitch period and the next. A converted band that
is far more periodic than the real one should be heard as buzz, and one far less so as hoarseness.
Prints one line of JSON, in which `worst` is the largest difference. Bands that the real recordings
lack are left out.
"""

import argparse
import json
from pathlib import Path

import librosa
import numpy as np
import parselmouth
from scipy import signal

RATE = 96_000  # High, so that a whole number of samples is close enough to any period.
BANDS_HZ = ((100, 1000), (1000, 2000), (2000, 4000), (4000, 7000), (8000, 12000), (12000, 16000))
WINDOW, LAG_TOLERANCE, EMPTY_DB = RATE // 50, 0.02, -65


def correlations(path: Path) -> dict[tuple[int, int], list[float]]:
    audio = librosa.load(path, sr=RATE)[0].astype(np.float64)
    sound = parselmouth.Sound(librosa.resample(audio, orig_sr=RATE, target_sr=16_000), 16_000)
    pitch = sound.to_pitch_ac(time_step=0.02, pitch_floor=60, pitch_ceiling=1100)
    voiced = [
        (t, hz) for t, hz in zip(pitch.xs(), pitch.selected_array["frequency"], strict=True) if hz
    ]
    found = {}
    for band in (each for each in BANDS_HZ if each[1] <= librosa.get_samplerate(path) / 2):
        part = signal.sosfiltfilt(signal.butter(8, band, "bandpass", fs=RATE, output="sos"), audio)
        if 10 * np.log10(np.mean(part**2) / np.mean(audio**2) + 1e-20) < EMPTY_DB:
            continue
        found[band] = []
        for seconds, hz in voiced:
            low, high = (round(RATE / hz * (1 + side * LAG_TOLERANCE)) for side in (-1, 1))
            start = round(seconds * RATE) - (WINDOW + high) // 2
            if start < 0 or start + high + WINDOW > len(part):
                continue
            first = part[start : start + WINDOW]
            later = np.lib.stride_tricks.sliding_window_view(
                part[start + low : start + high + WINDOW], WINDOW
            )
            norms = np.linalg.norm(later, axis=1) * np.linalg.norm(first) + 1e-20
            found[band].append(float((later @ first / norms).max()))
    return found


def periodicity(folder: Path) -> dict[tuple[int, int], float]:
    clips = [correlations(p) for p in sorted(folder.iterdir()) if p.suffix in {".wav", ".flac"}]
    if not clips:
        raise SystemExit(f"no WAV or FLAC files in {folder}")
    pooled = {band: [value for clip in clips for value in clip.get(band, [])] for band in BANDS_HZ}
    return {band: float(np.median(values)) for band, values in pooled.items() if values}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("--real", "--converted"):
        parser.add_argument(name, type=Path, required=True)
    args = parser.parse_args()
    real, made = periodicity(args.real), periodicity(args.converted)
    pairs = {f"{a}-{b}": [round(real[a, b], 2), round(made.get((a, b), 0), 2)] for a, b in real}
    print(json.dumps(pairs | {"worst": round(max(abs(a - b) for a, b in pairs.values()), 2)}))


if __name__ == "__main__":
    main()
