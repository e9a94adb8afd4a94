"""Write out what a reader would misread: sums, times, dates, units, numerals and short forms.

Plain numbers stay, since eSpeak reads those well in every language.
"""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from itertools import groupby, pairwise

from babel import UnknownLocaleError
from babel.dates import format_date
from babel.units import format_unit
from unicode_rbnf import FormatPurpose, RbnfEngine

Found = re.Match[str]
_NUMBER = r"(?<![\w.,])\d{1,15}(?:[.,]\d{1,3}){0,5}"
_CLOCK = r"(?<![\d:])([01]?\d|2[0-4])[:h]([0-5]\d)(?!:?\d)"
# A short form's dot, unless it ends the sentence too.
_DOT = r"(?:\.(?! [A-Z]|$))?"
_UNITS = {
    **{"km": "kilometer", "cm": "centimeter", "mm": "millimeter", "ft": "foot", "ml": "milliliter"},
    **{"kg": "kilogram", "mg": "milligram", "lb": "pound", "lbs": "pound", "oz": "ounce"},
    **{"km/h": "kilometer-per-hour", "mph": "mile-per-hour", "min": "minute", "ms": "millisecond"},
    **{"°C": "celsius", "°F": "fahrenheit", "Hz": "hertz", "kHz": "kilohertz"},
    **{"kB": "kilobyte", "KB": "kilobyte", "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte"},
}
# What follows the hour.
_HOURS = {"de": "Uhr", "fr": "heures", "nl": "uur"}

# The rest is English. For each sign: one and several of it, and of its hundredths.
_MONEY = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_SIGN = f"[{''.join(_MONEY)}]"
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_TITLES = {"Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Dr": "Doctor", "Prof": "Professor"}
_TITLES |= {"St": "Saint", "Mt": "Mount", "Capt": "Captain", "Lt": "Lieutenant", "Sgt": "Sergeant"}
_SHORT = {"Jr": "Junior", "Sr": "Senior", "Ave": "Avenue", "Rd": "Road", "approx": "approximately"}
_FRACTIONS = {"1/2": "a half", "1/3": "a third", "2/3": "two thirds", "1/4": "a quarter"}
_FRACTIONS |= {"3/4": "three quarters", "24/7": "twenty-four seven"}
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_BEFORE_YEARS = rf"[Ii]n|[Ss]ince|[Bb]y|[Ff]rom|[Uu]ntil|to|of|year|{_MONTHS}|\d(?:st|nd|rd|th)?,"
_COUNTED = "War|Chapter|Part|Act|Scene|Volume|Book|Episode|Phase|Stage|Level|Type|Class|Bowl"
_CROWNED = (
    "Alexander|Benedict|Catherine|Charles|Edward|Elizabeth|Ferdinand|Frederick|George|Henry|Ivan"
    "|James|John|Leo|Louis|Mary|Napoleon|Nicholas|Paul|Peter|Philip|Pius|Richard|William"
)
_NUMERALS = {"I": 1, "V": 5, "X": 10, "L": 50}
# Capitals with one of these among them are shouted words, and no short forms.
_COMMON = {"A", "AND", "ARE", "DO", "FOR", "I", "IN", "IS", "ME", "MY", "NO", "NOT", "NOW", "OF"}
_COMMON |= {"ON", "THE", "THIS", "TO", "WAS", "WE", "WHAT", "YOU"}


def spoken(text: str, language: str) -> str:
    if not language:  # A reader of the user's own may not state it.
        return text

    def change(pattern: str, to: Callable[[Found], str]) -> None:
        nonlocal text
        text = re.sub(pattern, to, text)

    change(r"\b\d{4}-\d\d-\d\d\b", lambda found: _date(found, language))
    units = "|".join(sorted(_UNITS, key=len, reverse=True))
    change(rf"({_NUMBER}) ?({units})(?![\w/])", lambda found: _unit(found, language))
    for pattern, to in _english() if language == "en" else _others(language):
        change(pattern, to)
    change(r"\b[^\W\d_]+(?:['’][^\W\d_]+)?(?:,? [^\W\d_]+(?:['’][^\W\d_]+)?)*", _unshouted)
    return text


def _others(language: str) -> list[tuple[str, Callable[[Found], str]]]:
    def time(found: Found) -> str:
        return " ".join(filter(None, [found[1], _HOURS.get(language), found[2].lstrip("0")]))

    return [
        (rf"({_SIGN}) ?({_NUMBER})", lambda found: f"{found[2]} {found[1]}"),
        (rf"(?<=\d)[.,](\d\d) ?({_SIGN})", lambda found: f" {found[2]} {found[1].lstrip('0')}"),
        (rf"{_CLOCK}(?: (?:Uhr|uur)\b)?", time),
    ]


