import ast
import re
import shutil
from contextvars import copy_context

import pytest

from runtime.bundled import ROOT
from tools.make_catalogues import page_words
from voicewright import VoicewrightError
from voicewright._language import (
    FOLDER,
    LANGUAGES,
    _,
    negotiate,
    ngettext,
    placeholders,
    read_catalogue,
    relayed,
    templates,
    use_language,
)

CODES = sorted(LANGUAGES.keys() - {"en"})
# These are names of files, fonts and classes, and parts of messages that stay in English.
NOT_TRANSLATED = re.compile(
    r"Microphone (take|clip .*)|IBM Plex Sans|\w+ dot|It |Voicewright|Hz|Work|The details .*"
)


@pytest.fixture(scope="module")
def words():
    return page_words()


def in_language(code, say):
    return copy_context().run(lambda: use_language(code) or say())


def strings_in(path):
    """Yield the code's strings, without docstrings, and with {} for an f-string's values."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    inner = {each for node in nodes if isinstance(node, ast.JoinedStr) for each in node.values}
    inner |= {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in set(nodes) - inner:
        if isinstance(node, ast.JoinedStr):
            yield "".join(
                each.value if isinstance(each, ast.Constant) else "{}" for each in node.values
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@pytest.mark.parametrize("code", CODES)
def test_every_text_has_a_translation_with_the_same_placeholders(words, code):
    catalogue = read_catalogue(FOLDER / f"{code}.po")
    assert len(words) > 400 and {each.id for each in catalogue if each.id} == set(words)
    for message in filter(lambda each: each.id, catalogue):
        english = message.id[-1] if message.pluralizable else message.id
        for form in message.string if message.pluralizable else [message.string]:
            assert form and not message.fuzzy and placeholders(form) == placeholders(english), (
                english
            )


def test_the_page_has_no_words_that_the_catalogues_miss(words):
    known = {form for each in words for form in ([each] if isinstance(each, str) else each)}
    known = {*known, *(re.sub(r"{\w+}", "{}", each) for each in known)}
    missed = {
        text
        for path in ROOT.glob("voicewright/_page/**/*.py")
        for text in strings_in(path)
        if re.match(r"[A-Z][a-z]+\b|[a-z]+ [a-z]+", re.sub(r"<[^>]*>|{}|[“”]", "", text).strip())
        and not (text in known or NOT_TRANSLATED.fullmatch(text) or re.search(r'="|[;{]\n', text))
        and in_language("ja", lambda text=text: relayed(text)) == text
    }
    assert missed == set()


def test_the_code_still_has_the_words_of_each_relayed_sentence():
    sources = [
        p
        for top in ("runtime", "infer", "train", "voicewright")
        for p in ROOT.glob(f"{top}/**/*.py")
    ]
    code = "\n".join(text for path in sources for text in strings_in(path))
    code += (ROOT / "configs" / "pretrained.toml").read_text("utf-8")
    # The code chooses these words, and puts them into a sentence.
    chosen = "|The text|above|below|audio to convert|song that can be used"
    chosen += "|was killed|(?<=number of )minutes"
    pieces = (p.strip(" .“”") for t in templates() for p in re.split(r"{\w+}|\. " + chosen, t))
    assert [each for each in pieces if each not in code] == []


def test_messages_are_translated_around_the_users_own_words():
    name = "Dr. Stop. is silent. {x}"
    english = f"Skipped: “{name}” is empty. Copy or record it again. Something rare happened."
    expected = (
        f"Omitido: «{name}» está vacío. Vuelve a copiarlo o a grabarlo. Something rare happened."
    )
    assert in_language("es", lambda: relayed(english)) == expected and relayed(english) == english
    joined = "{count} recording joined.", "{count} recordings joined."
    forms = in_language("es", lambda: [ngettext(*joined, count) for count in (1, 2)])
    assert forms == ["Se añadió 1 grabación.", "Se añadieron 2 grabaciones."]
    assert in_language("ja", lambda: _("Play {name}", name="{0}")) == "{0} を再生"


@pytest.mark.parametrize("code", CODES)
def test_every_relayed_sentence_is_recognised_and_has_a_script_to_read(code):
    for template in templates():
        values = dict.fromkeys(re.findall(r"{(\w+)}", template), "1.5")
        said = in_language(code, lambda t=template, v=values: (relayed(t.format(**v)), _(t, **v)))
        assert said[0] == said[1], template
    assert (FOLDER / f"{code}-sentences.txt").read_text("utf-8").count("\n\n") == 2


def test_the_users_choice_comes_before_the_browsers():
    asked = [(None, "fr-FR,es-MX;q=0.8,en;q=0.5"), (None, "zh-TW"), ("ja", "es"), ("../x", "")]
    assert [negotiate(*each) for each in asked] == ["es", "zh_CN", "ja", "en"]


def test_a_corrected_catalogue_opens_as_it_is_saved_or_says_what_is_wrong(tmp_path):
    path = shutil.copyfile(FOLDER / "es.po", tmp_path / "es.po")
    text = path.read_text("utf-8")
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(text, encoding, newline="\r\n")
        assert read_catalogue(path)["Yes"].string == "Sí"
    path.write_text(text.replace("Reproducir {name}", "Reproducir {nombre}"), "utf-8")
    with pytest.raises(VoicewrightError, match=r"es\.po.*“Play {name}” and its translation differ"):
        read_catalogue(path)
