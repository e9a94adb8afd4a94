"""Mix real singers with real music, and give them a harmony, doubles or a reverb.

The music comes from Debian's fretsonfire-songs-sectoid. Praat makes the other singers.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import signal

from infer.audio.grid import SEPARATION_RATE as RATE
from infer.audio.grid import Samples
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
_LATE_SECONDS, _REVERB_SECONDS = 0.015, 1.8


@dataclass(frozen=True)
class Arrangement:
    # Each other singer's semitones and dB from the lead, and their side, from -1 to 1.
    others: tuple[tuple[float, float, float], ...] = ()
    reverb_db: float | None = None


ARRANGEMENTS = {
    "alone": Arrangement(),
    "third": Arrangement(((4, -4, 0),)),
    "fifth": Arrangement(((7, -4, 0),)),
    "third-below-panned": Arrangement(((-3, -6, 0.8),)),
    "fifth-panned": Arrangement(((7, -9, -0.8),)),
    "doubles": Arrangement(((0.12, -6, 0.8), (-0.12, -6, -0.8))),
    "reverb": Arrangement(reverb_db=-6),
    "third-reverb": Arrangement(((3, -6, 0),), -9),
}


@dataclass(frozen=True, kw_only=True)
class Mix:
    name: str
    lead: Samples
    others: Samples
    band: Samples
    whole: Samples


@functools.lru_cache(maxsize=2)
def _band(song: str) -> Samples:
    guitar, rest = (stereo(MUSIC / song / f"{part}.ogg") for part in ("guitar", "song"))
    return np.asarray(guitar[: len(rest)] + rest[: len(guitar)])


def stereo(path: Path, track: int | None = None) -> Samples:
    return np.asarray(
        read_recording(path, track=track).unmixed.resampled(RATE).with_channels(2).samples[:]
    )


def mixes(singing: Path, arrangement: str, lead_seconds: int = LEAD_SECONDS) -> Iterator[Mix]:
    chosen = ARRANGEMENTS[arrangement]
    for singer, song, start in MIXES:
        voice = stereo(singing / f"{singer}.flac")
        lead = np.pad(voice, ((lead_seconds * RATE,) * 2, (0, 0)))
        band = _band(song)[(start - lead_seconds) * RATE :][: len(lead)]
        band, others = band * voice.std() / band.std(), np.zeros_like(lead)
        for number, (semitones, gain_db, side) in enumerate(chosen.others, 1):
            sung = np.roll(_moved(lead[:, 0], semitones), round(number * _LATE_SECONDS * RATE))
            others += sung[:, None] * np.sqrt([1 - side, 1 + side]) * 10 ** (gain_db / 20)
        whole = lead + others + band
        if chosen.reverb_db is not None:
            whole += _reverb(lead + others) * 10 ** (chosen.reverb_db / 20)
        yield Mix(name=Path(singer).name, lead=lead, others=others, band=band, whole=whole)


def _moved(voice: Samples, semitones: float) -> Samples:
    """Return the same words at the same level on another note, with the same formants."""
    import parselmouth
    from parselmouth.praat import call

    sound = parselmouth.Sound(voice.astype(np.float64), RATE)
    manipulation = call(sound, "To Manipulation", 0.01, 60, 1100)
    tier = call(manipulation, "Extract pitch tier")
    call(tier, "Multiply frequencies", sound.xmin, sound.xmax, 2 ** (semitones / 12))
    call([tier, manipulation], "Replace pitch tier")
    [moved] = call(manipulation, "Get resynthesis (overlap-add)").values
    return np.asarray(moved * voice.std() / moved.std(), np.float32)


def _reverb(dry: Samples) -> Samples:
    """Return only the reverb, as loud as the dry sound."""
    times = np.arange(round(_REVERB_SECONDS * RATE))[:, None] / RATE
    noise = np.random.default_rng(1).standard_normal((len(times), 2))
    wet = signal.fftconvolve(dry, noise * 1e-3 ** (times / _REVERB_SECONDS), axes=0)[: len(dry)]
    return np.asarray(wet * dry.std() / wet.std(), np.float32)
