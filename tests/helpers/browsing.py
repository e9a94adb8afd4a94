"""Driving the page in Chromium. VOICEWRIGHT_SCREENSHOTS names a folder for pictures of it."""

import base64
import json
import os
from pathlib import Path

from playwright.sync_api import expect

from tests.helpers.support import read_audio

WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 390, "height": 844}
PATIENCE_MS = int(os.environ.get("VOICEWRIGHT_PATIENCE_SECONDS", 150)) * 1000
expect.set_options(timeout=PATIENCE_MS)
_DROP = """(zone, files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, data] of files) {
        dataTransfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], name));
    }
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def looks(page):
    """Show the page narrow and wide, dark and light, and yield a name for each."""
    for size in (NARROW, WIDE):
        page.set_viewport_size(size)
        for theme in ("dark", "light"):
            page.evaluate("on => document.body.classList.toggle('dark', on)", theme == "dark")
            page.wait_for_timeout(500)
            yield f"{size['width']}-{theme}"


def photograph(page, name):
    if folder := os.environ.get("VOICEWRIGHT_SCREENSHOTS"):
        for look in looks(page):
            page.screenshot(path=Path(folder, f"{name}-{look}.png"), full_page=True)


def button(page, label):
    return page.get_by_role("button", name=label, exact=isinstance(label, str))


def press(page, label):
    button(page, label).first.click()


def drop(page, zone, *paths):
    """Drop files as from a file manager, which only a zone that takes drops will notice."""
    files = [(path.name, base64.b64encode(path.read_bytes()).decode()) for path in paths]
    page.locator(f"{zone} button:has(input[type=file]):has(.or)").evaluate(_DROP, files)


def rows(page, place):
    return page.locator(f"{place} .vw-rows li")


def download(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.path()


def download_result(page):
    return read_audio(download(page, page.locator("#results .result a[download]").first))


def choose(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def unfold(page, title):
    page.get_by_role("button", name=title).click()


def playing(page):
    """Wait until the player has sound, and return its length in seconds."""
    audio = page.locator("#player audio")
    expect(audio).not_to_have_js_property("currentTime", 0)
    return audio.evaluate("audio => audio.duration")


def ticket_of(page):
    expect(page.locator("#live-button")).to_be_enabled()
    return json.loads(page.locator("[data-page]").get_attribute("data-page"))["ticket"]
