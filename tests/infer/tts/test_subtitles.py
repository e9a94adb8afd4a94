import pytest

from infer.tts.lines import Line
from infer.tts.subtitles import lines_of, lines_of_file
from tests.helpers.support import SHARED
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
FIRST, SECOND = "00:00:01.000 --> 00:00:02.500", "00:00:03.000 --> 00:00:04.000"
ASS = "[Script Info]\n[V4+ Styles]\n[Events]\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["film.SRT", "film.srt.txt"])
def test_subtitles_open_as_people_save_them(tmp_path, encoding, newline, name):
    (tmp_path / name).write_text(SUBTITLES, encoding, newline=newline)
    assert lines_of_file(tmp_path / name, print) == LINES


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (SUBTITLES.encode("cp1252", "replace"), "choose UTF-8"),
        (b"{\\rtf1 Hello}", "not plain text"),
        (SUBTITLES.replace("00:00:03,000", "00:03").encode(), "a wrong time, “00:03 --> 00:00:04"),
        (SUBTITLES.replace("04,000", "02,000").encode(), "at 0:03.0 that ends before it starts"),
        (SUBTITLES.replace("00:00:03", "-00:00:03").encode(), "a wrong time, “-00:00:03,000"),
        (SUBTITLES.replace("00:00:04", "100:00:04").encode(), "a wrong time, .*100:00:04"),
        (
            f"{ASS}Dialogue: 0,-0:00:05.00,0:00:06.00,,,0,0,0,,No".encode(),
            "a wrong time, “-0:00:05",
        ),
        (b"Only words", "no usable times"),
        (b"a" * 2_000_001, "larger than 2 MB"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, stored, words):
    (tmp_path / "film.srt").write_bytes(stored)
    with pytest.raises(VoicewrightError, match=f"“film.srt” .*{words}"):
        lines_of_file(tmp_path / "film.srt", print)


@pytest.mark.parametrize(
    "text",
    [
        f"WEBVTT\n\nSTYLE\n::cue {{}}\n\nopening\n{FIRST} align:start\nCafé for two, please.\n\n"
        f"NOTE ask at 1:00\nthe editor\n\n5f2c/12-0\n{SECOND}\n<c.red>Right away</c>\n\nNOTE end",
        "WEBVTT\n\n0:0:1.0 --> 0:2.5\n<v One>Café for two, please.</v>\n\n"
        "0:0:3.0 --> 0:0:4\nRight away",
        "0:00:01.000,0:00:02.500\nCafé for two, please.\n\n0:00:03.000,0:00:04.000\nRight away",
        f"{ASS}Comment: 0,0:00:00.00,0:00:01.00,,,0,0,0,,No\n"
        "Dialogue: 0,0:00:01.00,0:00:02.50,,,0,0,0,,{\\i1}Café for\\Ntwo, please.\n"
        + "Dialogue: 0,0:00:03.00,0:00:04.00,,,0,0,0,,Right away\n"
        * 2,
        '<tt xmlns="http://www.w3.org/ns/ttml"><body><div><p begin="1s" end="2.5s">Café for two, '
        'please.</p><p begin="3s" end="4s">Right away</p></div></body></tt>',
        f"{FIRST}\nCafé for\n\n00:00:02,500 --> 00:00:02,500\ntwo, please.\n\n{SECOND}\nRight away",
        SUBTITLES.replace("\n", "\n\n"),
        SUBTITLES.replace("\n\n", "\n"),
    ],
    ids=range(8),
)
def test_subtitles_are_known_by_their_content(text):
    assert lines_of(text, pytest.fail) == LINES


@pytest.mark.parametrize("blank", [" ", ""])
def test_rolling_captions_are_read_once_and_a_real_repeat_twice(blank):
    cues = [
        ("0.2", "1.99", f"{blank}\nthe<00:00:00.500><c> boat</c><00:00:00.900><c> leaves</c>"),
        ("1.99", "2.0", f"the boat leaves\n{blank}"),
        ("2.0", "3.99", "the boat leaves\nno"),
        ("3.99", "4.0", f"no\n{blank}"),
        ("4.0", "5.0", "no\nno"),
        ("5.0", "6.0", "no"),
    ]
    text = "WEBVTT\n\n" + "".join(f"0:0{a} --> 0:0{b}\n{rows}\n\n" for a, b, rows in cues)
    assert [each.text for each in lines_of(text, print)] == ["the boat leaves", "no", "no", "no"]


def test_sounds_and_names_are_left_out_with_a_notice():
    rows = ["[door slams]", "<i>CAPTAIN:</i> AT 8:00.", "- (sighs) Note: go.", "[SPEAKER_01]: 42"]
    text = "".join(f"{n}\n0:0{n}.0 --> 0:0{n}.5\n{row}\n\n" for n, row in enumerate(rows))
    said = []
    assert [each.text for each in lines_of(text, said.append)] == ["AT 8:00.", "Note: go.", "42"]
    assert "[door slams], CAPTAIN:" in said[0]
    meeting = f"WEBVTT\n\n{FIRST}\nAda Lee: Yes.\n\n{SECOND}\nBea: No."
    assert [each.text for each in lines_of(meeting, print)] == ["Yes.", "No."]


def test_prose_with_times_is_no_subtitles():
    assert lines_of("Doors open 7:30 -> 8:00.\n9:00 -> 9:30", print)[0].window is None


@pytest.mark.skipif(not SHARED.exists(), reason="The reported files are not here.")
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("rolling.vtt", ["the boat leaves early", "so bring a coat"]),
        ("film.ass", ["The boat leaves early."]),
        ("sdh.srt", ["The boat leaves early.", "Bring a coat.", "I will."]),
        *(
            (name, ["The boat leaves early.", "Bring a coat."])
            for name in ("notes.vtt", "film.sbv", "zero.srt", "meeting-times.vtt")
        ),
    ],
)
def test_the_reported_files_give_their_dialogue(name, read):
    lines = lines_of_file(SHARED / "reported" / name, print)
    assert [each.text for each in lines] == read and all(each.window for each in lines)
