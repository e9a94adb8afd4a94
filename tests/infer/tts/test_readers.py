import io
import json
import tarfile

import pytest

import voicewright
from infer.pretrained.store import WeightStore, downloads_folder
from infer.tts.piper import fetch_pinyin_files
from infer.tts.voices import choose_reader, describe_reader, fetch_reader, speaker_for
from runtime.messages import Monitor
from tests.helpers.hub import folder_of
from voicewright import VoicewrightError

REPO = folder_of("rhasspy/piper-voices")
SPEAKERS = {"pt_BR-crowd-medium": 9, "pt_BR-ana-low": 1, "pt_PT-tugão-medium": 1}


@pytest.fixture
def store(hub, workspace):
    index = {name: {"num_speakers": count} for name, count in SPEAKERS.items()}
    hub.files[f"{REPO}voices.json"] = json.dumps(index).encode()
    for file in ("pt_BR-ana-low.onnx", "pt_BR-ana-low.onnx.json"):
        hub.files[f"{REPO}pt/pt_BR/ana/low/{file}"] = b"made up"
    hub.files[f"{REPO}pt/pt_BR/ana/low/MODEL_CARD"] = b"## Dataset\n* License: CC BY-NC 4.0\n"
    return WeightStore(workspace.root / "models")


@pytest.mark.parametrize(
    ("choice", "voice_hz", "name"),
    [
        ("en", 120, "en_US-john-medium"),
        ("EN", 190, "en_US-ljspeech-medium"),
        ("pt", 120, "pt_PT-tugão-medium"),
        ("pt-br", None, "pt_BR-ana-low"),
    ],
)
def test_a_language_gets_the_reader_that_suits_the_voice(store, choice, voice_hz, name):
    assert choose_reader(choice, voice_hz, store) == name


def test_a_reader_comes_with_its_licence_and_then_needs_no_hub(store, hub, workspace):
    model = fetch_reader("pt_BR-ana-low", store)
    hub.files = {}
    assert fetch_reader("pt_BR-ana-low", store) == model
    for reader in ("pt_BR-ana-low", choose_reader(str(model.parent), None, store)):
        assert "CC BY-NC 4.0" in describe_reader(reader, store)


def test_a_reader_with_two_speakers_gives_the_nearer_one(store):
    name = choose_reader("ja", 120, store)
    assert [speaker_for(name, hz) for hz in (220, 120)] == [0, 1]
    assert speaker_for("en_US-john-medium", 220) is None


def test_a_reader_that_the_hub_has_renamed_is_found_and_then_needs_no_hub(store, hub):
    choose_reader("pt", None, store)  # The list is on the disk from here on.
    hub.files = {path.replace("pt_BR", "pt_AO"): body for path, body in hub.files.items()}
    hub.files[f"{REPO}voices.json"] = hub.files[f"{REPO}voices.json"].replace(b"pt_BR", b"pt_AO")
    model = fetch_reader("pt_BR-ana-low", store)
    hub.requests.clear()
    assert model.name == "pt_AO-ana-low.onnx" and fetch_reader("pt_BR-ana-low", store) == model
    assert not hub.requests


def test_what_a_pinyin_reader_needs_comes_from_our_hub_with_progress(store, hub, tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name in ("./g2pw.onnx", "../config.py"):
            archive.addfile(tarfile.TarInfo(name))
    place = "/datasets/rhasspy/piper-checkpoints/resolve/main/zh/zh_CN/_resources/g2pw.tar.gz"
    hub.files, reports = {place: packed.getvalue()}, []
    for file in ("vocab.txt", "tokenizer_config.json"):
        hub.files[folder_of("google-bert/bert-base-chinese") + file] = b"made up"
    fetch_pinyin_files(WeightStore(store.models, Monitor(report=reports.append)))
    assert any(each.stage.startswith("Downloading g2pW") for each in reports)
    for file in ("g2pW/g2pw.onnx", "g2pW/config.py", "bert-base-chinese/vocab.txt"):
        assert (downloads_folder() / file).is_file()


def test_readers_are_listed_and_a_wrong_one_is_named(store, workspace, tmp_path):
    listed = voicewright.list_readers(workspace, "pt_BR")
    assert [each.licence for each in listed] == ["CC BY-NC 4.0", None]
    for choice, words in (("xx", "Choose one of: pt"), (str(tmp_path), "is not a reader")):
        with pytest.raises(VoicewrightError, match=words):
            choose_reader(choice, None, store)
