"""Adding recordings, and importing voices."""

import re
from contextvars import copy_context

import pytest

import voicewright as vw
from runtime.messages import Monitor
from tests.helpers import formula
from tests.voicewright.page.conftest import train
from voicewright._api.results import hold
from voicewright._api.uploads import store_waiting
from voicewright._language import use_language


@pytest.fixture
def bad(tmp_path):
    for number in range(4):
        (tmp_path / f"bad {number}.wav").write_text("not audio")
    return sorted(tmp_path.glob("bad*"))


def test_every_verdict_stays_until_it_is_dismissed(page, bad, take, clip):
    page.drop("recordings-drop", *bad[:3], take).drop("recordings-drop", bad[3], clip).reload()
    assert page["uploads"].startswith("2 recordings joined.")
    assert re.findall(r"bad \d", page["uploads"]) == [path.stem for path in bad]
    assert page.press("Dismiss")["uploads"] == ""


def test_what_is_dropped_during_training_is_counted(page, bad, take, clip):
    page.set("Minutes", "5").press("Train for", wait=False)
    page.settle(lambda: "step" in page["training-status"])
    page.drop("recordings-drop", take, wait=False).drop("recordings-drop", clip, bad[0], wait=False)
    assert page["uploads"].startswith("3 files will join after this training.")
    page.press("Stop")
    assert len(page.rows("recordings-list")) == 6 and "bad 0.wav" in page["uploads"]


def test_a_wait_to_add_recordings_can_be_cancelled_and_loses_nothing(page, take):
    page.settle()
    with page.host.analyser.take(Monitor(), ""):
        page.drop("recordings-drop", take, wait=False)
        page.settle(lambda: "Waiting for its turn" in page["recordings-message"])
        page.set("name", "Bea", "submit")
        page.settle(lambda: "waiting for other work" in page["name-message"])
        page.set("name", "Bea", "blur").press("Cancel", wait=False)
        assert page.settle(lambda: page["name-message"] == "Cancelled.")["name"] == "Ada"
        assert page.press("Cancel")["uploads"].startswith("1 file has not joined.")
    assert len(page.press("Try again").rows("recordings-list")) == 5 and "Ada" in page["voices"]


@pytest.mark.parametrize("name", ['Zoë / "B"', "100%", "con"])
def test_a_name_comes_back_from_an_export(page, trained, tmp_path, name):
    vw.rename_voice(trained, "Ada", name)
    [exported] = vw.export_voice(trained, name, tmp_path / "out")
    vw.delete_voice(trained, name)
    assert page.drop("import-files", exported)["name"] == name


@pytest.mark.parametrize("name", ["v.pth", "v.safetensors", "v.zip", "v.onnx", "v.index", "v.rar"])
def test_a_wrong_voice_file_is_explained_in_the_visitors_language(page, tmp_path, name):
    def message():
        use_language("ja")
        return page.drop("import-files", tmp_path / name)["library-message"]

    (tmp_path / name).write_text("not a voice")
    said = copy_context().run(message)
    assert name in said and not re.search(r"\b(is|the|or|it|and|voice)\b", said)


def test_training_without_usable_recordings_leaves_no_voice(page, trained, bad):
    for files in ([], bad):
        with pytest.raises(vw.VoicewrightError, match=r"no recordings|usable audio"):
            vw.train(trained, files, "Bea")
    assert trained.voice_names() == ["Ada"]


def test_an_idle_page_has_no_news(page):
    news = page.ticket.news()
    assert page.reload().ticket.news() == news


def test_removed_audio_can_be_deleted_at_once(page, trained):
    page.press("Remove take 1.wav").press("Delete take 1.wav now").press("Delete it now")
    assert len(page.rows("recordings-list")) == 3
    assert len(list(trained.root.glob("projects/Ada/slices/*.safetensors"))) == 3


def test_what_an_earlier_start_left_waiting_joins(page, trained, clip):
    store_waiting(trained, "Ada", hold(trained, [clip])[0].parent.parent, vw.TrainOptions())
    assert page.reload().rows("recordings-list")[0].startswith("clip.wav")


def test_a_damaged_voice_is_named_and_can_be_deleted(page, trained):
    trained.voice_path("Ada").write_text("not a voice")
    (trained.root / "projects" / "Ada" / "project.json").write_text("{")
    assert page.reload()["about"].startswith("“Ada.safetensors” is damaged")
    assert str(trained.root) not in str([v for v in page.values.values() if isinstance(v, str)])
    assert (
        page.press("Delete this voice").press("Delete for good")["voices"].startswith("New voice")
    )


def test_two_full_voices_are_blended(page, trained, tmp_path):
    vw.import_voice(trained, formula.saved(tmp_path / "v.pth", formula.tiny_voice_file()), "One")
    vw.import_voice(trained, trained.voice_path("One"), "Two")
    page.settle().press("One").set("Blend with", "Two").press("Make a new voice of the two")
    assert (page["name"], page["Speaker"]) == ("One + Two", "0")


def test_a_drop_makes_a_draft_that_follows_the_recordings_until_training(page, enough, take, clip):
    page.press("New voice").drop("recordings-drop", take)
    assert "press Train" in page["about"] and "Draft" not in page["voices"]
    page.drop("recordings-drop", *sorted(enough.iterdir())).set("name", "Bea", "submit").settle()
    assert "This is a draft" in page["about"] and "Draft · Compact" in page["voices"]
    assert page.drop("clip-drop", clip).press("Convert").rows("results")
    before = (path := page.host.workspace.voice_path("Bea")).read_bytes()
    assert page.press("Remove new.wav") and path.read_bytes() != before
    assert "draft" not in train(page)["about"] and "Draft" not in page["voices"]
