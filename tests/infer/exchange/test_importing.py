import collections
import sys

import numpy as np
import pytest
import torch

import voicewright
from infer.engines.full.voice import FullVoice
from infer.exchange.index import index_bytes, read_index
from tests.helpers import formula
from tests.helpers.formula import INDEX, checkpoint, saved, tiny_sovits_files, tiny_voice_file
from tests.helpers.published import newer_spelling
from tests.helpers.voice_files import discriminator_in, voice_in, written, zipped
from voicewright import ImportOptions, VoicewrightError


def with_weights(folder, change):
    contents = tiny_voice_file()
    change(contents["weight"])
    return saved(folder / "voice.pth", contents)


def narrow_index(folder):
    return written(folder / "a.index", formula.vector("faiss_edge_cases")["in_index_bytes"].numpy())


def without_decoder():
    return {name: t for name, t in tiny_voice_file()["weight"].items() if "dec." not in name}


def with_directory_bytes(path, offset, new):
    data = bytearray(path.read_bytes())
    start = data.rindex(b"PK\x01\x02") + offset
    data[start : start + len(new)] = new
    return written(path, data)


def with_password(path):
    return with_directory_bytes(path, 8, b"\x01")


def claiming_4_gb(path):
    return with_directory_bytes(path, 24, (4 * 10**9).to_bytes(4, "little"))


BAD_INPUT = {
    "is a discriminator": discriminator_in,
    "is cut short": lambda f: written(f / "cut.pth", voice_in(f).read_bytes()[:-500]),
    "not a model file": lambda f: written(f / "page.pth", b"<html>Not found</html>"),
    "names Python code .collections.deque": lambda f: voice_in(f, info=collections.deque()),
    "the vocoder RefineGAN": lambda f: voice_in(f, vocoder="RefineGAN"),
    "the vocoder MRF HiFi-GAN": lambda f: voice_in(f, vocoder="MRF HiFi-GAN"),
    "16 wide, but the voice needs 768": lambda f: [voice_in(f), narrow_index(f)],
    "not an index": lambda f: [voice_in(f), written(f / "a.index", INDEX.read_bytes()[:9000])],
    "a path outside itself .../v.pth": lambda f: zipped(f / "a.zip", {"../v.pth": voice_in(f)}),
    "a path outside itself .C:": lambda f: zipped(f / "a.zip", {"C:\\v.pth": voice_in(f)}),
    "would unpack to 0.3 GB": lambda f: zipped(f / "a.zip", {"v.pth": bytes(300_000_000)}),
    "a.zip” is cut short": lambda f: written(f / "a.zip", b"PK\x03\x04 and no more"),
    "no voice in “a.txt”": lambda f: zipped(f / "a.zip", {"a.txt": "hello"}),
    "several voices": lambda f: zipped(f / "a.zip", {"a.pth": voice_in(f), "b.pth": voice_in(f)}),
    "lacks the tensor dec.cond.bias": lambda f: with_weights(f, lambda w: w.pop("dec.cond.bias")),
    "broken numbers": lambda f: with_weights(f, lambda w: w["dec.cond.bias"].fill_(torch.nan)),
    "not supported, such as x": lambda f: with_weights(f, lambda w: w.update(x=torch.ones(1))),
    r"is \[4, 768\], not \[8, 768\]": lambda f: voice_in(
        f, config=[1025, 32, 4, 8, *formula.TINY_RVC[4:]]
    ),
    "does not describe a network": lambda f: voice_in(f, config=[10**9] * 18),
    "own content encoder ./their/folder": lambda f: voice_in(f, embedder_model="/their/folder"),
    "is not a voice of RVC": lambda f: saved(f / "rmvpe.pt", {"cnn.bias": torch.ones(3)}),
    "content features 16 wide": lambda f: saved(f / "v.pth", tiny_voice_file(content_width=16)),
    "a vocoder other than HiFi-GAN": lambda f: saved(f / "G_1.pth", checkpoint(without_decoder())),
    "has a password": lambda f: with_password(zipped(f / "a.zip", {"v.pth": voice_in(f)})),
    "would unpack to 4 GB": lambda f: claiming_4_gb(zipped(f / "v.pth", {"data.pkl": "x"})),
    "needs its config.json": lambda f: tiny_sovits_files(f)[0].rename(f.parent / "G_1.pth"),
    "type_ = istft": lambda f: tiny_sovits_files(f, type_="istft"),
    "speech_encoder = whisper-ppg": lambda f: tiny_sovits_files(f, speech_encoder="whisper-ppg"),
    "does not belong to": lambda f: tiny_sovits_files(f, upsample_rates="many"),
}


