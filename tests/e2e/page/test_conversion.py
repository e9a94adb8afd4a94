import re
import zipfile

import pytest
from playwright.sync_api import expect

import voicewright as vw
from infer.audio.waveform import Audio
from tests.e2e.page.conftest import MARKUP
from tests.helpers.browsing import (
    button,
    choose,
    download,
    download_result,
    drop,
    photograph,
    playing,
    press,
    rows,
    unfold,
)
from tests.helpers.songs import duet, song
from tests.helpers.support import measured_pitch_hz, read_audio, sung, write_audio


def test_before_is_the_clip_that_was_converted(visit, ada, tmp_path):
    page, damaged = visit(), tmp_path / "one.wav"
    damaged.write_text("not audio")
    good = [write_audio(tmp_path / name, sung(2, 130)) for name in ("one.aiff", "two.flac")]
    drop(page, "#clip-drop", damaged, *good)
    press(page, "Convert 3 clips into “Ada”")
    expect(page.locator("#conversion-message")).to_contain_text("“one.wav” is not audio")
    press(page, "Before: one → Ada")
    assert playing(page) == 2
    archive = download(page, page.get_by_role("link", name="Download all"))
    assert zipfile.ZipFile(archive).namelist() == ["one (Ada).wav", "two (Ada).wav"]
    page.get_by_role("checkbox", name="Tick two → Ada").click()
    archive = download(page, page.get_by_role("link", name="Download 1 ticked result"))
    assert zipfile.ZipFile(archive).namelist() == ["two (Ada).wav"]


def test_a_take_from_the_microphone_replaces_the_converted_clip(visit, ada, clip):
    page = visit()
    drop(page, "#clip-drop", clip)
    page.locator("#convert").get_by_label("Singing: keep the key").check()
    expect(page.locator("#pitch-plot")).to_contain_text("moves up 12 semitones")
    press(page, "Convert into “Ada”")
    assert measured_pitch_hz(download_result(page)) == pytest.approx(260, rel=0.02)
    microphone = page.locator("#clip-microphone")
    microphone.get_by_role("button", name="Record", exact=True).click()
    expect(page.locator("#convert-button")).to_have_text("Stop recording to convert")
    page.wait_for_timeout(1000)
    microphone.get_by_role("button", name="Stop", exact=True).first.click()
    press(page, "Convert into “Ada”")
    expect(rows(page, "#results")).to_contain_text(["Microphone clip", "clip → Ada"])


@pytest.mark.nightly
def test_a_conversion_survives_a_reload_and_can_be_cancelled(visit, ada, tmp_path):
    page, long = visit(), write_audio(tmp_path / "long.wav", sung(30, 1000, 8000))
    copies = [tmp_path / f"{number}.wav" for number in range(30)]
    for path in copies:
        path.hardlink_to(long)
    page.locator("#clip-drop input[type=file]").set_input_files(copies)
    press(page, "Convert 30 clips into “Ada”")
    expect(button(page, "Cancel")).to_be_visible()
    page.reload()
    expect(page.locator("#results")).to_contain_text("0 → Ada")
    press(page, "Cancel")
    expect(page.locator("#conversion-message")).to_contain_text(re.compile(r"Cancelled after \d"))
    press(page, "Preview 10 s")
    expect(rows(page, "#results").first).to_contain_text("0 (preview) → Ada")


def test_a_preset_is_applied_by_keyboard_and_not_deleted_unasked(visit, ada):
    vw.save_preset(ada, MARKUP, vw.ConvertOptions(format="flac", pitch=3))
    page = visit()
    unfold(page, "Sound options")
    button(page, f"Use the preset {MARKUP}").press("Enter")
    expect(button(page, re.compile(r"^Sound options.*\(File format: flac\)"))).to_be_visible()
    page.get_by_label("Save these settings").fill("Copy")
    page.keyboard.press("Enter")
    expect(rows(page, "#presets")).to_have_count(2)
    assert vw.load_preset(ada, "Copy") == vw.load_preset(ada, MARKUP)
    press(page, "Delete the preset Copy")
    expect(page.locator("#preset-message")).to_contain_text("Delete the preset “Copy”?")
    assert len(vw.list_presets(ada)) == 2
    press(page, "Delete it")
    expect(rows(page, "#presets")).to_have_count(1)


def test_a_song_is_covered_and_each_stem_plays(visit, ada, tmp_path):
    page = visit()
    drop(page, "#clip-drop", write_audio(tmp_path / "hit.wav", song(2)))
    page.get_by_label("A song with music").check()
    choose(page, "Separator", "HTDemucs: cleaner, but slow")
    expect(page.locator("#separator-terms")).to_contain_text("only for scientific purposes")
    choose(page, "Separator", "Spleeter: quick")
    press(page, "Cover in “Ada”")
    assert download_result(page).samples.shape == song(2).samples.shape
    for stem in ("Vocals", "Backing", "Converted vocals"):
        press(page, f"{stem}: hit → Ada")
        expect(page.locator("#player b")).to_contain_text(stem)
        assert playing(page) == 2
    photograph(page, "cover")


def test_a_duet_gets_voices_octaves_and_a_corrected_note(visit, ada, tmp_path):
    page = visit()
    drop(page, "#clip-drop", write_audio(tmp_path / "duet.wav", duet()))
    page.get_by_label("A song with music").check()
    press(page, "Find the singers and notes")
    expect(rows(page, "#cast")).to_have_count(2)
    page.get_by_label("The voice for Person 1").select_option(label="Leave as they are")
    expect(button(page, "Convert by person")).to_be_visible()
    page.get_by_label("The octave for Person 2").select_option(label="Octave -1")
    page.get_by_label("The notes to show").select_option(index=1)
    expect(rows(page, "#notes")).to_have_count(15)
    page.get_by_label("The note at 0:04.5").select_option(label="A5")
    expect(page.get_by_label("The notes to show")).to_contain_text("1 corrected")
    photograph(page, "notes")
    page.reload()
    page.get_by_label("A song with music").check()
    press(page, "Convert by person")
    expect(rows(page, "#results").first).to_contain_text("Person 2: Octave -1 · corrected notes: 1")
    stem = rows(page, "#results").filter(has_text="Converted vocals").get_by_role("link")
    sound = read_audio(download(page, stem))
    new = Audio(sound.samples.mean(axis=1), sound.sample_rate)
    assert not new.excerpt(0, 3.5).samples.any()
    assert measured_pitch_hz(new.excerpt(4.6, 0.3)) == pytest.approx(440, rel=0.02)
    page.get_by_label("Speech or singing").check()
    expect(button(page, "Convert into “Ada”")).to_be_visible()
