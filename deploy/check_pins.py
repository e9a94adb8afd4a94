"""Check that the tested versions have wheels for every supported computer, and fit a Space.

    python -m deploy.check_pins

It asks the package index and installs nothing.
"""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

from deploy.installing import ROOT, listed_in, pins_of
from deploy.smoke_test import expect
from deploy.space import PYTHON as SPACE_PYTHON
from deploy.space import requirements
from deploy.supported import MIN_GLIBC, MIN_MACOS, PYTHONS

_LINUX = "manylinux_{}_{}".format(*MIN_GLIBC)
_TARGETS = (
    f"x86_64-{_LINUX}",
    f"aarch64-{_LINUX}",
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
)
# These belong to one build of torch, so they are not pinned.
_OF_TORCH = ("nvidia", "cuda", "triton", "setuptools")


def resolved(lines: list[str], python: str, target: str, *options: str | Path) -> list[str]:
    """Return the versions that an installer would choose, or none if there is no solution."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--system-certs"]
        command += ["--python-version", python, "--python-platform", target]
        subprocess.run(
            [*command, *options, "--output-file", result := Path(scratch, "result.txt")],
            input="\n".join(lines).encode(),
            env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "{}.{}".format(*MIN_MACOS)},
        )
        return listed_in(result) if result.exists() else []


def main() -> None:
    constraints, needed = ROOT / "constraints.txt", listed_in(ROOT / "requirements.txt")
    tested = listed_in(constraints)
    for python, target in product(PYTHONS, _TARGETS):
        chosen = resolved(needed, python, target, "--only-binary", ":all:", "-c", constraints)
        loose = [pin for pin in chosen if pin not in tested and not pin.startswith(_OF_TORCH)]
        expect(bool(chosen), f"Python {python} on {target} has wheels of everything.")
        expect(not loose, " ".join(["All of them are pinned.", *loose]))
    # A Space installs these beside our own list.
    [gradio] = pins_of(ROOT, "gradio")
    added = [gradio.replace("==", "[oauth,mcp]=="), "spaces"]
    for zero_gpu in (True, False):
        chosen = resolved([*requirements(zero_gpu), *added], SPACE_PYTHON, _TARGETS[0])
        expect(bool(chosen), f"A Space {'on' if zero_gpu else 'without'} ZeroGPU can be installed.")


if __name__ == "__main__":
    main()
