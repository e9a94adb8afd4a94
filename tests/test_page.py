"""The page in real Chromium. Set VOICEWRIGHT_SCREENSHOTS to a folder to keep pictures of it."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect, sync_playwright

from tests import formula
from tests.support import (
    COMMAND,
    environment,
    lacking,
    measured_pitch_hz,
    read_audio,
    rms,
    sung,
    write_audio,
)
from voicewright import list_voices

FAKE_MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
expect.set_options(timeout=150_000)


@pytest.fixture
def page(workspace, hub):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        lacking("Chromium is not on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*COMMAND, "--port", str(port), "--no-browser"]
    with (
        subprocess.Popen(command, env=environment(workspace), stdout=subprocess.PIPE) as server,
        sync_playwright() as playwright,
    ):
        try:
            assert f"http://127.0.0.1:{port}" in server.stdout.readline().decode()
            browser = playwright.chromium.launch(
                executable_path=chromium, args=["--disable-quic", *FAKE_MICROPHONE]
            )
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(120_000)
            page.goto(f"http://127.0.0.1:{port}")
            expect(page.locator("#hardware")).to_contain_text("Running on")
            yield page
            browser.close()
        finally:
            server.terminate()


def photograph(page, name):
    if folder := os.environ.get("VOICEWRIGHT_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def upload(page, field, paths):
    page.locator(f"{field} input[type=file]").set_input_files(paths)
    expect(page.locator(f"{field} tr.file")).to_have_count(len(paths))


def download_result(page, path):
    with page.expect_download() as download:
        page.locator("#result a[download]").click()
    download.value.save_as(path)
    return read_audio(path)


def test_upload_train_convert_and_download(page, workspace, recordings, tmp_path):
    photograph(page, "empty")
    press(page, "Train")
    expect(page.locator("#training-refusal")).to_contain_text("Type a name")
    press(page, "Convert")
    expect(page.locator("#conversion-status")).to_contain_text("There is no voice yet")

    (tmp_path / "broken.wav").write_text("not audio")
    upload(page, "#recordings", [*recordings.iterdir(), tmp_path / "broken.wav"])
    unfold(page, "Record with the microphone")
    page.locator("#take").get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(1500)
    page.locator("#take").get_by_role("button", name="Stop", exact=True).first.click()
    expect(page.locator("#take").get_by_label("Play", exact=True)).to_be_visible()
    page.wait_for_timeout(1000)
    press(page, "Add this take to the recordings")
    expect(page.locator("#recordings tr.file")).to_have_count(6)
    press(page, "Check the recordings")
    expect(page.locator("#report")).to_contain_text(re.compile("of 6 files.*“broken.wav” is not"))
    choose(page, "Listen to", "take 1.wav")
    expect(page.locator("#slice")).to_contain_text("Slice 1 of 1")
    choose(page, "Leave out", "take 2.wav")
    page.keyboard.press("Escape")
    photograph(page, "checked")
    name = "<b>Zoë</b>"
    page.get_by_label("Voice name").fill(name)
    page.get_by_label("Minutes").fill("0.15")
    press(page, "Train")
    status = page.locator("#training-status")
    expect(status).to_contain_text(re.compile(r"step \d+.* left"))
    photograph(page, "training")
    expect(status).to_contain_text(f"“{name}” is ready")
    expect(status).to_contain_text("Skipped: “broken.wav”")
    expect(status).to_contain_text("“take 2.wav” is left out")
    expect(page.locator("#voice input")).to_have_value(name)

    upload(page, "#clip", [write_audio(tmp_path / "song.flac", sung(2.5, 130, rate=44_100))])
    page.get_by_label("Singing: keep the key").check()
    press(page, "Convert")
    expect(page.locator("#conversion-status")).to_contain_text("Converted “song.flac”")
    result = download_result(page, tmp_path / "result.wav")
    photograph(page, "done")
    assert (result.sample_rate, result.seconds) == (16_000, 2.5)
    assert rms(result.samples) > 0.02
    assert measured_pitch_hz(result) == pytest.approx(260, rel=0.02)

    # Training on needs no upload, outlives a reload, and stops with the voice saved.
    steps = list_voices(workspace)[0].steps
    page.reload()
    expect(page.locator("#voice input")).to_have_value(name)
    page.get_by_label("Voice name").fill(name)
    press(page, "Train")
    expect(status).to_contain_text(re.compile(r"step \d+.* left"))
    page.reload()
    press(page, "Stop")
    expect(status).to_contain_text("Stopped at step")
    assert list_voices(workspace)[0].steps > steps


@pytest.mark.slow
def test_the_demo_button_trains_and_converts(page, tmp_path):
    page.get_by_label("Minutes").fill("0.02")
    press(page, "Try the demo")
    expect(page.locator("#training-status")).to_contain_text("“Demo (synthetic)” is ready")
    result = download_result(page, tmp_path / "demo.wav")
    expect(page.locator("#original a[download]")).to_be_visible()
    photograph(page, "demo")
    assert result.seconds > 5
    assert rms(result.samples) > 0.01


def choose(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def unfold(page, title):
    page.get_by_role("button", name=title).click()


def test_the_plan_and_a_voice_from_rvc(page, workspace, wide_encoder, tmp_path):
    panel = page.locator("#hardware")
    expect(panel).to_contain_text(re.compile(r"Training takes about 5 min 0 s for \d+ steps"))
    unfold(page, "Change the plan")
    choose(page, "Batch size", "2")
    expect(panel).to_contain_text(re.compile(r"not been tried.*Batch size2You chose it"))
    press(page, "Test again")
    expect(panel).to_contain_text(re.compile(r"Training takes.*Batch size2You chose it"))
    expect(page.locator("#hardware-report textarea")).to_have_value(re.compile("Batch size: 2"))

    shutil.copytree(wide_encoder, workspace.root / "models" / "contentvec", dirs_exist_ok=True)
    original = formula.tiny_voice_file()
    unfold(page, "Import a voice")
    upload(page, "#import-files", [formula.saved(tmp_path / "v.pth", original), formula.INDEX])
    page.get_by_label("Import as").fill("Old friend")
    press(page, "Import")
    expect(page.locator("#voice input")).to_have_value("Old friend")
    choose(page, "Speaker", "2")
    upload(page, "#clip", [write_audio(tmp_path / "clip.wav", sung(1, 130))])
    press(page, "Convert")
    expect(page.locator("#conversion-status")).to_contain_text("Converted “clip.wav”")
    result = download_result(page, tmp_path / "result.wav")
    assert (result.sample_rate, result.seconds) == (40_000, 1)

    unfold(page, "Export the chosen voice")
    page.get_by_label("RVC and Applio", exact=True).check()
    press(page, "Export")
    with page.expect_download() as download:
        page.locator("#exported a[download$='.pth']").click()
    exported = torch.load(download.value.path(), weights_only=True)
    torch.testing.assert_close(exported["weight"], original["weight"])
    photograph(page, "exchange")
