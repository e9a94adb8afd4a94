"""Build the portable Windows bundle, on Linux or Windows. It needs micromamba on the PATH.

python -m deploy.bundle [--out FILE] [--weights [NAME ...]]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from deploy.installing import ROOT, say
from deploy.staging import copy_app, copy_weights
from infer.pretrained.catalogue import CAMPPLUS, CONTENTVEC, RMVPE, WAV2VEC2, base_name, base_rates
from runtime.files.storage import atomic_path

NAME, PYTHON = "Voicewright", "3.11"
# Headers and libraries to compile against. They are large, and their paths too long for Explorer.
_HEADERS = ("include", "libs", "Library/include", "Lib/site-packages/torch/include")
# What micromamba lays out for Linux, when it runs there.
_FOR_LINUX = (f"lib/python{PYTHON}", "bin", "etc", "share", "Scripts")
_LICENCE_FILES = ("licen", "copying", "notice", "thirdpartynotices")
_README = """\
Voicewright turns a person's recordings into a voice, and converts speech or singing into it.

1. Unpack the whole zip into a folder of your own, with a short path such as C:\\Voicewright.
2. Double-click Voicewright.bat. The page opens in your browser; the first start is slow.
3. Close the black window when you are done.

Nothing is installed. Your voices and all downloads are in the folder "data", and you can move or
copy this whole folder. To update, unpack a newer zip and move "data" into it.

The manual is in app\\docs. The licences of everything in here are in "licences".
Train only on a voice that you own or have permission to use.
"""


def build(archive: Path, weights: list[str]) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        folder = Path(scratch).resolve() / NAME
        manual = ("docs", "README.md", "CHANGELOG.md")
        copy_app(folder / "app", "deploy", *manual, "constraints.txt", "pyproject.toml")
        copy_weights(weights, folder / "app")
        _install_python(folder / "python", folder.with_name("packages"))
        _gather_licences(folder)
        for part in (*_HEADERS, *_FOR_LINUX):
            shutil.rmtree(folder / "python" / part, ignore_errors=True)
        (folder / "python" / ".mambarc").unlink(missing_ok=True)
        shutil.move(folder / "app" / "deploy" / f"{NAME}.bat", folder)
        (folder / "README.txt").write_text(_README, "utf-8", newline="\r\n")
        say("Packing…")
        with atomic_path(archive) as temporary:
            _pack(folder, temporary)


def _install_python(python: Path, cache: Path) -> None:
    """conda-forge's brings Microsoft's C++ runtime, which torch needs and a PC may lack."""
    if (micromamba := shutil.which("micromamba")) is None:
        sys.exit("Building the bundle needs micromamba. Install it, and put it on the PATH.")
    settings = {
        "CONDA_OVERRIDE_WIN": "10",
        "CONDA_PKGS_DIRS": str(cache),
        "MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false",
    }
    creating = [micromamba, "create", "--yes", "--quiet", "--always-copy", "--prefix", str(python)]
    source = ["--platform", "win-64", "--override-channels", "--channel", "conda-forge"]
    _run([*creating, *source, f"python={PYTHON}"], settings)
    # pip would read the conditions of requirements for this system, and not for Windows.
    installing = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs"]
    platform = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON]
    target = ["--target", str(python / "Lib" / "site-packages"), "--only-binary", ":all:"]
    lists = ["-r", str(ROOT / "requirements.txt"), "-c", str(ROOT / "constraints.txt"), "pip"]
    _run([*installing, "--python", sys.executable, *platform, *target, *lists], {})
    # Their scripts name the Python that installed them.
    shutil.rmtree(python / "Lib" / "site-packages" / "bin", ignore_errors=True)


def _run(command: list[str], variables: dict[str, str]) -> None:
    if subprocess.run(command, env=os.environ | variables).returncode:
        sys.exit("A download failed, as told above. Check the connection and run this again.")


def _gather_licences(folder: Path) -> None:
    licences, python, listed = folder / "licences", folder / "python", []
    for record in sorted(python.glob("conda-meta/*.json")):
        package = json.loads(record.read_bytes())
        listed.append((package["name"], package["version"], package.get("license", "")))
        if (texts := Path(package["extracted_package_dir"], "info", "licenses")).exists():
            shutil.copytree(texts, licences / package["name"])
    shutil.rmtree(python / "conda-meta")  # It holds paths of the computer that built the bundle.
    for wheel in metadata.distributions(path=[str(python / "Lib" / "site-packages")]):
        listed.append((wheel.name, wheel.version, _licence_of(wheel)))
        texts_in = (f for f in wheel.files or () if f.name.lower().startswith(_LICENCE_FILES))
        (own := licences / wheel.name).mkdir(parents=True, exist_ok=True)
        for number, text in enumerate(text for text in texts_in if text.suffix != ".py"):
            shutil.copyfile(text.locate(), own / f"{number + 1}-{text.name}")
    shutil.copyfile(ROOT / "LICENSE", licences / f"{NAME}.txt")
    shutil.copyfile(ROOT / "docs" / "reference" / "licences.md", licences / "weights.txt")
    rows = "".join(f"{name} {version}: {terms}\n" for name, version, terms in sorted(listed))
    (licences / "index.txt").write_text(rows, "utf-8", newline="\r\n")


def _licence_of(wheel: metadata.Distribution) -> str:
    fields = wheel.metadata
    classes = [c for c in fields.get_all("Classifier", []) if c.startswith("License ::")]
    stated = [*fields.get_all("License-Expression", []), *classes, *fields.get_all("License", [])]
    return stated[0].rpartition(":: ")[2].partition("\n")[0] if stated else "see its folder"


def _pack(folder: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            # Weights hardly shrink, and take minutes to try.
            level = 0 if path.is_relative_to(folder / "app" / "assets") else 4
            packed.write(path, path.relative_to(folder.parent), compresslevel=level)


def main() -> None:
    usual = [
        WAV2VEC2,
        CAMPPLUS,
        CONTENTVEC,
        RMVPE,
        *(base_name("v2", rate, True) for rate in base_rates("v2")),
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist" / f"{NAME}-windows.zip")
    parser.add_argument(
        "--weights", nargs="*", help=f"include these for offline use; alone: {', '.join(usual)}"
    )
    given = parser.parse_args()
    build(given.out, [] if given.weights is None else given.weights or usual)
    print(given.out)


if __name__ == "__main__":
    main()
