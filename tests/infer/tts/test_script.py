import pytest

from infer.tts.script import MAX_CHARACTERS, Line, lines_of_file, lines_of_text
from voicewright import VoicewrightError

SUBTITLES = """1
00:00:01,000 --> 00:00:02,500
<i>Café</i> for
two, please.

2
00:00:03,000 --> 00:00:04,000
{\\an8}- Right away ♪
"""
LINES = [Line("Café for two, please.", (1, 2.5)), Line("Right away", (3, 4))]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("63 ℃ at № 7", ["63 °C at No 7"]),
        ("--help me", ["help me"]),
        ("-5 °C, 2*3 < 7", ["-5 °C, 2*3 < 7"]),
        ('She said "no", didn\'t she?', ['She said "no", didn\'t she?']),
        ("<p>un<b>real</b> &amp; [[odd]]</p>", ["unreal & odd"]),
        ("# Title\n\n**Bold** [link](https://a.test) 👍🏽❤️", ["Title", "Bold link"]),
        ("A line that\nwraps.\n- Eggs\n- Milk", ["A line that wraps.", "Eggs", "Milk"]),
        ("soft\u00adly\u00a0now\x07", ["softly now"]),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["film.SRT", "film.srt.txt"])
def test_subtitles_open_as_people_save_them(tmp_path, encoding, newline, name):
    (tmp_path / name).write_text(SUBTITLES, encoding, newline=newline)
    assert lines_of_file(tmp_path / name) == LINES


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (SUBTITLES.encode("cp1252", "replace"), "choose UTF-8"),
        (b"{\\rtf1 Hello}", "not plain text"),
        (SUBTITLES.replace("00:00:03,000", "00:03").encode(), "a wrong time, “00:03 --> 00:00:04"),
        (SUBTITLES.replace("04,000", "02,000").encode(), "at 0:03.0 that ends before it starts"),
        (b"Only words", "no usable times"),
        (b"a" * 2_000_001, "larger than 2 MB"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, stored, words):
    (tmp_path / "film.srt").write_bytes(stored)
    with pytest.raises(VoicewrightError, match=f"“film.srt” .*{words}"):
        lines_of_file(tmp_path / "film.srt")
