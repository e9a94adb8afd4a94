"""Take the manual's pictures, by following its steps in Chromium with the demo's recordings."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from runtime.bundled import ROOT
from tests.helpers.support import serving_page
from voicewright import Workspace
from voicewright._api.training import DEMO_CLIP, DEMO_RECORDINGS


def save(name: str, picture: bytes) -> None:
    # A palette makes the files a third of the size.
    image = Image.open(io.BytesIO(picture)).convert("RGB").quantize(128, dither=Image.Dither.NONE)
    image.save(ROOT / "docs" / "pictures" / f"{name}.png", optimize=True)


def follow_the_guide(page: Page) -> None:
    expect(page.locator("#wait")).to_contain_text("wait is about")
    save("start", page.screenshot())
    page.get_by_label("Voice name").fill("Ada")
    page.locator("#recordings-drop input").set_input_files(sorted(DEMO_RECORDINGS.iterdir()))
    expect(page.locator("#recordings-list")).to_contain_text("Good")
    save("recordings", page.locator("#recordings").screenshot())
    page.locator("#train").click()
    expect(page.locator("#history li").nth(3)).to_be_attached()
    save("training", page.locator("#training").screenshot())
    expect(page.locator("#training-status")).to_contain_text("is ready")
    page.locator("#clip-drop input").set_input_files(DEMO_CLIP)
    page.get_by_role("button", name="Convert into").click()
    expect(page.locator("#conversion-message")).to_contain_text("converted")
    save("convert", page.locator("#convert").screenshot())
    save("page", page.screenshot(full_page=True))


def main() -> None:
    expect.set_options(timeout=900_000)
    with (
        tempfile.TemporaryDirectory() as home,
        serving_page(Workspace(Path(home))) as url,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(url)
        follow_the_guide(page)


if __name__ == "__main__":
    main()
