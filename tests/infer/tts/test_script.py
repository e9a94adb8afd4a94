import pytest

from infer.tts.script import read_script
from voicewright import VoicewrightError


@pytest.fixture
def read(tmp_path):
    def run(text, notify=pytest.fail, encoding="utf-8"):
        (path := tmp_path / "lines.csv").write_text(text, encoding)
        rows = read_script(path, ["Ada", "Bea"], "Ada", notify)
        return [(row.name, " ".join(x.text for x in row.lines), row.voice) for row in rows]

    return run


@pytest.mark.parametrize(
    "text",
    [
        'name,line,voice\nhi,"Yes, sir; no.",\nbye,Go.,Bea\n',
        'hi,"Yes, sir; no."\nbye,Go.,bea',
        "hi\tYes, sir; no.\nbye\tGo.\tBea\n",
        "sep=;\nAct one;;\n\nVoice;Notes;Text;File name\n"
        ';;"Yes, sir; no.";hi\n;;;\nBea;sad;Go.;bye.ogg',
        'ID , Name , Line , Voice\nhi , Guard , "Yes, sir;\nno."\nbye , Cook , Go. , Bea',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_opens_as_spreadsheets_save_it(read, text, encoding):
    assert read(text, encoding=encoding) == [("hi", "Yes, sir; no.", "Ada"), ("bye", "Go.", "Bea")]


def test_a_failed_row_is_named_and_the_rest_stay(read):
    rows = [
        "a,Yes.",
        "A,Again.",
        "b,🎉",
        "c,Hello, you",
        "d,One, two, three",
        ",No name",
        "con,No",
        "x/../y,Fine.",
    ]
    said = []
    assert [name for name, _, _ in read("\n".join(["name,line,voice", *rows]), said.append)] == [
        "a",
        "x_.._y",
    ]
    causes = [
        "Row 2 has that",
        "no words",
        "voice named “you”",
        "too many cells",
        "no name",
        "no name",
    ]
    for number, (notice, cause) in enumerate(zip(said, causes, strict=True), 3):
        assert notice.startswith(f"Row {number}, ") and cause in notice


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Just a sentence.", "is not a table"),
        ("name,line\n", "no row that can be made"),
        ('a,"Hello\nb,Bye\nc,Then', "Row 1 .* does not close it"),
        ("a,b\n" * 5001, "more than 5000 rows"),
    ],
    ids=range(4),
)
def test_what_is_no_script_says_why(read, text, words):
    with pytest.raises(VoicewrightError, match=words):
        read(text)
