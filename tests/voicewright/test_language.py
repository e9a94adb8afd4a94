import ast
import copy
import json
import re
import shutil
from contextvars import copy_context
from functools import partial

import pytest

from runtime.bundled import ROOT
from runtime.messages import Message, Text, UnusableAudio, about, sentences, skipped
from runtime.validation import parse, to_json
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
    translate,
    use_language,
)

PACKAGES = ("runtime", "infer", "train", "voicewright")
CODES = sorted(LANGUAGES.keys() - {"en"})
# These are names of files, fonts and classes, and parts of messages that stay in English.
NOT_TRANSLATED = re.compile(
    r"Microphone (take|clip .*)|IBM Plex Sans|\w+ dot|Voicewright|Hz|Work|The details .*"
    r"|Untitled|Delete it(s folder|, and add the clips again)"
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
    }
    assert missed == set()


def test_messages_are_translated_around_the_users_own_words():
    name = "Dr. Stop. is silent. {x}"
    flaw = UnusableAudio(name, "empty", Message("is empty"), Message("Copy or record it again"))
    said = sentences(skipped(flaw), "Something rare happened.")
    assert said == f"Skipped: “{name}” is empty. Copy or record it again. Something rare happened."
    expected = (
        f"Omitido: «{name}» está vacío. Vuelve a copiarlo o a grabarlo. Something rare happened."
    )
    for message in (said, parse(Text, json.loads(to_json(said))), copy.deepcopy(said)):
        assert in_language("es", partial(translate, message)) == expected
        assert translate(message) == said
    # A name that is also one of our texts stays as it is.
    named = about("Good", Message("is empty"), Message("You can ignore it"))
    assert "«Good»" in in_language("es", partial(translate, named))
    joined = "{count} recording joined.", "{count} recordings joined."
    forms = in_language("es", lambda: [ngettext(*joined, count) for count in (1, 2)])
    assert forms == ["Se añadió 1 grabación.", "Se añadieron 2 grabaciones."]
    assert in_language("ja", lambda: _("Play {name}", name="{0}")) == "{0} を再生"


@pytest.mark.parametrize("code", CODES)
def test_every_language_has_a_script_to_read(code):
    assert (FOLDER / f"{code}-sentences.txt").read_text("utf-8").count("\n\n") == 2


def test_every_message_is_given_the_values_that_its_id_names():
    for path in (p for top in PACKAGES for p in ROOT.glob(f"{top}/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Call(
                    ast.Name("Message" | "VoicewrightError"), [ast.Constant(text)], given
                ):
                    names = {each.arg for each in given}
                    if None not in names:
                        assert names == {name for name, *_ in placeholders(text)}, text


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
