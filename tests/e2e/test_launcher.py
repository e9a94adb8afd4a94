"""Set-up, with simulated cards and drivers, and tiny real packages from a local server."""

import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from deploy import card_support, environment, wine
from deploy.environment import Environment
from deploy.installer import uv_variables
from deploy.installing import ROOT, listed_in, torch_pins
from deploy.supported import PYTHONS, Platform, obstacle
from runtime.hardware.machine import TORCHAUDIO, Card, choose_build

PINS = dict(pin.split("==") for pin in torch_pins(ROOT))
SCRIPT = "run.bat" if sys.platform == "win32" else "run.sh"
# It builds no code, so that the app's own installation needs no setuptools.
PROJECT = 'build-system = { requires = [], build-backend = "backend", backend-path = ["."] }'
BACKEND = """
import pathlib, shutil
def build_editable(folder, *_, **__):
    [wheel] = pathlib.Path("built").glob("*.whl")
    return pathlib.Path(shutil.copy(wheel, folder)).name
"""
APP = "import sys, torch, needed; print(torch.build, *sys.argv[1:]); sys.exit(len(sys.argv) - 1)"


def card(capability, driver):
    return Card(vendor="nvidia", name="Simulated", capability=capability, driver=driver)


@pytest.mark.parametrize(
    ("system", "cards", "build", "words"),
    [
        ("Linux", [], "cpu", "No NVIDIA card"),
        ("Windows", [], "cpu", "No NVIDIA card"),
        ("Darwin", [], "pypi", "Apple"),
        ("Linux", [card(3.7, "470.256")], "cpu", "No current PyTorch"),
        ("Windows", [card(5.2, "560.94")], "cu126", "fits"),
        ("Windows", [card(6.1, "581.29")], "cu126", "fits"),
        ("Linux", [card(6.1, "515.43")], "cpu", "driver 525"),
        ("Linux", [card(7.0, "580.65.06")], "cu126", "fits"),
        ("Windows", [card(7.5, "580.00")], "cu130", "fits"),
        ("Windows", [card(7.5, "579.99")], "cu126", "fits"),
        ("Linux", [card(8.6, "525.60.13")], "cu126", "fits"),
        ("Windows", [card(8.9, "591.44")], "cu130", "fits"),
        ("Linux", [card(9.0, "550.54")], "cu126", "fits"),
        ("Windows", [card(12.0, "581.29")], "cu130", "fits"),
        ("Windows", [card(12.0, "576.88")], "cpu", "driver 580"),
        ("Windows", [card(None, "472.12")], "cpu", "driver 580"),
        ("Linux", [card(6.1, "580.1"), card(8.6, "580.1")], "cu126", "fits"),
        ("Linux", [card(6.1, "580.1"), card(12.0, "580.1")], "cu130", "fits"),
        ("Linux", [card(3.5, "535.1"), card(8.6, "535.1")], "cu126", "fits"),
    ],
)
def test_the_choice_of_torch(system, cards, build, words):
    chosen, reason = choose_build(system, cards)
    assert chosen == build and words in reason


def test_the_tested_versions_meet_the_requirements():
    tested = dict(pin.split("==") for pin in listed_in(ROOT / "constraints.txt"))
    for needed in map(Requirement, [*listed_in(ROOT / "requirements.txt"), TORCHAUDIO]):
        assert tested[canonicalize_name(needed.name)] in needed.specifier
    # Later ones have no build for CUDA 12.6, and none for macOS 14.
    assert (tested["torchaudio"], tested["faiss-cpu"]) == ("2.11.0", "1.15.1")


@pytest.mark.parametrize("python", ["3.10", *PYTHONS, "3.15"])
def test_the_launchers_and_the_package_take_the_same_pythons(python):
    version = (*map(int, python.split(".")), 0)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (python in SpecifierSet(project["requires-python"])) == (python in PYTHONS)
    for script in ("run.sh", "run.bat"):
        [check] = re.findall(r"supported='?(import sys.*)['\"]", (ROOT / script).read_text("utf-8"))
        code = f"import sys; sys.version_info = {version}; {check}"
        assert subprocess.run([sys.executable, "-c", code]).returncode == (python not in PYTHONS)


@pytest.mark.parametrize(
    ("system", "python", "has_wheel"),
    [
        ("win32", "3.13", True),
        ("win32", "3.14", False),
        ("linux", "3.11", False),
        ("darwin", "3.12", False),
    ],
)
def test_pip_asks_for_pyworld_only_where_it_needs_no_compiler(system, python, has_wheel):
    needed = map(Requirement, listed_in(ROOT / "requirements.txt"))
    [pyworld] = (each for each in needed if each.name == "pyworld")
    assert pyworld.marker.evaluate({"sys_platform": system, "python_version": python}) == has_wheel


