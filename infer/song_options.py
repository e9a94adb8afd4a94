"""Declare and check what a user can choose about separating a song, and about a cover."""

from dataclasses import dataclass, fields

from infer.options import ConvertOptions, separator_choice, separator_option
from runtime.validation import check_options, document_options, option, option_like


@document_options
@dataclass(frozen=True, kw_only=True)
class CoverOptions:
    """These options say how to make a cover. A wrong one raises `VoicewrightError`."""

    separator: str = separator_option()
    key_shift: int = option(
        0,
        "Moves the voice and the band together, in semitones. The tempo stays.",
        within=(-12, 12),
        label="key shift in semitones",
    )
    octave: int | None = option(
        None, "Moves the voice alone. By default, to the octave that suits it.", within=(-3, 3)
    )
    vocal_db: float = option(
        0.0,
        "At 0, the new vocal is as loud as the old one was.",
        within=(-12, 12),
        label="vocal's level in dB",
    )
    reverb: float = option(0.2, "0 is dry, and 1 is a hall.", within=(0, 1))
    stems: bool = option(False, "Also write the vocals, the backing and the converted vocals.")
    autotune: str | None = option(
        None, "The key after the shift, such as 'F# minor', or chromatic."
    )
    autotune_strength: float = option_like(ConvertOptions, "autotune_strength")
    formant_shift: float = option_like(ConvertOptions, "formant_shift")
    breathiness: float = option_like(ConvertOptions, "breathiness")
    retrieval: float = option_like(ConvertOptions, "retrieval")
    protect: float = option_like(ConvertOptions, "protect")
    loudness_mix: float = option_like(ConvertOptions, "loudness_mix")
    pitch_method: str | None = option_like(ConvertOptions, "pitch_method")
    speaker: str | int | None = option_like(ConvertOptions, "speaker")
    seed: int = option_like(ConvertOptions, "seed")
    device: str = option_like(ConvertOptions, "device")
    format: str | None = option_like(ConvertOptions, "format")
    track: int | None = option_like(ConvertOptions, "track")
    like_source: bool = option(False, "Keep the song's format and tags. A video stays a video.")
    keep_folders: bool = option_like(ConvertOptions, "keep_folders")

    def __post_init__(self) -> None:
        check_options(self)
        object.__setattr__(self, "separator", separator_choice(self.separator))
        checked = self._for_conversion()
        object.__setattr__(self, "device", checked.device)

    def _for_conversion(self) -> ConvertOptions:
        return ConvertOptions(**{name: getattr(self, name) for name in SHARED_OPTIONS})

    def _for_engine(self) -> ConvertOptions:
        """Return only the options that change the converted vocals."""
        sound = (name for name in SHARED_OPTIONS if name not in _OF_THE_FILE)
        return ConvertOptions(**{name: getattr(self, name) for name in sound})


SHARED_OPTIONS = sorted(
    {f.name for f in fields(CoverOptions)} & {f.name for f in fields(ConvertOptions)}
)
_OF_THE_FILE = ("format", "like_source", "keep_folders", "device")
