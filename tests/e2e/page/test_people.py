import re

import numpy as np
import pytest
from playwright.sync_api import expect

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
from tests.helpers.support import measured_pitch_hz, read_audio, sung, write_audio
from tests.helpers.talk import conversation, parts_of, usual_hz


def test_the_page_asks_whose_voice_it_is(visit, tmp_path):
    page = visit()
    drop(page, "#recordings-drop", write_audio(tmp_path / "talk.wav", conversation(intro=6).audio))
    expect(rows(page, "#people")).to_contain_text(["Person 1", "Person 2", "Music"])
    expect(button(page, "Choose whose voice it is")).to_be_disabled()
    press(page, "Play Person 2")
    assert 3 < playing(page) <= 6
    photograph(page, "people-question")
    press(page, "Train on Person 2")
    expect(rows(page, "#people").nth(0)).to_contain_text("left out")
    expect(rows(page, "#people").nth(1)).to_contain_text("The voice")
    expect(page.locator("#meter")).to_contain_text(re.compile(r"\b1\d s of"))
    expect(page.locator("#train")).to_be_enabled()
    photograph(page, "people-chosen")


def test_only_the_guest_is_converted(visit, ada, tmp_path):
    page, talk = visit(), conversation()
    drop(page, "#clip-drop", path := write_audio(tmp_path / "talk.wav", talk.audio))
    press(page, "Find the people")
    page.get_by_label("The voice for Person 1").select_option(label="Leave as they are")
    expect(page.locator("#convert-button")).to_have_text("Convert by person")
    page.reload()
    press(page, "Play Person 1")
    assert playing(page) > 3
    press(page, "Convert by person")
    result, source = download_result(page), read_audio(path)
    photograph(page, "people-cast")
    assert np.array_equal(*(parts_of(each, talk, "woman").samples for each in (result, source)))
    assert usual_hz(parts_of(result, talk, "man")) == pytest.approx(220, rel=0.08)


def test_spans_from_the_form_and_from_labels(visit, ada, tmp_path):
    page = visit()
    drop(page, "#clip-drop", write_audio(tmp_path / "clip.wav", sung(6, 150)))
    unfold(page, "Many spans")
    (labels := tmp_path / "labels.txt").write_text("0\t1\t+12\n5\t6\n")
    drop(page, "#labels-drop", labels)
    page.get_by_label("From", exact=True).fill("2")
    page.get_by_label("Up to", exact=True).fill("0:04")
    choose(page, "Its voice", "Ada")
    drop(page, "#new-take", write_audio(tmp_path / "take.wav", sung(1, 110)))
    expect(page.locator("#new-take-file")).to_contain_text("take.wav")
    press(page, "Add this span")
    expect(rows(page, "#spans")).to_contain_text(["+12", "Ada · take.wav", "0:05.0"])
    press(page, "Add this span")
    expect(page.locator("#spans-message")).to_contain_text("overlap")
    photograph(page, "spans")
    press(page, "Remove 0:05.0 – 0:06.0")
    press(page, "Convert 2 spans")
    result = download_result(page)
    pitches = [measured_pitch_hz(result.excerpt(at, 1)) for at in (0, 1, 2, 5)]
    assert pitches == pytest.approx([300, 150, 220, 150], rel=0.03)


def test_the_card_is_filled_in_and_shown_at_import(visit, ada, tmp_path):
    page = visit()
    unfold(page, "The voice's card")
    page.get_by_label("Author").fill("<b>Zoë</b>")
    page.get_by_label("Terms").fill("No ads.")
    press(page, "Save on the card")
    expect(page.locator("#card")).to_contain_text("Author: <b>Zoë</b>")
    photograph(page, "card")
    press(page, "Export the voice, to keep or share")
    file = download(page, page.get_by_role("link", name="Download Ada")).rename(
        tmp_path / "Got.safetensors"
    )
    unfold(page, "Import a voice")
    drop(page, "#import-files", file)
    expect(page.locator("#library-message")).to_contain_text("Terms: No ads.")
    page.locator("#library-message").get_by_role("button", name="Hear a sample").click()
    assert playing(page) == pytest.approx(10.4, abs=0.2)
