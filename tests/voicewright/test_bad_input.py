"""What people mistype, and files that state too much."""

import os
import shutil

import numpy as np
import pytest
import soundfile

import voicewright as vw
from infer.audio.notes import parse_key
from infer.audio.read import read_recording
from infer.audio.waveform import Audio
from runtime.bundled import ROOT
from runtime.messages import UnusableAudio
from tests.helpers import formula
from tests.helpers.support import invoke, sung, write_audio
from train.dataset.flaws import clipped_share
from train.engines.registry import ENGINES, workload_of
from train.project.record import lock_project
from voicewright import ConvertOptions, TrainOptions, VoicewrightError


def test_choices_ignore_letter_case(trained, tmp_path):
    typed = ConvertOptions(format="MP3", device="CPU", pitch="Octave", pitch_method="SwiftF0")
    assert typed == ConvertOptions(
        format="mp3", device="cpu", pitch="octave", pitch_method="swiftf0"
    )
    typed = TrainOptions(engine="Full", device="CUDA:1", keep="Last", base="None", precision="FP32")
    assert (typed.engine, typed.device, typed.keep, typed.base) == (
        "full",
        "cuda:1",
        "last",
        "none",
    )
    assert vw.export_voice(trained, "Ada", tmp_path, format="Native")[0].suffix == ".safetensors"


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        *[(name, (9, "minor")) for name in ("Am", "amin", "A-minor", "a  MINOR")],
        *[(name, (6, "minor")) for name in ("F#m", "Gbm", "F sharp minor")],
        *[
            ("Bb", (10, "major")),
            ("bm", (11, "minor")),
            ("Bbm", (10, "minor")),
            ("C", (0, "major")),
        ],
    ],
)
def test_keys_as_musicians_write_them(typed, key):
    assert parse_key(typed) == key


@pytest.mark.parametrize(
    "flags", [["--retrieval", "0,5"], ["--sample-rate=48,000"], ["--pitch=-2,5"]]
)
def test_a_comma_in_a_number_is_named(trained, flags):
    done = invoke(trained, "convert", "a.wav", "--voice", "Ada", "--out", "o", *flags)
    assert done.exit_code and "comma" in f"{done.stderr}{done.exception}"


@pytest.mark.parametrize(
    "call",
    [
        lambda ws: vw.job_status(ws, None),
        lambda ws: vw.stop_job(ws, 5),
        lambda ws: vw.delete_voice(ws, None),
        lambda ws: vw.convert(ws, None, "Ada", "out"),
        lambda ws: TrainOptions(minutes="5"),
        lambda ws: TrainOptions(leave_out=5),
    ],
)
def test_a_wrong_type_gets_a_sentence(trained_once, call):
    with pytest.raises(VoicewrightError, match=r"Give|Use the id"):
        call(trained_once)


def test_paths_and_numpy_numbers_are_taken(tmp_path):
    options = TrainOptions(encoder=tmp_path, steps=np.int64(5), leave_out=tmp_path)
    assert (options.encoder, options.leave_out) == (str(tmp_path), (str(tmp_path),))
    assert type(options.steps) is int


@pytest.mark.parametrize(
    ("engine", "before", "after", "words"),
    [
        ("compact", "batch_size = 8", 'batch_size = "8"', None),
        ("compact", "example_gb = 0.02", 'example_gb = "0.02"', None),
        ("compact", "batch_size = 8", 'batch_size = "a dozen"', "“batch_size” is wrong"),
        ("compact", "channels = 192", "", "“channels” is missing"),
        ("compact", "onset_emphasis", "onset_emphases", "onset_emphases” is not a setting"),
        ("compact", "[cost]", "[costs]", "costs” is not a setting|“cost” is missing"),
        ("full", "heads = 2", 'heads = "2"', None),
        ("full", "crop_frames = 300", "", "“crop_frames” is missing"),
    ],
)
def test_an_edited_config_works_or_is_named(tmp_path, monkeypatch, engine, before, after, words):
    size = ENGINES[engine].size(None, None)
    clean = ENGINES[engine].settings(size), workload_of(size)
    path = shutil.copytree(ROOT / "configs", tmp_path / "configs") / f"{engine}.toml"
    path.write_text(path.read_text().replace(before, after))
    monkeypatch.setattr("runtime.bundled.ROOT", tmp_path)
    if words is None:
        assert (ENGINES[engine].settings(size), workload_of(size)) == clean
        return
    with pytest.raises(VoicewrightError, match=rf"{engine}\.toml”, .*({words}).*Correct"):
        workload_of(size)


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
@pytest.mark.parametrize("hz", [50, 100, 440, 800, 1000])
def test_a_clean_tone_is_not_clipped_and_a_cut_one_is(rate, hz):
    tone = np.sin(2 * np.pi * hz * (np.arange(rate) + 0.5) / rate).astype("f")
    assert clipped_share(Audio(np.round(0.2 * 32767 * tone) / 32768, rate)) == 0
    assert clipped_share(Audio(0.2 * np.clip(2 * tone, -1, 1), rate)) > 0.5


