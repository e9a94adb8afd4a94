import re

import pytest
from playwright.sync_api import expect

from tests.helpers.browsing import download_result, drop, photograph, press, rows, unfold
from tests.helpers.support import sung, write_audio
from voicewright._api import results
from voicewright._language import translations


@pytest.mark.parametrize(
    ("locale", "code"),
    [
        ("es-MX", "es"),
        pytest.param("ja", "ja", marks=pytest.mark.nightly),
        pytest.param("zh-CN", "zh_CN", marks=pytest.mark.nightly),
    ],
)
def test_the_main_job_can_be_done_in_the_browsers_language(
    visit, home, clip, tmp_path, locale, code
):
    def _(words, **values):
        return translations(code).gettext(words).format(**values)

    page = visit(locale)
    expect(page.locator("html")).to_have_attribute("lang", code.replace("_", "-"))
    # A name that is also one of the page's own words stays as it is.
    page.get_by_label(_("Voice name")).fill("Good")
    clipped = write_audio(tmp_path / "loud.wav", sung(3, 200).scaled(6))
    drop(page, "#recordings-drop", write_audio(tmp_path / "take.wav", sung(4, 200)), clipped)
    expect(rows(page, "#recordings-list").last).to_contain_text(_("Good"))
    page.get_by_label(_("Minutes"), exact=True).fill("0,05")
    press(page, _("Train for {amount}", amount=_("{count} s", count=3)))
    expect(page.locator("#training-status .done")).to_be_visible()
    drop(page, "#clip-drop", clip)
    press(page, _("Convert into “{voice}”", voice="Good"))
    assert download_result(page).seconds == 1
    assert results.list_conversions(home)[0].settings[:2] == ("WAV", "the voice's pitch")
    photograph(page, f"language-{code}")

    for title in ("Cleaning options", "Training options", "Sound options and presets"):
        unfold(page, _(title))
    expect(page.get_by_label(_("File format"), exact=True)).to_have_value(_("Automatic"))
    shown = page.locator("#desk").inner_text() + page.locator("#hardware").inner_text()
    assert re.findall(r".*\b(?:the|is|was|and|of|your)\b.*", shown, re.IGNORECASE) == []


def test_a_chosen_language_stays_and_reaches_gradios_own_words(visit):
    page = visit()
    page.get_by_label("Language").select_option("ja")
    expect(page.locator("#next")).to_contain_text("次は")
    expect(page.locator("#clip-drop")).to_contain_text("ドロップ")
    page.reload()
    page.get_by_label("言語").select_option("en")
    expect(page.locator("#clip-drop")).to_contain_text("Drop File Here")
