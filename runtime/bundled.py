"""Know the installation: where its code and data lie, its configs, version and extras."""

import functools
import importlib
import importlib.util
import os
import subprocess
import sys
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from runtime.environment import LAUNCHER_VARIABLE
from runtime.files.storage import read_text
from runtime.messages import Message, Notify, VoicewrightError
from runtime.validation import first_problem

# The folder that holds runtime/, infer/, train/, configs/ and assets/. In a checkout that is the
# top one. The wheel has them inside the package voicewright, so their names get a prefix there.
ROOT, _PREFIX = Path(__file__).resolve().parent.parent, __name__.removesuffix("runtime.bundled")
# The folder from which voicewright is imported.
IMPORT_ROOT = Path(__file__).resolve().parents[1 + _PREFIX.count(".")]
ASSETS = ROOT / "assets"


def qualify(module: str) -> str:
    """Return the name under which a module of runtime/, infer/ or train/ can be imported."""
    return _PREFIX + module


def read_config(name: str) -> dict[str, Any]:
    path = _config_path(name)
    try:
        return tomllib.loads(read_text(path))
    except ValueError as error:
        raise VoicewrightError(
            f"“{path}” cannot be read ({error}). Undo the last edit, and save it as UTF-8."
        ) from error


@contextmanager
def reading_config(name: str) -> Iterator[dict[str, Any]]:
    """Yield a config. If the block finds a value missing or wrong, name it and the file."""
    try:
        yield read_config(name)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"a value is wrong ({error})"
        if isinstance(error, KeyError):
            problem = f"“{error.args[0]}” is missing"
        elif isinstance(error, ValidationError):
            problem = first_problem(error)
        raise VoicewrightError(
            f"In “{_config_path(name)}”, {problem}. Correct that, or undo the last edit."
        ) from error


def _config_path(name: str) -> Path:
    return ROOT / "configs" / f"{name}.toml"


@functools.cache
def our_version() -> str:
    """Return the release and a checksum of the code, which changes with every update."""
    checksum = 0
    for package in ("runtime", "infer", "train", IMPORT_ROOT / "voicewright"):
        for path in sorted((ROOT / package).rglob("*.py"), key=Path.as_posix):
            checksum = zlib.crc32(path.read_bytes(), checksum)
    try:
        return f"{metadata.version('voicewright')}+{checksum:08x}"
    except metadata.PackageNotFoundError:  # A Space and the bundle run from a folder.
        return f"{checksum:08x}"


@dataclass(frozen=True, kw_only=True)
class Extra:
    """An extra is an optional package. Under the launcher, it is installed on first use."""

    # Its name among the optional dependencies in pyproject.toml.
    name: str
    module: str
    package: str
    licence: str

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None

    def require(self, notify: Notify) -> None:
        if self.is_installed():
            return
        if not (launcher := os.environ.get(LAUNCHER_VARIABLE)):
            raise VoicewrightError(
                f"This needs the package {self.package} ({self.licence}), which is not installed. "
                f"Run “{sys.executable}” with “-m pip install {self.package}”, and try again."
            )
        notify(
            Message(
                "Installing the package {package} ({licence}). This happens once.",
                package=self.package,
                licence=self.licence,
            )
        )
        subprocess.run([sys.executable, launcher, "install", self.name], stdin=subprocess.DEVNULL)
        importlib.invalidate_caches()
        if not self.is_installed():
            raise VoicewrightError(
                f"The package {self.package} could not be installed. Check the connection and "
                "the free disk space, and try again."
            )
