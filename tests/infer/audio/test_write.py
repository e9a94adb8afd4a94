import av
import numpy as np
import pytest
from scipy import signal

import voicewright
from infer.audio import write
from infer.audio.formats import OUTPUT_FORMATS
from infer.audio.read import decode
from infer.audio.waveform import Audio
from tests.helpers.support import measured_pitch_hz, read_audio, rms, sung, write_audio
from voicewright import ConvertOptions, VoicewrightError


@pytest.mark.parametrize(
    ("format", "codec", "rate"),
    [
        ("wav", "pcm_s16le", 44_100),
        ("flac", "flac", 96_000),
        ("mp3", "mp3float", 44_100),
        ("opus", "opus", 48_000),
        ("m4a", "aac", 22_050),
    ],
)
def test_each_format_is_tagged_and_in_time(trained_once, tmp_path, format, codec, rate):
    clip, options = write_audio(tmp_path / "録音.wav", sung(1, 220)), {"format": format}
    [plain] = voicewright.convert(trained_once, clip, "Ada", tmp_path / "plain")
    [path] = voicewright.convert(
        trained_once, clip, "Ada", tmp_path / "out", ConvertOptions(sample_rate=rate, **options)
    )
    assert path.name == f"録音.{format}"
    with av.open(str(path)) as container:
        track = container.streams.audio[0]
        assert (track.codec_context.name, track.sample_rate) == (codec, rate)
        assert "Voice-converted" in (container.metadata | track.metadata)["comment"]
    result, reference = decode(path, pytest.fail), read_audio(plain).resampled(16_000).samples
    # AAC fills its last frame.
    assert -1e-9 <= result.seconds - 1 <= (0.05 if format == "m4a" else 1e-9)
    assert measured_pitch_hz(result) == pytest.approx(220, rel=0.02)
    assert rms(result.resampled(16_000).samples[:16_000] - reference) < 0.3 * rms(reference)


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
@pytest.mark.parametrize("rate", [8_000, 48_000])
def test_nothing_clips_even_after_a_lossy_codec(tmp_path, format, rate):
    square = 3 * signal.square(np.arange(rate) * 2 * np.pi * 311 / rate).astype("f")
    write.write_audio(path := tmp_path / f"a.{format}", Audio(square, rate))
    assert 0.6 < np.abs(decode(path, pytest.fail).samples).max() < 0.995


def test_a_rate_that_the_format_lacks():
    assert OUTPUT_FORMATS["mp3"].rate_for(40_000) == 44_100
    with pytest.raises(VoicewrightError, match=r"rate for opus\. Choose one of: 8000"):
        ConvertOptions(format="opus", sample_rate=44_100)
