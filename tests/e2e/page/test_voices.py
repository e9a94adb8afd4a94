import re

import pytest
import torch
from playwright.sync_api import expect

import voicewright as vw
from tests.e2e.page.conftest import MARKUP
from tests.helpers import formula
from tests.helpers.browsing import button, download, drop, press, rows, unfold
from tests.helpers.support import sung, write_audio

CURRENT = "#voices [aria-current]"


@pytest.mark.nightly
def test_the_selection_and_a_new_name_survive_a_reload(visit, ada):
    page = visit()
    press(page, "New voice")
    expect(page.get_by_label("Voice name")).to_have_value("")
    page.get_by_label("Voice name").fill("Zoë")
    page.keyboard.press("Enter")
    expect(page.locator(CURRENT)).to_have_text("ZoëNot trained yet")
    page.reload()
    expect(page.get_by_label("Voice name")).to_have_value("Zoë")
    expect(rows(page, "#recordings-list")).to_have_count(0)


def test_renaming_hits_the_voice_that_was_shown_and_its_conversion_follows(visit, ada, tmp_path):
    vw.import_voice(ada, ada.voice_path("Ada"), "Bea")
    page = visit()
    drop(page, "#clip-drop", write_audio(tmp_path / "clip.wav", sung(30, 1000)))
    press(page, "Convert into “Ada”")
    expect(page.locator("#conversion-progress .running, #results li").first).to_be_visible()
    page.get_by_label("Voice name").fill(MARKUP)
    press(page, re.compile("^Bea"))
    expect(page.locator("#voices")).to_contain_text(MARKUP)
    expect(page.locator(CURRENT)).to_contain_text("Bea")
    assert {each.name for each in vw.list_voices(ada)} == {MARKUP, "Bea"}
    expect(rows(page, "#results")).to_contain_text([f"clip → {MARKUP}"])


def test_an_import_leaves_nothing_for_the_next(visit, home, trained_once, tmp_path):
    page, original = visit(), formula.tiny_voice_file()
    unfold(page, "Import a voice")
    expect(page.locator("#library .vw-hint")).to_contain_text(".safetensors")
    page.get_by_label("Its usual pitch").fill("110")
    drop(page, "#import-files", formula.saved(tmp_path / "Old.pth", original), formula.INDEX)
    expect(page.locator(CURRENT)).to_have_text("OldImported · Full")
    press(page, "Export for RVC")
    exported = download(page, page.locator("#voice-message a[download$='.pth']"))
    torch.testing.assert_close(
        torch.load(exported, weights_only=True)["weight"], original["weight"]
    )
    drop(page, "#import-files", trained_once.voice_path("Ada"))
    expect(page.locator(CURRENT)).to_have_text("AdaImported · Compact")
    expect(page.locator("#train")).to_have_text("An imported voice cannot be trained")
    pitches = [round(each.median_pitch_hz, -1) for each in vw.list_voices(home)]
    assert pitches == [220, 110]


def test_deleting_asks_first(visit, ada):
    page = visit()
    press(page, "Delete this voice")
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#voice-message")).to_be_empty()
    assert vw.list_voices(ada)
    press(page, "Delete this voice")
    press(page, "Delete for good")
    expect(page.locator("#voices")).to_have_text("New voiceNot trained yet")
    assert not vw.list_voices(ada) and not vw.list_unfinished(ada)


def test_a_deleted_voice_leaves_no_take_and_no_export(visit, ada):
    page, microphone = visit(), "#recordings-microphone"
    before = {path for path in ada.root.glob("uploads/**/*") if path.is_file()}
    page.locator(microphone).get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(1500)
    page.locator(microphone).get_by_role("button", name="Stop", exact=True).first.click()
    press(page, re.compile("^Play Microphone take"))
    press(page, re.compile("^Export the voice"))
    address = page.locator("#voice-message a[download]").evaluate("link => link.href")
    press(page, "Delete this voice")
    press(page, "Delete for good")
    expect(page.locator("#voices")).to_have_text("New voiceNot trained yet")
    left = {path for path in ada.root.glob("[!m]*/**/*") if path.is_file()} - before
    assert not {path for path in left if path.parts[len(ada.root.parts)] != "stems"}
    assert page.request.get(address).text().startswith("“Ada.safetensors” is not here any more.")
