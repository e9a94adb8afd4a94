"""Bring the catalogues in assets/languages up to date with the page's words.

    python -m tools.make_catalogues

New words are added without a translation, and those that the page has lost are dropped.
"""

import ast
import tempfile
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from babel.messages.pofile import write_po

from infer.pretrained.catalogue import catalogue
from runtime.bundled import ROOT
from runtime.files.storage import atomic_path
from voicewright import Workspace
from voicewright._language import ENGLISH, FOLDER, LANGUAGES, read_catalogue
from voicewright._page.host import Host
from voicewright._page.layout import build_page
from voicewright._page.widgets.fields import words_of

# A text, or its singular and its plural.
Id = str | tuple[str, ...]


def marked_in(path: Path) -> Iterator[Id]:
    """Babel's own extraction misses calls inside f-strings and inside other calls."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        match node:
            case ast.Call(ast.Name("_" | "Message"), [ast.Constant(str(message))]):
                yield message
            case ast.Call(ast.Name("VoicewrightError"), [ast.Constant(str(message))], [_, *_]):
                yield message
            case ast.Call(
                ast.Name("ngettext"), [ast.Constant(str(one)), ast.Constant(str(many)), _]
            ):
                yield one, many


def page_words() -> dict[Id, str]:
    """Return every text that the page can show, and where it comes from."""
    found: dict[Id, str] = {}
    packages = ("voicewright", "train", "infer", "runtime")
    for path in (each for name in packages for each in sorted(ROOT.glob(f"{name}/**/*.py"))):
        for message in marked_in(path):
            found.setdefault(message, path.name)
    with tempfile.TemporaryDirectory() as scratch:
        for control in build_page(Host(Workspace(scratch))).blocks.values():
            words_of(control, lambda text: found.setdefault(text, "a control"))
    for entry in catalogue().values():
        if entry.terms:
            found.setdefault(entry.terms, "pretrained.toml")
    return found


def main() -> None:
    template = Catalog()
    for message, place in page_words().items():
        template.add(message, auto_comments=[f"From {place}"])
    for code in LANGUAGES.keys() - {ENGLISH}:
        path = FOLDER / f"{code}.po"
        own = read_catalogue(path) if path.exists() else Catalog(code, fuzzy=False)
        own.update(template, no_fuzzy_matching=True, update_creation_date=False)
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            write_po(file, own, width=0, ignore_obsolete=True)


if __name__ == "__main__":
    main()
