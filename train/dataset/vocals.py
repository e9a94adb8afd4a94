"""Take the music out of a recording before it is sliced, if it has any."""

from collections.abc import Callable

from infer.audio.channels import downmix
from infer.audio.waveform import Audio
from infer.effects.leaks import without_leaks
from infer.separation.protocol import Separator
from infer.separation.stems import vocals_of
from runtime.errors import UnusableAudio
from runtime.progress import Meter
from train.dataset.check import listen
from train.dataset.slicing import level_recording
from train.options import Cleaning

OpenSeparator = Callable[[], Separator]


def has_music(audio: Audio, name: str) -> bool:
    """Tell whether `check` would call this recording music."""
    flaw = listen(level_recording(audio, name, Cleaning()), name).background
    return flaw is not None and flaw.cause == "music"


def singing_in(song: Audio, name: str, separator: OpenSeparator, meter: Meter) -> Audio:
    """Return the vocals of [time, channels] in mono, with silence where nobody sings."""
    if (sung := without_leaks(vocals_of(song, separator(), meter), song)) is None:
        raise UnusableAudio(name, "no-singing", "holds music and no voice", "Leave it out")
    return downmix(sung).audio
