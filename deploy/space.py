"""Stage a folder that is ready to upload as a Hugging Face Space.

python -m deploy.space FOLDER [--zero-gpu]
"""

import argparse
import re
from pathlib import Path

from deploy.installing import ROOT, listed_in, optional_requirements, pins_of
from deploy.staging import copy_app

# ZeroGPU offers no later Python or torch.
PYTHON = "3.12"
_ZERO_GPU = {"torch": "torch==2.11.0", "spaces": "spaces"}
_README = """\
---
title: Voicewright
short_description: Train a voice, and speak or sing in it
sdk: gradio
sdk_version: "{gradio}"
python_version: "{python}"
app_file: app.py
license: mit
---

# Voicewright

Turn a person's recordings into a voice, and convert speech or singing into it. Train only on a
voice that you own or have permission to use.

Each visitor has a private workspace, which is deleted after they leave. The limits are in
`configs/space.toml`.
"""


def requirements(zero_gpu: bool) -> list[str]:
    """Pin only our own needs: a Space adds packages, whose needs are not known here."""
    tested = {_name(pin): pin for pin in listed_in(ROOT / "constraints.txt")}
    pins = {name: tested[name] for name in map(_name, listed_in(ROOT / "requirements.txt"))}
    del pins["gradio"]  # The README's header names it.
    # A Space adds Gradio's extra "mcp", which needs an older one than we have tested.
    pins["pydantic"] = "pydantic>=2.12"
    # A Space has no launcher that could install these on first use.
    readers = optional_requirements(ROOT, ["piper", "piper-ja"])
    return [*readers, *(pins | _ZERO_GPU if zero_gpu else pins).values()]


def stage(folder: Path, zero_gpu: bool = False) -> None:
    copy_app(folder)
    gradio = pins_of(ROOT, "gradio")[0].partition("==")[2]
    (folder / "requirements.txt").write_text("\n".join([*requirements(zero_gpu), ""]), "utf-8")
    (folder / "README.md").write_text(_README.format(gradio=gradio, python=PYTHON), "utf-8")


def publishing_commands(folder: str, zero_gpu: bool) -> list[str]:
    """The Space is created first, because an upload would create it on paid hardware."""
    flavor = "zero-a10g" if zero_gpu else "cpu-basic"
    return [
        f"hf repos create YOU/SPACE --type space --sdk gradio --flavor {flavor}",
        f"hf upload YOU/SPACE {folder} . --repo-type space",
    ]


def _name(requirement: str) -> str:
    return re.split(r"[<>=;]", requirement)[0].lower().replace("_", "-")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--zero-gpu", action="store_true", help="for ZeroGPU, which is free")
    given = parser.parse_args()
    if given.folder.exists() and (given.folder.is_file() or any(given.folder.iterdir())):
        parser.error(f"“{given.folder}” is not empty. Give a new folder.")
    stage(given.folder, given.zero_gpu)
    if not given.zero_gpu:
        print("This kind of Space needs a paid plan. For a free one, stage it with --zero-gpu.")
    commands = publishing_commands(f'"{given.folder}"', given.zero_gpu)
    print("Sign in with “hf auth login”, then publish it with:", *commands, sep="\n    ")


if __name__ == "__main__":
    main()
