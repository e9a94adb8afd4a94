"""What the launchers share. They run before any package is installed, so they import none."""

import os
import signal
import subprocess
import sys
import tomllib
import urllib.request
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from pathlib import Path

from runtime.hardware.machine import BUILDS, INDEX, PYPI

ROOT = Path(__file__).resolve().parent.parent
_ANSWER_SECONDS = 5


def say(sentence: str) -> None:
    print(sentence, file=sys.stderr, flush=True)


def pip_install(python: Path, *arguments: str | Path) -> bool:
    command: list[str | Path] = [python, "-m", "pip", "install", "--disable-pip-version-check"]
    return subprocess.run([*command, *arguments], stdout=sys.stderr).returncode == 0


def listed_in(path: Path) -> list[str]:
    """The requirements in such a file, without its comments."""
    lines = (line.partition("#")[0].strip() for line in path.read_text("utf-8-sig").splitlines())
    return list(filter(None, lines))


def pins_of(root: Path, *names: str) -> list[str]:
    return [pin for pin in listed_in(root / "constraints.txt") if pin.partition("==")[0] in names]


def torch_pins(root: Path) -> list[str]:
    """The two must come from one index, or torchaudio does not import."""
    return pins_of(root, "torch", "torchaudio")


def requested_build() -> str | None:
    wanted = os.environ.get("VOICEWRIGHT_TORCH", "").strip().lower()
    if wanted and wanted not in (*BUILDS, PYPI):
        sys.exit(f"VOICEWRIGHT_TORCH is “{wanted}”. Set it to one of: {', '.join(BUILDS)}, {PYPI}.")
    return wanted or None


def index_of(build: str) -> str | None:
    """None if it does not answer at once. An installer would keep trying for minutes."""
    index = f"{os.environ.get('VOICEWRIGHT_TORCH_INDEX', INDEX).rstrip('/')}/{BUILDS[build]}"
    try:
        with urllib.request.urlopen(f"{index}/torch/", timeout=_ANSWER_SECONDS):
            return index
    except (OSError, ValueError, HTTPException):
        return None


def hand_over(command: Sequence[str | Path], variables: Mapping[str, str]) -> None:
    """Run it in place of this process, with its exit code and its own handling of Ctrl+C."""
    arguments, environment = list(map(str, command)), {**os.environ, **variables}
    if sys.platform != "win32":
        os.execve(arguments[0], arguments, environment)
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.run(arguments, env=environment).returncode)


def optional_requirements(root: Path, names: list[str]) -> list[str]:
    """Return what the optional dependencies of these names in pyproject.toml need."""
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    if not names or set(names) - set(extras):
        sys.exit(f"Give one or more of these to install: {', '.join(extras)}.")
    return [requirement for name in names for requirement in extras[name]]
