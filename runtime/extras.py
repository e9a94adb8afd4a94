"""Make sure that an optional package is there. Under the launcher, it is installed on first use."""

import importlib
import importlib.util
import os
import subprocess
import sys
from dataclasses import dataclass

from runtime.messages import Message, Notify, VoicewrightError

# The launcher sets this to its own script, which knows the user's mirror and the tested versions.
LAUNCHER_VARIABLE = "VOICEWRIGHT_LAUNCHER"


@dataclass(frozen=True, kw_only=True)
class Extra:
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
