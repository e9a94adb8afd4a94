import json

import pytest

import voicewright
from infer.pretrained.store import WeightStore
from infer.reading.readers import choose_reader, describe_reader, fetch_reader, language_of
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


def test_readers_are_listed_and_a_wrong_one_is_named(store, workspace, tmp_path):
    listed = voicewright.list_readers(workspace, "pt_BR")
    assert [each.licence for each in listed] == ["CC BY-NC 4.0", None]
    for choice, words in (("xx", "Choose one of: pt"), (str(tmp_path), "is not a reader")):
        with pytest.raises(VoicewrightError, match=words):
            choose_reader(choice, None, store)


def test_the_letters_tell_the_language_where_they_can():
    texts = ("Hello", "42", "今日は晴れです", "我喜欢 Python", "안녕")
    assert [*map(language_of, texts)] == ["en", "en", "ja", "zh", "ko"]
    with pytest.raises(VoicewrightError, match="do not tell its language"):
        language_of("Привет")
