"""Build a wheel with the one package `voicewright`. pyproject.toml has everything else.

A checkout has runtime/, infer/ and train/ at its top, where editors and mypy find them. Installed
under those names they would clash with users' own files, so the wheel holds them in
voicewright/_lib, with their imports rewritten.
"""

import re
import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

_PACKAGES = ("runtime", "infer", "train")
_DATA = ("configs", "assets/demo", "assets/base", "assets/languages")
_IMPORT = re.compile(rf"^( *)(from|import) ({'|'.join(_PACKAGES)})\b(?=[ .])", re.MULTILINE)


def _rewritten(found: re.Match[str]) -> str:
    if found[2] == "import":
        raise SystemExit(f"“{found[0]}…” cannot be moved into the wheel. Write “from … import …”.")
    return f"{found[1]}from voicewright._lib.{found[3]}"


class BuildOnePackage(build_py):
    def run(self) -> None:
        if self.editable_mode:
            return
        shutil.rmtree(self.build_lib, ignore_errors=True)  # An earlier build's files would stay.
        super().run()
        package = Path(self.build_lib, "voicewright")
        for part in (*_PACKAGES, *_DATA):
            shutil.copytree(
                part, package / "_lib" / part, ignore=shutil.ignore_patterns("__pycache__")
            )
        (package / "_lib" / "__init__.py").touch()
        for path in package.rglob("*.py"):
            path.write_text(_IMPORT.sub(_rewritten, path.read_text("utf-8")), "utf-8")


setup(cmdclass={"build_py": BuildOnePackage})
