import pytest

from infer.tts.languages import language_of, readable
from infer.tts.lines import Line
from infer.tts.spoken_forms import spoken
from voicewright import VoicewrightError


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("It costs $49.95.", "It costs 49 dollars and 95 cents."),
        ("£1, $0.01, 5 € or $1,200.00", "1 pound, 1 cent, 5 euros or 1,200 dollars"),
        ("$2.5 million or $3k", "2.5 million dollars or 3 thousand dollars"),
        ("We leave at 8:00.", "We leave at 8 o'clock."),
        ("8:05, 9:00 p.m. or 18:30", "8 oh 5, 9 PM or 18 30"),
        ("World War II ended in 1945.", "World War 2 ended in nineteen forty-five."),
        ("Henry VIII, Rocky III, Part I.", "Henry the eighth, Rocky 3, Part 1."),
        ("Mr Smith Jr. met Dr. Lee.", "Mister Smith Junior met Doctor Lee."),
        ("St. Paul vs. the Main St. team", "Saint Paul versus the Main Street team"),
        ("GIVE IT TO US NOW.", "give it to us now."),
        ("STOP IT! I said IT WAS NOT me.", "stop it! I said it was not me."),
        ("the 1990s, 1914-1918", "the nineteen nineties, nineteen fourteen to nineteen eighteen"),
        ("2027-01-02", "January second, twenty twenty-seven"),
        ("1 km, 2.5kg, 10-12 °C", "1 kilometer, 2.5 kilograms, 10 to 12 degrees Celsius"),
        ("No. 5 has 1 1/2. Call 555-0134", "number 5 has 1 and a half. Call 5 5 5, 0 1 3 4"),
    ],
)
def test_english_is_read_as_a_person_would(typed, read):
    assert spoken(typed, "en") == read


@pytest.mark.parametrize(
    "text",
    [
        "The FBI, CIA and NASA are in the US.",
        "Then I told John I would. Malcolm X wore Size XL.",
        "There are 1945 of them, in 1,500 boxes at 3.14 each. No 5 is left.",
    ],
)
def test_what_is_read_well_stays(text):
    assert spoken(text, "en") == text


def test_other_languages_get_their_own_forms():
    assert spoken("49,95 € um 8:00 Uhr, 5 km", "de") == "49 € 95 um 8 Uhr, 5 Kilometer"
    assert spoken("$5 à 8h30", "fr") == "5 $ à 8 heures 30"
    assert spoken("5 km 2027-01-02", "") == "5 km 2027-01-02"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        *((text, "en") for text in ("Hello", "42", "Quest complete", "Maria Gonzalez", "OK, Ada.")),
        ("Das Boot fährt früh ab.", "de"),
        ("Bonjour tout le monde", "fr"),
        ("Сегодня очень хорошая погода, и мы пойдём гулять.", "ru"),
        *(("今日は晴れです", "ja"), ("我喜欢 Python", "zh"), ("안녕", "ko")),
    ],
)
def test_a_text_tells_its_language(text, language):
    assert language_of(text) == language


def test_letters_of_several_languages_get_a_question():
    with pytest.raises(VoicewrightError, match="do not tell its language"):
        language_of("да")


def test_words_in_other_letters_are_named_and_not_spelt():
    said, lines = [], [Line("He wrote 東京 and π."), Line("привет"), Line("Zoë ¿sí? 5 µg")]
    assert [each.text for each in readable(lines, "en", said.append)] == [
        "He wrote and π.",
        lines[2].text,
    ]
    assert "東京, привет" in said[0]
    assert readable(lines[1:2], "ru", pytest.fail) == lines[1:2]
    with pytest.raises(VoicewrightError, match="cannot read words such as привет"):
        readable(lines[1:2], "en", print)
