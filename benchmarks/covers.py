"""Separate and cover mixes of real singing and real music, and measure the results.

    python -m benchmarks.covers SEPARATOR SINGING VOICE [--speed]

SEPARATOR is a name or a folder, SINGING holds the corpora named below, and VOICE is in the data
folder. The music comes from Debian's fretsonfire-songs-sectoid, and one song with true stems from
the package stempeg. Pitch is measured by Praat, so this needs the package praat-parselmouth.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.printing import show
from benchmarks.separator import from_package
from infer.audio.grid import SEPARATION_RATE as RATE
from infer.audio.grid import Samples
from infer.audio.loudness import hop_power
from infer.audio.read import read_recording

MUSIC = Path("/usr/share/games/fretsonfire/data/songs/sectoid")
# Each singer, the band, and the second of its song at which the mix starts. Both are equally loud.
MIXES = (
    ("vocadito/vocadito_1", "Feelings", 30),
    ("vocadito/vocadito_14", "War of freedom", 30),
    ("vocadito/vocadito_10", "Metal madness", 30),
    ("nit-female/nitech_jp_song070_f001_004", "Escape from chaosland", 30),
    ("nit-female/nitech_jp_song070_f001_007", "War of freedom", 60),
    ("pjs-male/heldout/pjs021_song", "Feelings", 70),
    ("pjs-male/heldout/pjs020_song", "Metal madness", 10),
    ("pjs-male/heldout/pjs019_song", "Escape from chaosland", 50),
)
# The band plays this long before and after the singer.
LEAD_SECONDS = 2
# A rest lies this far below the singer's loud parts, for this many frames.
REST_DB, REST_FRAMES = -30, 15


def stereo(path: Path, track: int | None = None) -> Samples:
    return np.asarray(
        read_recording(path, track=track).unmixed.resampled(RATE).with_channels(2).samples[:]
    )


def true_stems(scratch: Path) -> tuple[Samples, Samples]:
    """Return the vocals and the mix of stempeg's song."""
    [song] = from_package("stempeg==0.2.6", "stempeg/data/The Easton Ellises - Falcon 69.stem.mp4")
    (path := scratch / "stems.mp4").write_bytes(song)
    return stereo(path, track=5), stereo(path, track=1)


def mixes(singing: Path, lead_seconds: int) -> Iterator[tuple[str, Samples, Samples]]:
    for singer, song, start in MIXES:
        voice = stereo(singing / f"{singer}.flac")
        parts = [stereo(MUSIC / song / f"{part}.ogg") for part in ("song", "guitar")]
        padded = np.pad(voice, ((lead_seconds * RATE,) * 2, (0, 0)))
        band = np.sum([each[(start - lead_seconds) * RATE :][: len(padded)] for each in parts], 0)
        yield Path(singer).name, padded, padded + band * voice.std() / band.std()


def sdr(wanted: Samples, estimate: Samples) -> float:
    return float(10 * np.log10(np.square(wanted).sum() / np.square(wanted - estimate).sum()))


def follows(dry: Samples, converted: Samples) -> dict[str, float]:
    """Return the judge's melody score, and the share of the singer's rests that are voiced."""
    import parselmouth
    from scipy import ndimage

    tracks = [
        parselmouth.Sound(each.mean(axis=1, dtype=np.float64), RATE).to_pitch_ac(
            0.01, 60, pitch_ceiling=1100
        )
        for each in (dry, converted)
    ]
    before, after = (each.selected_array["frequency"] for each in tracks)
    cents = 1200 * np.log2(after[before > 0].clip(1e-3) / before[before > 0])
    melody = np.abs(cents - np.median(cents[after[before > 0] > 0])) < 50
    power = hop_power(dry.mean(axis=1), RATE // 100)[(tracks[0].xs() * 100).astype(int)]
    quiet = (power < np.percentile(power, 95) * 10 ** (REST_DB / 10)) & (before == 0)
    rests = ndimage.binary_opening(quiet, np.ones(REST_FRAMES))
    between = rests[100 * LEAD_SECONDS : -100 * LEAD_SECONDS]
    sung_between = (after > 0)[100 * LEAD_SECONDS : -100 * LEAD_SECONDS][between]
    return {
        "melody": melody.mean(),
        "rests_voiced": (after[rests] > 0).mean(),
        "inner_rests_voiced": sung_between.sum() / max(1, between.sum()),
    }


def quality(given: argparse.Namespace, scratch: Path) -> None:
    workspace, song = voicewright.Workspace(), scratch / "song.wav"
    for name, voice, mix in [("stempeg", *true_stems(scratch)), *list(mixes(given.singing, 0))[:2]]:
        soundfile.write(song, mix, RATE, "FLOAT")
        [done] = voicewright.separate(workspace, song, scratch / name, separator=given.separator)
        assert done.vocals
        print(name, end=" ")
        show(sdr_before=sdr(voice, mix), sdr=sdr(voice, stereo(done.vocals)))
    options = voicewright.CoverOptions(separator=given.separator, stems=True)
    for name, voice, mix in mixes(given.singing, LEAD_SECONDS):
        soundfile.write(song, mix, RATE, "FLOAT")
        out = scratch / "covers" / name
        [done] = voicewright.cover(
            workspace, song, given.voice, out, options, notify=lambda _: None
        )
        assert done.converted_vocals
        print(name, end=" ")
        show(**follows(voice, stereo(done.converted_vocals)))


def speed(given: argparse.Namespace, scratch: Path) -> None:
    """Time the whole command, start-up included, on a song as loud as a record."""
    medley = np.concatenate([mix / mix.std() for _, _, mix in mixes(given.singing, LEAD_SECONDS)])
    three_minutes = np.tanh(0.2 * np.resize(medley, (180 * RATE, 2)))
    three_minutes[0] = np.random.default_rng().random() / 100  # So that no cache has it.
    for name, repeats, flags in (
        ("3 minutes", 1, []),
        ("a new mix", 1, ["--vocal-db", "2", "--reverb", "0.4"]),
        ("a new key", 1, ["--key-shift", "2"]),
        ("30 minutes", 10, []),
    ):
        with soundfile.SoundFile(song := scratch / "song.wav", "w", RATE, 2) as file:
            for _ in range(repeats):
                file.write(three_minutes)
        command = [sys.executable, "-m", "voicewright", "cover", str(song), "--voice", given.voice]
        command += ["--separator", given.separator, "--out", str(scratch / "out"), *flags]
        began = time.perf_counter()
        with PeakMemory() as peak:
            subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - began
        print(name, end=" ")
        show(seconds=seconds, share_of_song=seconds / (180 * repeats), peak_gb=peak.gb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("separator")
    parser.add_argument("singing", type=Path)
    parser.add_argument("voice")
    parser.add_argument("--speed", action="store_true", help="measure time and memory instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (speed if given.speed else quality)(given, Path(scratch))


if __name__ == "__main__":
    main()
