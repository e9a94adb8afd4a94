"""Build the wheel from the sdist, and try it and `pip install git+file://` in new environments.

    python -m deploy.check_package [--python PYTHON] [--only wheel|git]

Each runs the demo and a user's own train.py, and serves the page.
git installs the last commit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from deploy.installing import ROOT, pip_install
from deploy.smoke_test import check_converted, expect, serving
from voicewright._api.training import DEMO_CLIP

# It has the name of one of our packages, and stands beside files with the names of the others.
_USERS_SCRIPT = """
import sys
import voicewright as vw

workspace = vw.Workspace()
vw.train(workspace, sys.argv[1], "Ada", vw.TrainOptions(steps=30))
vw.Converter(workspace, "Ada").convert_files(sys.argv[1], "mine")
"""


def built_wheel(scratch: Path) -> str:
    subprocess.run([sys.executable, "-m", "build", "--outdir", scratch, ROOT], check=True)
    return str(next(scratch.glob("*.whl")))


def check(source: str, python: str, folder: Path) -> None:
    subprocess.run([python, "-m", "venv", folder], check=True)
    scripts = folder / ("Scripts" if sys.platform == "win32" else "bin")
    expect(pip_install(scripts / "python", "--quiet", source), f"{source} installs.")
    environment = os.environ | {"VOICEWRIGHT_HOME": str(folder / "home"), "PYTHONPATH": ""}
    installed, command = _our_files(folder), str(scripts / "voicewright")
    demo = [command, "demo", "--steps", "30", "--out", "out"]
    subprocess.run(demo, cwd=folder, env=environment, check=True)
    check_converted(next((folder / "out").glob("*.wav")))
    (folder / "train.py").write_text(_USERS_SCRIPT, "utf-8")
    for name in ("infer", "runtime", "hardware"):
        (folder / f"{name}.py").write_text("raise SystemExit('The wrong file was run.')", "utf-8")
    script = [str(scripts / "python"), "train.py", str(DEMO_CLIP)]
    subprocess.run(script, cwd=folder, env=environment, check=True)
    check_converted(next((folder / "mine").glob("*.wav")))
    with serving([command], folder, environment):
        pass
    expect(bool(installed) and _our_files(folder) == installed, "Nothing is written by the code.")


def _our_files(environment: Path) -> set[Path]:
    [packages] = environment.glob("[Ll]ib/**/site-packages")
    [record] = packages.glob("voicewright-*.dist-info/RECORD")
    tops = {line.partition("/")[0] for line in record.read_text("utf-8").splitlines()}
    expect(tops == {"voicewright", record.parent.name, ".."}, "It is one package, and a command.")
    return {
        path for path in (packages / "voicewright").rglob("*") if "__pycache__" not in path.parts
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--only", choices=["wheel", "git"])
    given = parser.parse_args()
    for way in [given.only] if given.only else ["wheel", "git"]:
        with tempfile.TemporaryDirectory() as scratch:
            source = built_wheel(Path(scratch)) if way == "wheel" else f"git+{ROOT.as_uri()}"
            check(source, given.python, Path(scratch, way))


if __name__ == "__main__":
    main()
