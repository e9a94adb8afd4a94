import re
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

import voicewright as vw
from infer.audio.waveform import Audio
from tests.e2e.page.conftest import MARKUP
from tests.helpers.browsing import drop, playing, press, rows
from tests.helpers.songs import song
from tests.helpers.support import serving_page, sung, wait_until, write_audio
from voicewright._api.jobs import Job

LIST = "#recordings-list"


def test_files_join_at_once_and_are_checked(visit, clip, tmp_path):
    page, hiss = visit(), 0.03 * np.random.default_rng(0).standard_normal(48_000)
    drop(page, "#recordings-drop", clip)
    expect(rows(page, LIST)).to_have_text([re.compile("clip.wav1 s · Good")])
    noisy = write_audio(tmp_path / "noisy.wav", Audio(sung(3, 200).samples + hiss, 16_000))
    (broken := tmp_path / "broken.wav").write_text("not audio")
    drop(page, "#recordings-drop", noisy, broken)
    expect(rows(page, LIST).first).to_contain_text("It has noise only")
    expect(page.locator("#meter")).to_contain_text("4 s of usable sound")
    expect(page.locator("#uploads")).to_contain_text("“broken.wav” is not audio")
    press(page, "Play clip.wav")
    assert playing(page) == pytest.approx(1, abs=0.1)


def test_only_the_chosen_namesake_is_removed(visit, home, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "week.zip", "w") as packed:
        for seed, day in enumerate(("monday", "tuesday", "friday")):
            take = write_audio(tmp_path / "a.wav", sung(1, 200, seed=seed))
            packed.write(take, f"{day}/{MARKUP}.wav")
    page = visit()
    drop(page, "#recordings-drop", archive)
    expect(rows(page, LIST)).to_contain_text(["Good"] * 3)
    page.get_by_role("button", name="Remove tuesday/").dblclick(delay=150)
    expect(rows(page, LIST)).to_contain_text(["monday/", "friday/", "Removed"])
    assert len(vw.list_recordings(home, "Untitled")) == 2


def test_a_newcomer_reads_sentences_and_a_take_is_not_deleted_unasked(visit):
    page = visit()
    expect(page.locator(LIST)).to_contain_text("The ferry left the harbour")
    microphone = page.locator("#recordings-microphone")
    for count in (1, 2):
        microphone.get_by_role("button", name="Record", exact=True).click()
        page.wait_for_timeout(1000 + 500 * count)
        microphone.get_by_role("button", name="Stop", exact=True).first.click()
        expect(rows(page, LIST)).to_have_count(count)
    expect(page.locator(LIST)).to_contain_text("Our choir meets")
    press(page, re.compile("^Remove Microphone take"))
    press(page, re.compile("^Delete Microphone take"))
    expect(page.locator("#recordings-message")).to_contain_text("there is no other copy")
    press(page, "Delete it now")
    expect(rows(page, LIST)).to_have_count(1)


def test_a_refused_microphone_is_explained(visit):
    page = visit()
    page.evaluate("navigator.mediaDevices.getUserMedia = () => Promise.reject(new Error()), 0")
    page.locator("#clip-microphone").get_by_role("button", name="Record", exact=True).click()
    expect(page.locator("#convert .vw-note")).to_contain_text("The microphone cannot be used")


@pytest.mark.nightly
def test_what_is_dropped_in_training_joins_although_the_page_is_closed(trained, browser, clip):
    with serving_page(trained) as url:
        (page := browser.new_page()).goto(url)
        press(page, re.compile("^Train .*min"))
        expect(page.locator("#stop")).to_be_visible()
        wait_until(lambda: next(Job.all(trained), None).status().progress.stage != "Starting")
        drop(page, "#recordings-drop", clip)
        expect(page.locator("#uploads")).to_contain_text("1 file will join after")
    wait_until(lambda: not Job.running(trained))
    assert vw.list_recordings(trained, "Ada")[-1].source == "clip.wav"


def test_a_taken_name_costs_no_recordings(visit, ada, clip):
    page = visit()
    press(page, "New voice")
    expect(page.get_by_label("Voice name")).to_have_value("")
    page.get_by_label("Voice name").fill("ada")
    drop(page, "#recordings-drop", clip)
    expect(rows(page, LIST)).to_have_count(1)
    expect(page.locator("#name-message")).to_contain_text("already a voice named “ada”")
    assert len(vw.list_recordings(ada, "Ada")) == 4


@pytest.mark.nightly
def test_one_click_takes_the_music_out(visit, tmp_path):
    page = visit()
    drop(page, "#recordings", write_audio(tmp_path / "hit.wav", song(6)))
    press(page, "Take the music out")
    expect(page.locator("#recordings")).to_contain_text("The music is out of 1 recording.")
    expect(page.locator("#recordings")).not_to_contain_text("There is music")
