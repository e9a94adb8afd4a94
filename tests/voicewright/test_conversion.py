"""The public `Converter`, on the processor. e2e/cards/ has it on a simulated card."""

import sys
import tempfile
import traceback

import numpy as np
import pytest

import voicewright
from tests.helpers import formula
from tests.helpers.support import TINY_STEPS, read_audio, rms, sung, train_in_process, write_audio
from voicewright import Converter, ConvertOptions, VoicewrightError

CLIP = sung(1, 130, 22_050)


def test_an_array_sounds_like_its_file_and_the_voice_is_read_once(trained, tmp_path, monkeypatch):
    clip = write_audio(tmp_path / "clip.wav", CLIP, subtype="FLOAT")
    with Converter(trained, "Ada", ConvertOptions(pitch="octave")) as converter:
        monkeypatch.setattr("infer.engines.loading.read_voice", pytest.fail)
        samples, rate = converter.convert_array(CLIP.samples, CLIP.sample_rate)
        [path] = converter.convert_files(clip, tmp_path / "out")
        other, other_rate = converter.convert_array(
            CLIP.samples, CLIP.sample_rate, ConvertOptions(pitch=0, sample_rate=8000)
        )
    from_file = read_audio(path)
    assert (samples.dtype, rate, len(samples)) == (np.float32, from_file.sample_rate, rate)
    assert rms(samples) > 0.01 and np.abs(samples - from_file.samples).max() < 2**-14
    assert len(other) == other_rate == 8000


def test_a_short_array_touches_no_file(trained, monkeypatch):
    def changes():
        return {path: path.stat().st_mtime_ns for path in (trained.root, *trained.root.rglob("*"))}

    converter, before = Converter(trained, "Ada"), changes()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **where: pytest.fail("It was spooled."))
    assert rms(converter.convert_array(CLIP.samples, CLIP.sample_rate)[0]) > 0.01
    assert changes() == before


@pytest.mark.parametrize("name", ["Ada", "RVC"])
def test_the_network_is_at_most_six_calls_away(trained, wide_encoder, tmp_path, name):
    voicewright.import_voice(
        trained,
        formula.saved(tmp_path / "a.pth", formula.tiny_voice_file()),
        "RVC",
        voicewright.ImportOptions(encoder=wide_encoder),
    )
    converter, depths = Converter(trained, name), []

    def note(frame, event, result):
        if event == "call" and frame.f_code.co_name in ("filters", "latent"):
            codes = (each.f_code for each, _ in traceback.walk_stack(frame))
            calls = [each.co_name for each in codes if "site-packages" not in each.co_filename]
            if frame.f_code.co_filename.endswith("network.py"):
                depths.append(calls.index("convert_array"))

    sys.setprofile(note)
    try:
        converter.convert_array(CLIP.samples, CLIP.sample_rate)
    finally:
        sys.setprofile(None)
    assert 0 < max(depths) <= 6


def test_stereo_and_whole_numbers_are_taken_as_they_come(trained):
    converter, whole = Converter(trained, "Ada"), (CLIP.samples * 2**15).astype(np.int16)
    expected, _ = converter.convert_array(whole / 2**15, CLIP.sample_rate)
    # A meter reads two equal channels 3 dB above one, so these are as loud as the others.
    stereo = np.stack([whole, whole], axis=1) / 2**15.5
    for given in (whole, stereo, (whole / 2**15).tolist()):
        found, _ = converter.convert_array(given, CLIP.sample_rate)
        assert rms(found - expected) < 0.02 * rms(expected)  # The 8-bit encoder rounds anew.


@pytest.mark.parametrize(
    ("samples", "rate", "words"),
    [
        (np.zeros((2, 16_000)), 16_000, r"shape \[2, 16000\].*\[time, channels\]"),
        (np.zeros(100, np.uint8), 16_000, "uint8"),
        (np.zeros(100), 0, "sample rate is 0"),
        (np.zeros(0), 16_000, "“the array”"),
    ],
)
def test_a_wrong_array_is_named(trained, samples, rate, words):
    with pytest.raises(VoicewrightError, match=words):
        Converter(trained, "Ada").convert_array(samples, rate)


def test_a_wrong_voice_is_refused_at_once_and_new_weights_are_noticed(trained):
    with pytest.raises(VoicewrightError, match="no speaker “Bea”"):
        Converter(trained, "Ada", ConvertOptions(speaker="Bea"))
    converter = Converter(trained, "Ada")
    before, _ = converter.convert_array(CLIP.samples, CLIP.sample_rate)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 5, keep="last")
    assert not np.array_equal(converter.convert_array(CLIP.samples, CLIP.sample_rate)[0], before)
    voicewright.delete_voice(trained, "Ada")
    with pytest.raises(VoicewrightError, match="no voice named “Ada”"):
        converter.convert_array(CLIP.samples, CLIP.sample_rate)
