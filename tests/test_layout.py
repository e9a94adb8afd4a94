"""Rules about the code as a whole, beside those that import-linter holds."""

import re
import subprocess
import sys

import pytest

from runtime.bundled import ROOT

SOURCES = [
    p for name in ("runtime", "infer", "train", "voicewright") for p in ROOT.glob(f"{name}/**/*.py")
]


def test_only_the_engines_branch_on_an_engines_name():
    name = r"""(FULL|COMPACT|["']full["']|["']compact["'])"""
    branch = re.compile(rf"[=!]= {name}|{name} [=!]=|isinstance\(\w+, (Full|Compact)")
    found = {p for p in SOURCES if "engines" not in p.parts and branch.search(p.read_text("utf-8"))}
    # Some options, such as a preset, choose an engine.
    assert found == {ROOT / "train" / "options.py"}


@pytest.mark.parametrize("name", ["train.py", "infer/__init__.py", "runtime.py"])
def test_a_users_file_that_hides_ours_is_named_and_never_run(tmp_path, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text("print('it ran')")
    code = f"import sys; sys.path.append({str(ROOT)!r}); import voicewright"
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", code], cwd=tmp_path, capture_output=True
    )
    assert done.stdout == b"" and f"“{path}” hides the package" in done.stderr.decode()