@pytest.mark.parametrize("words", BAD_INPUT)
def test_bad_input_gets_a_short_message_and_imports_nothing(workspace, tmp_path, words):
    (tmp_path / "given").mkdir()
    with pytest.raises(VoicewrightError, match=words) as raised:
        voicewright.import_voice(workspace, BAD_INPUT[words](tmp_path / "given"), "v")
    assert str(raised.value).count(". ") <= 1 and "\n" not in str(raised.value)
    assert not list(workspace.root.glob("voices/*"))


def test_an_export_that_fails_leaves_nothing(workspace, tmp_path, monkeypatch):
    too_large = {"dec.cond.bias": torch.full((32,), 1e6)}
    voicewright.import_voice(
        workspace, with_weights(tmp_path, lambda w: w.update(too_large)), "big"
    )
    voicewright.import_voice(workspace, [voice_in(tmp_path), INDEX], "v")
    crashing = [sys.executable, "-c", "import os; os.abort()"]
    monkeypatch.setattr("infer.exchange.index.python_command", lambda *arguments: crashing)
    for name, words in (("big", "too large for RVC's half"), ("v", "faiss could not build")):
        with pytest.raises(VoicewrightError, match=words):
            voicewright.export_voice(workspace, name, tmp_path / "out", format="rvc")
    assert not (tmp_path / "out").exists()


def test_an_exported_index_holds_no_frames_and_is_pooled_only_once(workspace, tmp_path):
    voicewright.import_voice(workspace, [voice_in(tmp_path), INDEX], "v")
    files = voicewright.export_voice(workspace, "v", tmp_path / "out", format="rvc")
    frames, means = read_index(INDEX, 768), read_index(files[1], 768)
    assert 0 < len(means) <= len(frames) / 6
    assert np.abs(means[:, None] - frames).max(axis=2).min() > 0.01
    voicewright.import_voice(workspace, files, "again")
    again = voicewright.export_voice(workspace, "again", tmp_path / "out", format="rvc")
    assert np.array_equal(read_index(again[1], 768), means)


def test_an_encoder_of_the_wrong_width_is_named(workspace, recordings, tmp_path):
    voicewright.import_voice(workspace, voice_in(tmp_path), "v")
    with pytest.raises(VoicewrightError, match="16 wide, but this voice needs 768"):
        voicewright.convert(workspace, recordings, "v", tmp_path / "out")


def test_a_written_index_has_the_layout_that_rvc_expects():
    data = index_bytes(np.random.default_rng(0).standard_normal((400, 8)).astype(np.float16))
    rows, lists, probes = (int.from_bytes(data[at : at + 8], "little") for at in (8, 37, 45))
    assert (data[:4], rows, lists, probes) == (b"IwFl", 400, 10, 1)


def test_an_applio_voice_in_the_newer_spelling(workspace, tmp_path):
    original = tiny_voice_file()
    respelt = newer_spelling(original["weight"])
    extras = {"sr": 40_000, "f0": True, "speakers_id": 2, "step": 70, "vocoder": "HiFi-GAN"}
    path = voice_in(tmp_path, weight=respelt, embedder_model="contentvec", **extras)
    info = voicewright.import_voice(workspace, path, "録音", ImportOptions(median_pitch_hz=200))
    assert (info.speakers, info.steps, info.median_pitch_hz) == (("0", "1"), 70, 200)
    [path] = voicewright.export_voice(workspace, "録音", tmp_path / "out", format="rvc")
    assert path.name.isascii()
    torch.testing.assert_close(torch.load(path, weights_only=True)["weight"], original["weight"])
    with pytest.raises(VoicewrightError, match="already a voice named"):
        voicewright.import_voice(workspace, path, "録音")


@pytest.mark.parametrize(("extras", "layer"), [({}, 9), ({"embedder_model": None}, 12)])
def test_a_v1_voice_reads_the_layer_that_its_maker_did(tmp_path, extras, layer):
    path = saved(tmp_path / "v.pth", tiny_voice_file(content_width=256) | extras)
    encoder = formula.imported([path], tmp_path).header.encoder
    assert (encoder.layers, encoder.projected) == ((layer,), True)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (lambda folder: voice_in(folder, embedder_model="spin-v2"), "the encoder spin-v2"),
        (tiny_sovits_files, "a so-vits-svc voice"),
    ],
)
def test_what_cannot_work_in_rvc_is_refused_but_travels_as_native(workspace, tmp_path, files, why):
    first = voicewright.import_voice(workspace, files(tmp_path), "v")
    with pytest.raises(VoicewrightError, match=why):
        voicewright.export_voice(workspace, "v", tmp_path / "out", format="rvc")
    assert not (tmp_path / "out").exists()
    exported = voicewright.export_voice(workspace, "v", tmp_path / "out")
    second = voicewright.import_voice(workspace, exported, "again")
    one, other = (FullVoice.load(info.path) for info in (first, second))
    assert one.pooled().header == other.header
    torch.testing.assert_close(one.weights, other.weights, rtol=0, atol=0)
