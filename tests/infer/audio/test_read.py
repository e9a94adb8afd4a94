import csv

import av
import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

from infer.audio.read import decode
from runtime.files.user_files import find_files, pasted_path
from runtime.messages import UnusableAudio, VoicewrightError
from tests.helpers.support import SHARED, sung, write_audio

VOICE = sung(2, 200, rate=48_000)


def likeness(audio, reference):
    a, b = (soxr.resample(x.samples, x.sample_rate, 8000) for x in (audio, reference))
    a, b = a - a.mean(), b - b.mean()
    return np.abs(signal.correlate(a, b)).max() / (np.linalg.norm(a) * np.linalg.norm(b))


@pytest.mark.parametrize(
    ("container", "codec"),
    [("mp3", "mp3"), ("mp4", "aac"), ("webm", "libopus"), ("flac", "flac"), ("wav", "pcm_u8")],
)
def test_audio_is_recognised_by_content_and_not_by_name(tmp_path, container, codec):
    path = tmp_path / "Zoë's 録音 #1.txt"
    with av.open(str(path), "w", format=container) as output:
        stream = output.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(VOICE.samples[None], format="flt", layout="mono")
        frame.sample_rate = 48_000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    audio = decode(path, pytest.fail)
    assert audio.seconds == pytest.approx(2, abs=0.05)
    assert likeness(audio, VOICE) > 0.95


@pytest.mark.parametrize("right", [1, -1, 0])
def test_stereo_keeps_its_level_with_a_flipped_or_dead_channel(tmp_path, right):
    stereo = np.stack([VOICE.samples, right * VOICE.samples], axis=1)
    soundfile.write(tmp_path / "a.wav", stereo, 48_000)
    np.testing.assert_allclose(
        decode(tmp_path / "a.wav", pytest.fail).samples, VOICE.samples, atol=1e-4
    )


def test_big_endian_wav(tmp_path):
    path = write_audio(tmp_path / "a.wav", VOICE, subtype="PCM_32", endian="BIG")
    assert likeness(decode(path, pytest.fail), VOICE) > 0.999


def test_samples_that_are_not_numbers_are_repaired_and_reported(tmp_path):
    audio = VOICE.scaled(1)
    audio.samples[100] = np.nan
    notices = []
    decoded = decode(write_audio(tmp_path / "nan.wav", audio, subtype="FLOAT"), notices.append)
    assert np.isfinite(decoded.samples).all()
    assert "nan.wav" in notices[0]


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"hello\n" * 9, "not audio")])
def test_unusable_files_are_named_with_their_cause(tmp_path, content, cause):
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(UnusableAudio, match=f"bad.wav.*{cause}"):
        decode(tmp_path / "bad.wav", pytest.fail)


def test_a_playlist_does_not_pull_in_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.wav", VOICE)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(UnusableAudio):
        decode(tmp_path / "list.wav", pytest.fail)


def test_folders_are_searched_in_depth_without_system_files(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ["a.wav", "sub/b.m4a", ".DS_Store", "._a.wav", "Thumbs.db"]:
        (tmp_path / name).touch()
    assert [p.name for p in find_files([tmp_path, tmp_path / "a.wav"])] == ["a.wav", "b.m4a"]
    with pytest.raises(VoicewrightError, match=r"typo.*does not exist"):
        find_files([tmp_path / "typo"])


@pytest.mark.parametrize("form", ['"{path}"', "'{path}' ", " {path}\n", "{uri}"])
def test_paths_as_people_paste_them(tmp_path, form):
    (path := tmp_path / "Zoë 録音 #1.wav").touch()
    assert pasted_path(form.format(path=path, uri=path.as_uri())) == path


def test_every_intact_reference_file_decodes_to_the_reference():
    folder = SHARED / "audio-files"
    if not folder.is_dir():
        pytest.skip("the reference audio files are not beside this checkout")
    reference = decode(folder / "reference.wav", pytest.fail)
    with (folder / "expected.tsv").open(encoding="utf-8") as rows:
        table = csv.DictReader(rows, delimiter="\t")
        names = [row["file"] for row in table if row["expected"] == "same-as-reference"]
    assert len(names) > 40
    for name in names:
        audio = decode(folder / name, pytest.fail)
        assert audio.seconds == pytest.approx(3, abs=0.1), name
        assert likeness(audio, reference) > 0.95, name
