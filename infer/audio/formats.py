"""List the kinds of file that a result can be saved as."""

from dataclasses import dataclass

from infer.audio.grid import rate_at_least

_MPEG_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_AAC_RATES = (*_MPEG_RATES, 64_000, 88_200, 96_000)
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
USUAL_FORMAT = "wav"
LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000


@dataclass(frozen=True)
class OutputFormat:
    container: str
    codec: str
    # None for a lossless codec, which takes any rate.
    rates: tuple[int, ...] | None = None
    bits_per_channel: int = 0
    # The tag that holds a result's seal.
    checksum_tag: str = "encoded_by"
    max_channels: int = 8
    # The start of FFmpeg's name for the decoder of such a source.
    decoder: str = ""

    def rate_for(self, own: int) -> int:
        """Return the format's lowest sample rate that loses nothing, or else its highest."""
        return rate_at_least(own, self.rates or (own,))


# By the file's extension.
OUTPUT_FORMATS = {
    "wav": OutputFormat("wav", "pcm_s16le", max_channels=64),
    "flac": OutputFormat("flac", "flac", decoder="flac"),
    "mp3": OutputFormat("mp3", "libmp3lame", _MPEG_RATES, 128_000, max_channels=2, decoder="mp3"),
    "opus": OutputFormat("opus", "libopus", _OPUS_RATES, 80_000, decoder="opus"),
    "m4a": OutputFormat("mp4", "aac", _AAC_RATES, 128_000, "description", decoder="aac"),
    "ogg": OutputFormat("ogg", "vorbis", (*_AAC_RATES, 176_400, 192_000), decoder="vorbis"),
}


def format_like(decoder: str, sample_rate: int | None) -> str:
    """Return the format of a source with that decoder, or WAV if we cannot write that."""
    for name, kind in OUTPUT_FORMATS.items():
        if kind.decoder and decoder.startswith(kind.decoder):
            return name if sample_rate in (None, kind.rate_for(sample_rate or 0)) else USUAL_FORMAT
    return USUAL_FORMAT
