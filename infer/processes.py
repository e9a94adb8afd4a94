"""Start one of our modules in a child process."""

import os
import sys

from infer.bundled import ROOT


def python_command(module: str, *arguments: object) -> list[str]:
    # -P keeps a "train" folder or script in the working directory from hiding ours.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def child_environment() -> dict[str, str]:
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": search_path, "PYTHONUTF8": "1"}