def test_a_dead_link_or_a_folder_does_not_hide_the_voices(trained):
    trained.voice_path("link").symlink_to("gone")
    trained.voice_path("folder").mkdir()
    notices = []
    assert [each.name for each in vw.list_voices(trained, notify=notices.append)] == ["Ada"]
    assert "folder.safetensors" in notices[0] and "is a link" in notices[1]
    vw.delete_voice(trained, "link")
    assert not os.path.lexists(trained.voice_path("link"))


def test_a_failed_conversion_leaves_the_preset(trained, tmp_path):
    vw.save_preset(trained, "P", ConvertOptions(pitch=3))
    clip = write_audio(tmp_path / "a.wav", sung(0.4, 200))
    for voice, pitch in (("Aad", 3), ("Ada", "auto")):
        invoke(trained, "convert", clip, "--voice", voice, "--out", tmp_path, "--save-preset", "P")
        assert vw.load_preset(trained, "P").pitch == pitch


def test_a_name_in_its_first_training_cannot_be_taken(trained):
    with lock_project(trained.project_folder("Bea")):
        for take in (
            lambda: vw.import_voice(trained, trained.voice_path("Ada"), "Bea"),
            lambda: vw.rename_voice(trained, "Ada", "Bea"),
        ):
            with pytest.raises(VoicewrightError, match="being trained"):
                take()


@pytest.mark.parametrize("format", ["native", "rvc"])
def test_an_export_replaces_no_other_and_repeats_none(workspace, tmp_path, format):
    def export(scale):
        stored = formula.tiny_voice_file()
        stored["weight"] = {key: scale * tensor for key, tensor in stored["weight"].items()}
        files = [formula.saved(tmp_path / "v.pth", stored), formula.INDEX]
        vw.import_voice(workspace, files, "Bea")
        written = vw.export_voice(
            workspace, "Bea", tmp_path / "dl", format=format, notify=said.append
        )
        vw.delete_voice(workspace, "Bea")
        return {path.name: path.read_bytes() for path in written}

    said = []
    first, second = export(1), export(0.5)
    assert not first.keys() & second.keys() and "is taken" in said[0]
    assert export(1) == first
    assert {path.name: path.read_bytes() for path in (tmp_path / "dl").iterdir()} == first | second


def test_audio_that_states_no_length_is_stopped_as_it_grows(tmp_path, monkeypatch):
    monkeypatch.setattr("infer.audio.container._HARMLESS_BYTES", 10**5)
    monkeypatch.setattr("infer.audio.container.MAX_EXPANSION", 10)
    soundfile.write(path := tmp_path / "a.flac", np.zeros(10**6), 16_000)
    raw = bytearray(path.read_bytes())
    raw[22:26] = bytes(4)  # The count of samples.
    path.write_bytes(raw)
    with pytest.raises(UnusableAudio, match="would decode to more than"):
        read_recording(path)


@pytest.mark.parametrize("rate", [1, 2_000_000])
def test_an_absurd_sample_rate_is_named(tmp_path, rate):
    soundfile.write(path := tmp_path / "a.wav", sung(1, 200).samples, rate)
    with pytest.raises(UnusableAudio, match=f"sample rate of {rate} Hz"):
        read_recording(path)
