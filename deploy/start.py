"""What run.sh and run.bat do once they have found a Python: set up, then run."""

import os
import subprocess
import sys
from pathlib import Path

_LINTERS = (
    ("-m", "ruff", "check", "."),
    ("-m", "ruff", "format", "--check", "."),
    ("-m", "mypy"),
    ("-c", "from importlinter.cli import lint_imports_command as main; main()"),
)


def main(arguments: list[str]) -> None:
    from deploy.environment import Environment
    from deploy.installing import ROOT, hand_over
    from runtime.environment import LAUNCHER_VARIABLE

    command, environment = next(iter(arguments), None), Environment(ROOT)
    environment.set_up(for_development=command in ("test", "lint"))
    python = environment.python
    # uv compiles no module ahead. Each process would compile torch anew, were it not kept.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if command == "test":
        os.chdir(ROOT)
        # Most of the time goes on starting processes, so two workers of one thread are fastest.
        pytest = [str(python), "-m", "pytest", "-n", "2", "--dist", "worksteal", *arguments[1:]]
        hand_over(pytest, {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")})
    elif command == "lint":
        sys.exit(any(subprocess.run([python, *each], cwd=ROOT).returncode for each in _LINTERS))
    elif command == "install":
        sys.exit(not environment.add_extras(arguments[1:]))
    else:
        launcher = {LAUNCHER_VARIABLE: str(ROOT / "deploy" / "start.py")}
        # -P keeps a "train" folder or script in the working directory from hiding ours.
        hand_over([python, "-P", "-m", "voicewright", *arguments], launcher)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit("Set-up was interrupted. Run this again to finish it.")
