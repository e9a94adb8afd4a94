import pytest

from infer.tts.lines import MAX_CHARACTERS, lines_of_text
from voicewright import VoicewrightError


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("63 ℃ at № 7", ["63 °C at No 7"]),
        ("\x1b[32mgreen\x1b[0m", ["green"]),
        ("--help me", ["help me"]),
        ("-5 °C, 2*3 < 7", ["-5 °C, 2*3 < 7"]),
        ('She said "no", didn\'t she?', ['She said "no", didn\'t she?']),
        ("<p>un<b>real</b> &amp; [[odd]]</p>", ["unreal & odd"]),
        ("# Title\n\n**Bold** [link](https://a.test) 👍🏽❤️", ["Title", "Bold link"]),
        ("A line that\nwraps.\n- Eggs\n- Milk", ["A line that wraps.", "Eggs", "Milk"]),
        ("soft\u00adly\u00a0now\x07", ["softly now"]),
        (
            "<Mission failed> <I can hear you> <<Come home>>",
            ["Mission failed I can hear you Come home"],
        ),
        ('<note>a</note> <break time="1s"/>b<!-- c -->', ["a b"]),
        (
            "We waited at the harbour until\nMonday, when the man said that\nI could re-\npair it.",
            ["We waited at the harbour until Monday, when the man said that I could repair it."],
        ),
        ("chapter two\n\nthe wind rose.", ["chapter two", "the wind rose."]),
        (
            "Chapter Two\nThe wind rose over the harbour.",
            ["Chapter Two", "The wind rose over the harbour."],
        ),
        (
            "A dozen eggs from the market\nTwo pints of fresh milk",
            ["A dozen eggs from the market", "Two pints of fresh milk"],
        ),
        pytest.param("Yes" + "\n" * 190_000 + "No", ["Yes", "No"], id="blank lines"),
    ],
)
def test_only_the_words_are_read(typed, read):
    assert [line.text for line in lines_of_text(typed)] == read


@pytest.mark.parametrize("typed", ["", " \n", "😀🎉", "1️⃣"[1:], "<br/>", "…!?"])
def test_a_text_without_words_says_so(typed):
    with pytest.raises(VoicewrightError, match="has no words to read"):
        lines_of_text(typed)


@pytest.mark.parametrize("unit", ["Some words here. ", "word ", "字", "好的。"])
def test_a_long_text_is_read_in_short_pieces_and_nothing_is_lost(unit):
    pieces = [line.text for line in lines_of_text(unit * 500)]
    assert max(map(len, pieces)) <= 301
    assert "".join(pieces).replace(" ", "") == (unit * 500).replace(" ", "")
    with pytest.raises(VoicewrightError, match="more than 200000 characters"):
        lines_of_text(unit * (MAX_CHARACTERS + 1))
