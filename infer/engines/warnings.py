"""Say what about a clip will not convert well."""

from collections.abc import Callable

from infer.audio.rates import FRAME_RATE, VOICED
from infer.effects.tuning import pitch_range, sings_above
from infer.features.frames import ClipFeatures
from infer.features.performance import Performance
from infer.voice import VoiceHeader

# It takes a problem and a cure. The caller knows the name of the file.
Warn = Callable[[str, str], None]
HOLDS_MUSIC = "seems to hold music, which will be lost or sung as babble"

# A fifth beyond the voice's usual range, for a good part of the clip or for a long note.
# Singing may lie another octave above a range of speech.
_FAR, _FAR_SHARE, _FAR_FRAMES = 1.5, 0.2, 10 * FRAME_RATE
# An imported voice knows only its median pitch.
_ASSUMED_SPREAD = 1.5


def unheard(problem: str, cure: str) -> None:
    """Drop a warning."""


def usual_hz(header: VoiceHeader) -> tuple[float, float] | None:
    if not (own := header.pitch_range):
        return None
    spread = _ASSUMED_SPREAD if own.low_hz == own.high_hz else 1
    return own.low_hz / spread, own.high_hz * spread


def warn_of(performance: Performance, moved: ClipFeatures, header: VoiceHeader, warn: Warn) -> None:
    if performance.has_music:
        warn(HOLDS_MUSIC, "If it is a song, make a cover of it instead")
    if not (usual := usual_hz(header)) or not header.config.get("pitched", True):
        return
    low_hz, high_hz = usual
    sung_hz = moved.f0_hz[moved.voicing >= VOICED]
    top_hz = high_hz * _FAR * (2 if sings_above(pitch_range(moved), header.pitch_range) else 1)
    for side, far in (("below", sung_hz < low_hz / _FAR), ("above", sung_hz > top_hz)):
        if far.sum() > min(_FAR_SHARE * len(sung_hz), _FAR_FRAMES):
            warn(
                f"lies far {side} the voice's usual {low_hz:.0f} to {high_hz:.0f} Hz for "
                f"{far.float().mean():.0%} of its notes, which will sound less like the person",
                "Choose another pitch setting, or train the voice on such notes",
            )
