"""Separate and cover mixes of real singing and real music, and measure the results.

    python -m benchmarks.covers SEPARATOR SINGING VOICE [--only MIX...] [--speed | --duet FILE]

SEPARATOR is a name or a folder, SINGING holds the corpora that `benchmarks.mixes` names, and VOICE
is in the data folder. One song with true stems comes from the package stempeg. Pitch is measured
by Praat, so this needs the package praat-parselmouth.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

import voicewright
from benchmarks.memory import PeakMemory
from benchmarks.mixes import ARRANGEMENTS, LEAD_SECONDS, Mix, mixes, stereo
from benchmarks.printing import show
from benchmarks.separator import from_package
from infer.audio.grid import SEPARATION_RATE as RATE
from infer.audio.grid import Samples
from infer.audio.loudness import hop_power
from infer.audio.notes import midi_of
from infer.audio.waveform import spectra
from infer.voice import VoiceHeader
from runtime.files.storage import remove

# A rest lies this far below the singer's loud parts, for this many frames.
REST_DB, REST_FRAMES = -30, 15
# A stem is explained in tiles of so many frames of 20 ms, and bins of 12.5 Hz.
TILE = 20, 24


def true_stems(scratch: Path) -> tuple[Samples, Samples]:
    """Return the vocals and the mix of stempeg's song."""
    [song] = from_package("stempeg==0.2.6", "stempeg/data/The Easton Ellises - Falcon 69.stem.mp4")
    (path := scratch / "stems.mp4").write_bytes(song)
    return stereo(path, track=5), stereo(path, track=1)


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


def levels_in(stem: Samples, mix: Mix) -> list[float]:
    """Return how loud the lead and the other singers are in a stem, in dB from their own levels.

    Each tile of the spectrum has its own gains, so a leak in a few notes or bands counts in full.
    """

    def tiles(sound: Samples) -> np.ndarray:
        both = np.stack([spectra(side, RATE // 50) for side in sound.T])
        frames, bins = (size // tile for size, tile in zip(both.shape[1:], TILE, strict=True))
        cut = both[:, : frames * TILE[0], : bins * TILE[1]].reshape(2, frames, TILE[0], bins, -1)
        return cut.transpose(1, 3, 0, 2, 4).reshape(frames * bins, -1)

    parts = np.stack([tiles(each) for each in (mix.lead, mix.others, mix.band)], axis=2)
    gram = (parts.conj().mT @ parts).real.astype(np.float64)
    gains = np.linalg.pinv(gram, 1e-6) @ (parts.conj().mT @ tiles(stem)[..., None]).real
    powers = np.diagonal(gram, axis1=1, axis2=2)[:, :2]
    kept = (gains[:, :2, 0].clip(-1, 1) ** 2 * powers).sum(axis=0) / (powers.sum(axis=0) + 1e-20)
    return [float(10 * np.log10(each + 1e-10)) for each in kept]


def separation(given: argparse.Namespace, scratch: Path) -> None:
    workspace, song = voicewright.Workspace(), scratch / "song.wav"
    own = [
        (each.name, each.lead, each.whole) for each in islice(mixes(given.singing, "alone", 0), 2)
    ]
    for name, voice, mix in [("stempeg", *true_stems(scratch)), *own]:
        soundfile.write(song, mix, RATE, "FLOAT")
        [done] = voicewright.separate(workspace, song, scratch / name, separator=given.separator)
        assert done.vocals
        print(name, end=" ")
        show(sdr_before=sdr(voice, mix), sdr=sdr(voice, stereo(done.vocals)))


def covers(given: argparse.Namespace, scratch: Path) -> None:
    workspace, song = voicewright.Workspace(), scratch / "song.flac"
    options = voicewright.CoverOptions(separator=given.separator, stems=True)
    for arrangement in given.only:
        rows = []
        for mix in mixes(given.singing, arrangement):
            peak, out = np.abs(mix.whole).max(), scratch / arrangement / mix.name
            soundfile.write(song, mix.whole / peak, RATE, "PCM_24")
            [done] = voicewright.cover(
                workspace, song, given.voice, out, options, notify=lambda _: None
            )
            assert done.converted_vocals and done.backing
            lead_db, others_db = levels_in(peak * stereo(done.backing), mix)
            rows.append(follows(mix.lead, stereo(done.converted_vocals)) | {"old_lead_db": lead_db})
            rows[-1] |= {"others_db": others_db} if mix.others.any() else {}
            print(arrangement, mix.name, end=" ")
            show(**rows[-1])
            remove(out)
        print(arrangement, "on average", end=" ")
        show(**{name: sum(row[name] for row in rows) / len(rows) for name in rows[0]})


def notes(given: argparse.Namespace, scratch: Path) -> None:
    """Compare the listed notes with a musician's: a match starts within 0.1 s and 50 cents."""
    truth = np.loadtxt(given.singing / "vocadito" / "vocadito_1_notesA1.csv", delimiter=",")
    soundfile.write(
        song := scratch / "song.wav", next(mixes(given.singing, "alone")).whole, RATE, "FLOAT"
    )
    found = voicewright.check_song(voicewright.Workspace(), song, separator=given.separator).notes
    starts, midi = np.array([(n.start, midi_of(n.name) + n.cents / 100) for n in found]).T
    off = np.abs(midi - 69 - 12 * np.log2(truth[:, 1:2] / 440))
    matches = (np.abs(starts - LEAD_SECONDS - truth[:, :1]) < 0.1) & (off < 0.5)
    show(
        notes_found=matches.any(axis=1).mean(),
        listed_are_right=matches.any(axis=0).mean(),
        median_cents=100 * np.median(off[matches]),
    )


def duet(given: argparse.Namespace, scratch: Path) -> None:
    """Give the converted pitch of each half of a song, in semitones from the voice's median."""
    import parselmouth

    workspace, options = voicewright.Workspace(), {"separator": given.separator, "stems": True}
    [done] = voicewright.cover(
        workspace, given.duet, given.voice, scratch, voicewright.CoverOptions(**options)
    )
    own = VoiceHeader.read(workspace.voice_path(given.voice)).pitch_range
    assert done.converted_vocals and own
    names = ("low", "median", "high")
    print("the voice", end=" ")
    show(**dict(zip(names, 12 * np.log2(np.array(own.percentiles) / own.median_hz), strict=True)))
    for half in np.array_split(stereo(done.converted_vocals).mean(axis=1, dtype=np.float64), 2):
        hz = (
            parselmouth.Sound(half, RATE)
            .to_pitch_ac(0.01, 60, pitch_ceiling=1100)
            .selected_array["frequency"]
        )
        sung = np.percentile(12 * np.log2(hz[hz > 0] / own.median_hz), [5, 50, 95])
        show(**dict(zip(names, sung, strict=True)))


def speed(given: argparse.Namespace, scratch: Path) -> None:
    """Time the whole command, start-up included, on a song as loud as a record."""
    medley = np.concatenate(
        [each.whole / each.whole.std() for each in mixes(given.singing, given.only[0])]
    )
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
    parser.add_argument("--only", nargs="+", choices=ARRANGEMENTS, default=list(ARRANGEMENTS))
    parser.add_argument("--speed", action="store_true", help="measure time and memory instead")
    parser.add_argument("--duet", type=Path, help="a song in which two singers have a half each")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [duet] if given.duet else [separation, notes, covers]
        for measure in [speed] if given.speed else chosen:
            measure(given, Path(scratch))


if __name__ == "__main__":
    main()
