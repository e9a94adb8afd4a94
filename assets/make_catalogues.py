"""Bring the catalogues in assets/languages up to date with the page's words.

    python -m assets.make_catalogues

New words are added without a translation, and those that the page has lost are dropped.
"""

import ast
import tempfile
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from babel.messages.pofile import write_po

from runtime.bundled import ROOT
from runtime.files.storage import atomic_path
from voicewright import Workspace
from voicewright._language import ENGLISH, LANGUAGES
from voicewright._language.catalogues import FOLDER, read_catalogue
from voicewright._language.relaying import templates
from voicewright._page.host import Host
from voicewright._page.language import words_of
from voicewright._page.layout import build_page

# A text, or its singular and its plural.
Id = str | tuple[str, ...]


def marked_in(path: Path) -> Iterator[Id]:
    """Babel's own extraction misses calls inside f-strings and inside other calls."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        match node:
            case ast.Call(ast.Name("_"), [ast.Constant(str(message))]):
                yield message
            case ast.Call(
                ast.Name("ngettext"), [ast.Constant(str(one)), ast.Constant(str(many)), _]
            ):
                yield one, many


def page_words() -> dict[Id, str]:
    """Return every text that the page can show, and where it comes from."""
    found: dict[Id, str] = {}
    for path in sorted(ROOT.glob("voicewright/**/*.py")):
        for message in marked_in(path):
            found.setdefault(message, path.name)
    with tempfile.TemporaryDirectory() as scratch:
        for control in build_page(Host(Workspace(scratch))).blocks.values():
            words_of(control, lambda text: found.setdefault(text, "a control"))
    for template in templates():
        found.setdefault(template, "relayed.txt")
    return found


def main() -> None:
    template = Catalog()
    for message, place in page_words().items():
        template.add(message, auto_comments=[f"From {place}"])
    for code in LANGUAGES.keys() - {ENGLISH}:
        path = FOLDER / f"{code}.po"
        catalogue = read_catalogue(path) if path.exists() else Catalog(code, fuzzy=False)
        catalogue.update(template, no_fuzzy_matching=True, update_creation_date=False)
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            write_po(file, catalogue, width=0, ignore_obsolete=True)


if __name__ == "__main__":
    main()
