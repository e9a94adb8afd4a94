"""Add a graphics card's build of torch to the bundle, beside the one for processors.

That one is never touched, so a failed download or another computer leaves the bundle working.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from deploy.installing import ROOT, index_of, pip_install, requested_build, say, torch_pins
from runtime.hardware.machine import CPU, PYPI, choose_build, nvidia_cards


def torch_folder(python: Path, data: Path, ask: Callable[[str], str] | None) -> Path | None:
    """The folder to import torch from, if not the bundle's own. Without `ask`, none is offered."""
    requested, cards = requested_build(), nvidia_cards()
    build, reason = (requested, "") if requested else choose_build("Windows", cards)
    if build in (CPU, PYPI):
        if cards and reason and ask:
            say(reason)
        return None
    folder, declined = data / f"torch-{build}", data / f"torch-{build}-declined"
    if folder.exists():
        return folder
    if not requested:
        if ask is None or declined.exists():
            return None
        answer = ask(f"{reason} Download it now, about 3 GB, to use that card? [Y/n] ")
        if answer.strip().lower().startswith("n"):
            declined.touch()
            say(f"The processor is used. To be asked again, delete “{declined}”.")
            return None
    if _downloaded(python, build, folder):
        return folder
    say("That build could not be installed, so the processor is used. Start again to try again.")
    return None


def _downloaded(python: Path, build: str, folder: Path) -> bool:
    unfinished = folder.with_name(f"{folder.name}-unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    options = ("--no-deps", "--no-cache-dir", "--target", str(unfinished), *torch_pins(ROOT))
    trial, found_first = [str(python), "-c", "import torch, torchaudio"], str(unfinished)
    try:
        if (
            (index := index_of(build))
            and pip_install(python, *options, "--index-url", index)
            and not subprocess.run(trial, env=os.environ | {"PYTHONPATH": found_first}).returncode
        ):
            unfinished.rename(folder)
    except KeyboardInterrupt:
        say("The download was interrupted.")
    shutil.rmtree(unfinished, ignore_errors=True)
    return folder.exists()
