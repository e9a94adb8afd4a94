"""A voice's card."""

import io

import pytest
import soundfile

import voicewright as vw
from infer.voice import VoiceHeader
from tests.helpers.support import TINY_STEPS, invoke, train_in_process
from tests.helpers.talk import said
from tests.test_formats import rewrite_header
from train.card import likeness
from voicewright._api.cards import shown


def test_a_blend_is_like_neither_of_its_people():
    her, him = said("woman", 15), said("man", 15)
    sample = said("woman", 10, 30)
    assert (
        likeness(sample, [her])
        > likeness(sample, [her, him]) + 0.25
        > likeness(sample, [him]) + 0.5
    )
    assert likeness(sample, []) is None


def test_the_card_is_made_by_training_and_travels_in_the_export(trained, tmp_path):
    [voice] = vw.list_voices(trained)
    assert voice.card.likeness is not None
    assert soundfile.info(io.BytesIO(voice.card.sample)).duration == pytest.approx(10.4, abs=0.2)
    done = invoke(
        trained, "card", "Ada", "--author", "<Zoë>", "--terms", "No ads.", "--out", tmp_path
    )
    assert voice.card.verdict in done.stdout
    assert (tmp_path / "sample.opus").read_bytes() == voice.card.sample

    [file], other = vw.export_voice(trained, "Ada", tmp_path), vw.Workspace(tmp_path / "other")
    shown_at_import = invoke(other, "import", file, "--name", "Got").output
    assert all(each in shown_at_import for each in (voice.card.verdict, "<Zoë>", "No ads."))
    assert vw.voice_card(other, "Got") == vw.voice_card(trained, "Ada")


def test_the_users_words_outlast_training_and_going_back(trained):
    before = vw.voice_card(trained, "Ada", author="Zoë")
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 5, keep="last")
    after = vw.voice_card(trained, "Ada", terms="No ads.")
    assert after.author == "Zoë" and after.sample != before.sample
    restored = vw.restore_voice(trained, "Ada").card
    assert (restored.author, restored.terms, restored.sample) == ("Zoë", "No ads.", before.sample)
    assert vw.voice_card(trained, "Ada", author="").author == ""


def test_a_chosen_checkpoint_is_measured_again_before_it_is_exported(trained, tmp_path):
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 5, keep="last")
    assert vw.restore_voice(trained, "Ada", step=TINY_STEPS).card is None
    [file] = vw.export_voice(trained, "Ada", tmp_path)
    assert shown(VoiceHeader.read(file).card).likeness is not None


def test_a_blend_keeps_the_terms_and_claims_no_likeness(trained):
    vw.import_voice(trained, trained.voice_path("Ada"), "Bea")
    vw.voice_card(trained, "Ada", author="Zoë", terms="No ads.")
    vw.voice_card(trained, "Bea", author="Yan")
    vw.blend_voices(trained, "Ada", "Bea", "Both")
    card = vw.voice_card(trained, "Both")
    assert (card.author, card.terms, card.likeness) == ("Zoë, Yan", "No ads.", None) and card.sample


def test_a_strangers_card_is_only_text(trained):
    rewrite_header(trained.voice_path("Ada"), {"card": {"author": "\x1b[2JZoë"}})
    assert vw.list_voices(trained)[0].card.author == "[2JZoë"
    with pytest.raises(vw.VoicewrightError, match="at most 200"):
        vw.voice_card(trained, "Ada", author="x" * 201)
    for wrong in ({"sample": "not base64"}, {"likeness": 7}, {"terms": "x" * 5000}):
        rewrite_header(trained.voice_path("Ada"), {"card": wrong})
        with pytest.raises(vw.VoicewrightError, match="damaged"):
            vw.voice_card(trained, "Ada")
