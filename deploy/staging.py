"""Copy the app itself, as the Space and the bundle need it."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from deploy.installing import ROOT
from infer.pretrained.catalogue import catalogue
from runtime.messages import VoicewrightError
from voicewright import Workspace, pretrained_weights

_PARTS = (
    "voicewright",
    "train",
    "infer",
    "runtime",
    "configs",
    "assets/demo",
    "assets/base",
    "assets/languages",
)
_FILES = ("app.py", "LICENSE", "assets/pretrained/README.md")


def copy_app(target: Path, *more: str) -> None:
    for part in (*_PARTS, *_FILES, *more):
        (target / part).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / part).is_dir():
            shutil.copytree(
                ROOT / part, target / part, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copyfile(ROOT / part, target / part)


def copy_weights(names: Iterable[str], target: Path) -> None:
    """By their names in `voicewright weights`. What is not on this computer is downloaded."""
    for name in names:
        if name in catalogue() and (terms := catalogue()[name].terms):
            sys.exit(f"{terms} So {name} is never bundled.")
        try:
            listed = pretrained_weights(Workspace(), download=name)
        except VoicewrightError as error:
            sys.exit(str(error))
        [source] = [weights.folder for weights in listed if weights.name == name]
        assert source
        entry = catalogue()[name]
        (folder := target / "assets" / "pretrained" / entry.folder).mkdir(
            parents=True, exist_ok=True
        )
        # An encoder that was placed by hand may have its weights in the other format.
        for file in {*entry.files, *(["model.safetensors"] if entry.layers else [])}:
            if (source / file).exists():
                shutil.copyfile(source / file, folder / file)
