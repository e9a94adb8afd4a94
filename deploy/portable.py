"""What the Windows bundle's launcher runs. All that it writes stays inside the bundle."""

import os
import subprocess
import sys
from pathlib import Path


def main(arguments: list[str]) -> None:
    from deploy.card_support import torch_folder
    from deploy.installing import ROOT, hand_over, optional_requirements
    from runtime.environment import LAUNCHER_VARIABLE

    data = ROOT.parent / "data"
    try:
        (data / "temp").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(
            f"“{data}” cannot be written to ({error.strerror}). Move Voicewright's folder to a "
            "place of your own, such as Documents."
        )
    os.environ.update(
        VOICEWRIGHT_HOME=str(data),
        HF_HOME=str(data / "downloads"),
        **dict.fromkeys(("TEMP", "TMP"), str(data / "temp")),
    )
    os.environ[LAUNCHER_VARIABLE] = str(ROOT / "deploy" / "portable.py")
    if arguments[:1] == ["install"]:
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-cache-dir",
            "--no-warn-script-location",
        ]
        pins = ["--constraint", str(ROOT / "constraints.txt")]
        sys.exit(
            subprocess.run([*pip, *pins, *optional_requirements(ROOT, arguments[1:])]).returncode
        )
    may_ask = not arguments and sys.stdin.isatty()
    search_path = [torch_folder(Path(sys.executable), data, input if may_ask else None), ROOT]
    hand_over(
        [sys.executable, "-P", "-m", "voicewright", *arguments],
        {"PYTHONPATH": os.pathsep.join(str(folder) for folder in search_path if folder)},
    )


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    main(sys.argv[1:])
