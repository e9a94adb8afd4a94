"""What fits on a screen, and what assistive tools meet."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import voicewright as vw
from tests.helpers.browsing import NARROW, WIDE, drop, looks, photograph, press, rows, unfold
from tests.helpers.support import serving_page, wait_until

FOLDS = (
    "More settings",
    "Import a",
    "Cleaning options",
    "Training options",
    "Span,",
    "Sound options",
)


def serious_findings(page):
    violations = Axe().run(page).response["violations"]
    return [
        (each["id"], node["html"][:200])
        for each in violations
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"]
    ]


@pytest.fixture
def busy(visit, ada, clip):
    """A page with something in every list, and the player open."""
    page = visit()
    drop(page, "#clip-drop", clip)
    press(page, "Convert into “Ada”")
    expect(rows(page, "#results")).to_have_count(1)
    press(page, "After: clip → Ada")
    expect(page.locator("#player audio")).to_be_visible()
    return page


def test_the_first_screen_shows_the_hardware_the_voices_and_what_to_do(visit):
    page = visit()
    for name in ("device", "engine", "precision", "batch_size"):
        expect(page.locator(f"#tile-{name}")).to_be_in_viewport(ratio=1)
    for shown in ("#voices", "#next", "#recordings-drop", "#train"):
        expect(page.locator(shown)).to_be_in_viewport(ratio=1)
    photograph(page, "empty")
    assert serious_findings(page) == []


def test_a_busy_page_is_short_fits_a_phone_and_passes_axe(busy):
    assert busy.evaluate("document.documentElement.scrollHeight") <= 2 * WIDE["height"]
    for title in FOLDS:
        unfold(busy, title)
    for look in looks(busy):
        assert serious_findings(busy) == [], look
        width = busy.viewport_size["width"]
        assert busy.evaluate("document.documentElement.scrollWidth") == width
    photograph(busy, "unfolded")
    busy.set_viewport_size(NARROW)
    sizes = busy.locator("button:visible, a:visible").evaluate_all(
        "all => all.map(e => [Math.min(e.offsetWidth, e.offsetHeight), e.outerHTML.slice(0, 99)])"
    )
    assert [each for each in sizes if each[0] < 24] == []
    assert "common." not in busy.locator("body").aria_snapshot()


def test_a_message_stands_by_its_button_and_goes_when_it_is_mended(visit, ada):
    page = visit()
    page.get_by_label("Minutes", exact=True).fill("soon")
    page.locator("#train").click()
    message = page.locator("#training-message")
    expect(message).to_contain_text("“soon” is not a number of minutes")
    assert 0 < message.bounding_box()["y"] - page.locator("#train").bounding_box()["y"] < 80
    page.get_by_label("Minutes", exact=True).fill("2")
    expect(message).to_be_empty()


def test_an_idle_page_draws_no_frames_and_sends_no_events(visit, ada):
    def is_idle():
        asked.clear()
        page.evaluate("window.drawn = 0")
        page.wait_for_timeout(2500)
        return not page.evaluate("drawn") and asked and all("/news?" in url for url in asked)

    page, asked = visit(), []
    page.add_init_script("""{
        const next = requestAnimationFrame;
        window.requestAnimationFrame = (draw) => (window.drawn++, next(draw));
    }""")
    page.on("request", lambda request: asked.append(request.url))
    page.reload()
    page.get_by_label("Typed text or").check()
    wait_until(is_idle, 60)


def test_a_half_typed_number_breaks_nothing_and_a_language_stays_as_typed(visit, ada):
    page = visit()
    page.get_by_label("Typed text or").check()
    page.locator("#live").get_by_label("By semitones").check()
    for typed in ("", "99"):
        page.get_by_label("number input for Live semitones").fill(typed)
        vw.import_voice(ada, ada.voice_path("Ada"), f"Bea{typed}")
        expect(page.locator("#voices")).to_contain_text(f"Bea{typed}")
    page.get_by_label("Reader", exact=True).fill("pt")
    page.keyboard.press("Enter")
    expect(page.get_by_role("listbox")).to_have_count(0)
    expect(page.get_by_label("Reader", exact=True)).to_have_value("pt")


def test_tab_closes_a_menu(visit):
    page = visit()
    page.get_by_label("Batch size", exact=True).click()
    expect(page.get_by_role("listbox")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.get_by_role("listbox")).to_have_count(0)


def test_a_login_needs_no_name_and_says_when_it_fails(browser, workspace):
    with serving_page(workspace, VOICEWRIGHT_PASSWORD="sésame") as url, browser.new_page() as page:
        with browser.new_page(locale="ja") as other:
            other.goto(url)
            expect(other.locator("body")).to_contain_text("名前は不要です")
        page.goto(url)
        press(page, "Login")
        expect(page.locator("body")).to_contain_text("Incorrect Credentials")
        page.locator("input[type=password]").fill("sésame")
        press(page, "Login")
        expect(page.locator("#voices")).to_contain_text("New voice")