MAC = Platform(system="Darwin", processor="arm64", version=(14, 0))
LINUX = Platform(system="Linux", processor="aarch64", version=(2, 28))
WINDOWS = Platform(system="Windows", processor="amd64")


@pytest.mark.parametrize(
    ("supported", "change", "words"),
    [
        (MAC, {"processor": "x86_64"}, "Intel Macs"),
        (MAC, {"processor": "x86_64", "under_rosetta": True}, "Rosetta"),
        (MAC, {"version": (13, 7, 1)}, "macOS 14 or later, and this Mac has macOS 13.7.1"),
        (LINUX, {"version": (2, 17)}, "this one has glibc 2.17"),
        (LINUX, {"version": ()}, "musl"),
        (LINUX, {"processor": "riscv64"}, "riscv64"),
        (LINUX, {"is_standard_python": False}, "free-threaded"),
        (LINUX, {"system": "FreeBSD"}, "FreeBSD"),
        (WINDOWS, {"processor": "win32", "is_64_bit": False}, "32-bit Python"),
        (WINDOWS, {"processor": "arm64"}, "Windows on Arm"),
        (WINDOWS, {"has_visual_cpp": False}, "Visual C++ runtime"),
    ],
)
def test_an_unsupported_computer_is_named_before_anything_is_made(
    tmp_path, monkeypatch, supported, change, words
):
    assert obstacle(supported) is None
    monkeypatch.setattr(environment, "this_platform", lambda: replace(supported, **change))
    with pytest.raises(SystemExit, match=re.escape(words)):
        Environment(tmp_path).set_up()
    assert not list(tmp_path.iterdir())


def test_uv_follows_the_settings_of_pip():
    listing = r""":env:.index-url='http://127.0.0.1:1/near'
global.index-url='http://127.0.0.1:2/far'
install.find-links='\nC:\\wheels\nD:\\more'
global.timeout='60'"""
    expected = {
        "UV_DEFAULT_INDEX": "http://127.0.0.1:1/near",
        "UV_FIND_LINKS": r"C:\wheels,D:\more",
    }
    assert uv_variables(listing) == expected


