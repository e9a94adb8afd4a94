"""A checkout's own Python environment. Only a step that has succeeded is noted and skipped."""

import hashlib
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from deploy.installer import Installer
from deploy.installing import (
    index_of,
    optional_requirements,
    pins_of,
    pip_install,
    requested_build,
    say,
    torch_pins,
)
from deploy.supported import obstacle, this_platform
from runtime.hardware.machine import CPU, PYPI, choose_build, nvidia_cards

_UNFINISHED = (
    "Set-up did not finish. Check the connection and free disk space, then run this again."
)
_COMPILERS = ("c++", "g++", "clang++", "cl")
# uv's words for a build that failed, as against a download.
_BUILD_FAILED = "The build backend returned an error"


@dataclass(frozen=True)
class Environment:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / ".venv"

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    @cached_property
    def _installer(self) -> Installer:
        return Installer(self.python)

    def set_up(self, for_development: bool = False) -> None:
        requested = requested_build()
        if problem := obstacle(this_platform()):
            sys.exit(problem)
        if not (self.python.exists() and any(self.folder.glob("*.done"))):
            self._create()
        self._once(self._install_uv, *pins_of(self.root, "uv"))
        self._settle_torch(requested)
        lists = self._digest("requirements.txt", "constraints.txt", "pyproject.toml")
        self._once(self._install_app, str(self.root), lists, self._noted("torch"))
        self._try_pyworld()
        if for_development:
            self._once(self._install_tools, self._digest("requirements-dev.txt"))

    def add_extras(self, names: list[str]) -> bool:
        """Install optional dependencies, by their names in pyproject.toml."""
        wanted = optional_requirements(self.root, names)
        return self._installer.install(*wanted, "--constraint", self.root / "constraints.txt")

    def _create(self) -> None:
        say("Setting up Voicewright. This downloads up to a few GB, once.")
        # The base Python, because this may be running in what is left of the environment.
        base = getattr(sys, "_base_executable", sys.executable)
        if subprocess.run([base, "-m", "venv", "--clear", self.folder]).returncode:
            sys.exit(
                "Python could not make an environment. On Debian or Ubuntu, install python3-venv."
            )
        self._note("venv", "")

    def _install_uv(self) -> bool:
        return pip_install(self.python, "--quiet", *pins_of(self.root, "uv"))

    def _settle_torch(self, requested: str | None) -> None:
        """Install the wanted build. Until it can be downloaded, another one stands in."""
        installed, _, pins = self._noted("torch").partition(" ")
        is_current = pins.split() == torch_pins(self.root)
        wanted, reason = self._wanted_build(requested, installed)
        if (wanted == installed and is_current) or self._install_torch(wanted, installed, reason):
            return
        if not is_current and (wanted == PYPI or not self._install_torch(PYPI, installed)):
            sys.exit(_UNFINISHED)
        # Every build runs on the processor, so waiting for that one costs the user nothing.
        if wanted != CPU or requested or not installed:
            stand_in = self._noted("torch").partition(" ")[0]
            say(
                f"PyTorch's build {wanted} could not be downloaded, so the build {stand_in} is "
                "used for now. The next start tries again, unless you set the variable "
                f"VOICEWRIGHT_TORCH to {stand_in}."
            )

    def _wanted_build(self, requested: str | None, installed: str) -> tuple[str, str]:
        """Return the build, with a sentence on why if it follows from the cards."""
        # A card that is unplugged for a day keeps its build. One that is new or mended gets one.
        for_card = installed if installed not in (CPU, PYPI) else ""
        if chosen := requested or self._noted("wanted_torch") or for_card:
            self._note("wanted_torch", chosen)
            return chosen, ""
        return choose_build(platform.system(), nvidia_cards())

    def _install_torch(self, build: str, installed: str, reason: str = "") -> bool:
        index = None if build == PYPI else index_of(build)
        if build != PYPI and index is None:
            return False
        if reason:
            say(reason)
        self._forget_half_installed()
        # To an installer every build of one version is the same, and their libraries share files.
        replacing = ["--reinstall"] if installed and build != installed else []
        # PyTorch's own index has only some versions of the packages that torch needs.
        tested = [] if index else ["--constraint", str(self.root / "constraints.txt")]
        pins = torch_pins(self.root)
        if not self._installer.install(*replacing, *pins, *tested, index=index):
            return False
        self._note("torch", " ".join([build, *pins]))
        return True

    def _install_app(self) -> bool:
        return self._installer.install(
            *("--requirement", self.root / "requirements.txt", "--editable", self.root),
            *("--constraint", self.root / "constraints.txt"),
        )

    def _try_pyworld(self) -> None:
        """Most systems have to compile it. That is tried again once there is another compiler."""
        pins = pins_of(self.root, "pyworld")
        built, unbuildable = f"{pins} built", f"{pins} {list(map(shutil.which, _COMPILERS))}"
        if not pins or self._noted("pyworld") in (built, unbuildable):
            return
        say("Adding pyworld, which can take a minute to compile.")
        if (failure := self._installer.install_quietly("--no-deps", *pins)) is None:
            self._note("pyworld", built)
            return
        if _BUILD_FAILED in failure:
            self._note("pyworld", unbuildable)
            cause = "needs a C++ compiler and Python's headers, and was left out"
        else:
            cause = "could not be downloaded, so the next start tries again"
        say(f"pyworld {cause}. Only the pitch methods Harvest and DIO use it.")

    def _install_tools(self) -> bool:
        return self._installer.install(
            *("--quiet", "--requirement", self.root / "requirements-dev.txt"),
            *("--constraint", self.root / "constraints.txt"),
        )

    def _digest(self, *files: str) -> str:
        return hashlib.sha256(b"".join((self.root / f).read_bytes() for f in files)).hexdigest()

    def _once(self, step: Callable[[], bool], *inputs: str) -> None:
        """Run the step, unless it has already succeeded with these inputs."""
        name, state = step.__name__.strip("_"), " ".join(inputs)
        if self._noted(name) != state:
            self._forget_half_installed()
            if not step():
                sys.exit(_UNFINISHED)
            self._note(name, state)

    def _forget_half_installed(self) -> None:
        """A package whose installation was interrupted passes for whole. INSTALLER comes last."""
        for pattern in ("lib/python*/site-packages", "Lib/site-packages"):
            for record in self.folder.glob(f"{pattern}/*.dist-info"):
                if not all((record / name).exists() for name in ("INSTALLER", "RECORD")):
                    shutil.rmtree(record)

    def _noted(self, step: str) -> str:
        path = self.folder / f"{step}.done"
        return path.read_text("utf-8") if path.exists() else ""

    def _note(self, step: str, state: str) -> None:
        path = self.folder / f"{step}.done"
        if not path.exists() or self._noted(step) != state:  # The folder may be read-only by now.
            path.write_text(state, "utf-8")