def _english() -> list[tuple[str, Callable[[Found], str]]]:
    scale = r"(?: ?((?:[mb]|tr)illion|thousand)|([kKmMB]|bn))?(?!\w)"
    return [
        (rf"({_NUMBER}) ?({_SIGN})(?!\d)", lambda found: found[2] + found[1]),
        (rf"(?:\bUS)?({_SIGN}) ?({_NUMBER}){scale}", _money),
        (
            rf"{_CLOCK}(?: ?([aApP])\.?[mM]\b{_DOT})?",
            _time,
        ),
        (r"(?<![\d-])(?:\(?\d{3}\)?[ -])?\d{3}-\d{4}(?![\d-])", _phone),
        (r"(?<![\w.,-])(\d{1,4})[-–](\d{1,4})(?![\w-]|[.,]\d)", _range),
        (rf"\b({_MONTHS}) ([12]?\d|3[01])\b(?![.,:]\d)", lambda f: f"{f[1]} {_ordinal(f[2])}"),
        (
            r"\b(1[1-9]\d0|20\d0)['’]?s\b",
            lambda found: re.sub("y?$", _plural, _year(found[1]), count=1),
        ),
        (
            rf"((?:{_BEFORE_YEARS}|th,|st,|nd,|rd,) |\()(1[1-9]\d\d|20\d\d)\b(?![.,]\d|%)",
            lambda f: f[1] + _year(f[2]),
        ),
        (r"(?<![\w/])(?:(\d{1,3}) )?(\d\d?/\d)(?![\w/])", _fraction),
        (r"(?:#|\bNo\.? ?)(?=\d)", lambda found: "number " if found[0] != "No " else found[0]),
        (r"\b([A-Z][a-z]+) ([IVXL]{1,7})\b(?!['’-])( [a-z])?", _numeral),
        (rf"(?<=[a-z\d] )([A-Z]\w+ )St\b{_DOT}", lambda found: f"{found[1]}Street"),
        (rf"\b({'|'.join(_TITLES)})\b\.?(?= [A-Z])", lambda found: _TITLES[found[1]]),
        (rf"\b({'|'.join(_SHORT)})\b{_DOT}", lambda found: _SHORT[found[1]]),
        (r"\bvs\b\.?", lambda found: "versus"),
    ]


@functools.cache
def _numbers() -> RbnfEngine:
    return RbnfEngine.for_language("en")


def _year(digits: str) -> str:
    return _numbers().format_number(int(digits), FormatPurpose.YEAR).text


def _ordinal(number: str | int) -> str:
    return _numbers().format_number(int(number), FormatPurpose.ORDINAL).text


def _plural(ending: Found) -> str:
    return "ies" if ending[0] else "s"


def _date(found: Found, language: str) -> str:
    with suppress(ValueError, UnknownLocaleError):
        return format_date(date.fromisoformat(found[0]), "long", language)
    return found[0]


def _unit(found: Found, language: str) -> str:
    count = 1 if found[1] == "1" else 25
    with suppress(ValueError, UnknownLocaleError):
        words = format_unit(count, _UNITS[found[2]], "long", locale=language)
        return words.replace(str(count), found[1])
    return found[0]


def _money(found: Found) -> str:
    one, many, hundredth, hundredths = _MONEY[found[1]]
    if scale := found[3] or _SCALES.get((found[4] or "").lower()):
        return f"{found[2]} {scale} {many}"
    parts = re.fullmatch(r"(.*)[.,](\d\d)", found[2])
    whole, cents = (parts[1], int(parts[2])) if parts else (found[2], 0)
    large = f"{whole} {one if whole == '1' else many}"
    small = f"{cents} {hundredth if cents == 1 else hundredths}"
    return large if not cents else small if whole == "0" else f"{large} and {small}"


def _time(found: Found) -> str:
    hour, minutes, half = int(found[1]), int(found[2]), found[3]
    full = "" if half else "o'clock" if 0 < hour <= 12 else "hundred"
    rest = f"oh {minutes}" if 0 < minutes < 10 else str(minutes or full)
    return " ".join(filter(None, [str(hour), rest, half and f"{half.upper()}M"]))


def _phone(found: Found) -> str:
    groups = re.findall(r"\d+", found[0])
    if len(groups) == 2 and all(each.endswith("00") for each in groups):
        return " to ".join(groups)
    return ", ".join(map(" ".join, groups))


def _range(found: Found) -> str:
    are_years = all(len(each) == 4 and "11" < each < "21" for each in found.groups())
    return " to ".join(map(_year, found.groups()) if are_years else found.groups())


def _fraction(found: Found) -> str:
    if not (words := _FRACTIONS.get(found[2])):
        return found[0]
    return f"{found[1]} and {words}" if found[1] else words


def _numeral(found: Found) -> str:
    name, letters, rest = found[1], found[2], found[3] or ""
    values = [_NUMERALS[each] for each in letters]
    number = sum(-own if own < after else own for own, after in pairwise([*values, 0]))
    is_counted, is_crowned = (name in each.split("|") for each in (_COUNTED, _CROWNED))
    # A single letter may be the word "I" or an initial, and XL is a size.
    is_world_war = found.string.endswith("World War ", 0, found.start(2))
    is_doubtful = letters == "I" and rest and not is_world_war
    if is_doubtful or not (is_counted or is_crowned or (letters[1:] and "L" not in letters)):
        return found[0]
    return f"{name} {f'the {_ordinal(number)}' if is_crowned else number}{rest}"


def _unshouted(found: Found) -> str:
    """Put shouted words into lower case. In capitals, IT and US would be spelt."""
    words, changed = found[0].split(" "), []
    for is_upper, group in groupby(words, str.isupper):
        run = [*group]
        has_common = bool(_COMMON & {each.strip(",") for each in run})
        is_list = any("," in each for each in run) and not has_common
        is_long = len(run) > 3 or (len(run) > 2 and has_common) or 1 < len(run) == len(words)
        changed += [each.lower() for each in run] if is_upper and is_long and not is_list else run
    return " ".join(changed)