def write_wheel(folder, name, version, files):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in files))


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Stands in for PyPI and for PyTorch's index, which has only cu126. It lists its requests."""
    folder, requests, broken = tmp_path / "index", [], []
    for build, local in (("pypi", ""), ("cu126", "+cu126")):
        for name, version in PINS.items():
            code = {f"{name}.py": f"build = {build!r}"}
            write_wheel(folder / build / name, name, version + local, code)
    write_wheel(folder / "pypi" / "needed", "needed", "1", {"needed.py": ""})
    write_wheel(folder / "pypi" / "needed", "needed", "2", {"needed.py": "raise SystemExit(9)"})
    real_uv = (
        f"import subprocess, sys; sys.exit(subprocess.call([{find_uv_bin()!r}, *sys.argv[1:]]))"
    )
    write_wheel(folder / "pypi" / "uv", "uv", "1", {"uv.py": real_uv})

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            is_broken = any(re.search(pattern, self.path) for pattern in broken)
            return self.send_error(503) if is_broken else super().send_head()

        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name in [n for n in os.environ if n.startswith(("PIP_", "UV_", "VOICEWRIGHT_"))]:
            monkeypatch.delenv(name)
        for name, value in {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/pypi",
            "VOICEWRIGHT_TORCH_INDEX": url,
            "UV_NO_CONFIG": "1",
            "UV_NO_CACHE": "1",
            "UV_HTTP_RETRIES": "0",
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        yield SimpleNamespace(folder=folder / "pypi", requests=requests, broken=broken)
        server.shutdown()


@pytest.fixture
def root(tmp_path):
    """A checkout with the real set-up, and an app that prints its build of torch."""
    root = tmp_path / "my app"
    for part in ("deploy", "runtime"):
        shutil.copytree(ROOT / part, root / part)
    shutil.copy(ROOT / SCRIPT, root)
    write_wheel(root / "built", "voicewright", "1", {"voicewright.py": APP})
    for name, text in {
        "backend.py": BACKEND,
        "pyproject.toml": PROJECT,
        "requirements.txt": "needed\ntorch",
        "constraints.txt": "\n".join([*torch_pins(ROOT), "needed==1", "pyworld==0.3.5", "uv==1"]),
    }.items():
        (root / name).write_text(text)
    return root


def write_unbuildable_pyworld(folder):
    (source := folder / "pyworld" / "pyworld-0.3.5").mkdir(parents=True)
    (source / "pyproject.toml").write_text(PROJECT)
    (source / "backend.py").write_text("def build_wheel(*_, **__): raise SystemExit('no c++')")
    shutil.make_archive(source, "gztar", source.parent, source.name)
    shutil.rmtree(source)


def test_the_launcher_recovers_and_then_starts_at_once(index, root):
    def run(build, *arguments):
        variables = os.environ | {"VOICEWRIGHT_TORCH": build, "PYTHON": sys.executable}
        command = [root / SCRIPT, *arguments]
        return subprocess.run(command, env=variables, capture_output=True, encoding="utf-8")

    write_unbuildable_pyworld(index.folder)
    index.broken[:] = ["needed-1", "cu126.*whl", "pyworld"]
    assert "Set-up did not finish" in run("cu126").stderr  # It does not try the untested needed 2.
    index.broken.remove("needed-1")
    first = run("")
    assert first.stdout.strip() == "pypi", first.stderr
    assert "cu126 could not be downloaded" in first.stderr
    assert "pyworld could not be downloaded" in first.stderr
    index.broken.clear()
    second = run("")
    assert second.stdout.strip() == "cu126" and "needs a C++ compiler" in second.stderr
    index.requests.clear()
    third = run("", "a b")
    assert (third.stdout.strip(), third.stderr, third.returncode) == ("cu126 a b", "", 1)
    assert index.requests == []

    # As if the installer had been killed halfway through a package.
    [module] = root.glob(".venv/**/site-packages/needed.py")
    for lost in (module, module.with_name("needed-1.dist-info") / "INSTALLER"):
        lost.unlink()
    (root / ".venv" / "install_app.done").unlink()
    assert run("rocm").stdout.strip() == "cu126"
    assert run("pypi").stdout.strip() == run("").stdout.strip() == "pypi"
    assert "Set it to one of" in run("cuda").stderr


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has one build")
def test_a_card_that_was_not_seen_at_first_gets_its_build_and_keeps_it(index, root, monkeypatch):
    def build_with(cards):
        monkeypatch.setattr(environment, "nvidia_cards", lambda: cards)
        (checkout := Environment(root)).set_up()
        code = "import torch; print(torch.build)"
        return subprocess.check_output([checkout.python, "-c", code], text=True).strip()

    assert [build_with(cards) for cards in ([], [card(6.1, "560.94")], [])] == [
        "pypi",
        "cu126",
        "cu126",
    ]


# Python's install manager, without the version that it is asked for, and a plain Python.
PROGRAMS = {
    "py": "int main(void) { return 0xA0000006; }",
    "python": "#include <stdio.h>\nint main(int n, char **given) { puts(given[1]); return 0; }",
}


@pytest.mark.nightly
def test_run_bat_goes_on_after_the_install_manager_has_failed(tmp_path):
    if not all(map(shutil.which, ("wine", wine.COMPILER))):
        pytest.skip("this needs Wine and MinGW")
    shutil.copy(ROOT / "run.bat", tmp_path)
    for name, code in PROGRAMS.items():
        compiling = [wine.COMPILER, "-o", tmp_path / f"{name}.exe", "-x", "c", "-"]
        subprocess.run(compiling, input=code, text=True, check=True)
    with wine.wine_in(tmp_path / "wine") as variables:
        given = os.environ | variables | {"PYTHON": "py"}
        command = ["wine", "cmd", "/c", "run.bat", "selftest"]
        done = subprocess.run(command, cwd=tmp_path, env=given, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.strip().endswith(r"deploy\start.py")


def test_the_bundle_offers_a_cards_torch_and_does_without(index, tmp_path, monkeypatch):
    def start(driver, answer):
        monkeypatch.setattr(card_support, "nvidia_cards", lambda: [card(8.6, driver)])
        ask = answer if answer is None or callable(answer) else lambda question: answer
        return card_support.torch_folder(Path(sys.executable), data, ask)

    (data := tmp_path / "data").mkdir()
    assert start("581.29", "") is None and start("560.94", None) is None
    assert list(data.iterdir()) == []
    assert start("581.29", "n") is None and start("581.29", pytest.fail) is None
    folder = start("560.94", "y")
    assert "cu126" in (folder / "torch.py").read_text()
    assert start("560.94", pytest.fail) == folder
