"""Every network keeps a graphics card's rules. The card is pretended; see pretend_card.py."""

import json
import re
import shutil
import subprocess
import sys

from runtime.bundled import ROOT
from tests.helpers import formula, published

# Three speed-ups and the live adapter, for the processor alone, and the wrapper for several cards.
NOT_RUN_ON_A_CARD = {"Adapter", "Front", "Positions", "_LinearLayer", "_Networks"}
# The top octave is added on the processor, and only a new base needs the others.
NOT_RUN_ON_A_CARD |= {"TopOctave", "ManyVoices", "Student"}
# Finding the people or a song's lead takes less time than a card would to start.
NOT_RUN_ON_A_CARD |= {"DiarisationNetwork", "Residual", "LeadNetwork", "Contest"}


def test_every_network_gives_the_processors_result_on_the_card(wide_encoder, tmp_path):
    shutil.copytree(wide_encoder, tmp_path / "contentvec")
    formula.saved(tmp_path / "rmvpe.pt", published.rmvpe())
    command = [sys.executable, "-m", "tests.helpers.on_pretend_card", tmp_path]
    found = json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])
    (tmp_path / "rmvpe.pt").unlink()

    for name, failure in found["failures"].items():
        if name.startswith("planted"):
            assert name.split()[-1] in failure.splitlines()[-1]
        else:
            assert failure is None, f"{name}: {failure}"

    sources = [path for package in ("infer", "train") for path in (ROOT / package).rglob("*.py")]
    code = "\n".join(path.read_text("utf-8") for path in sources)
    networks = set(re.findall(r"^class (\w+)\(nn\.\w+\)", code, re.MULTILINE))
    assert networks - set(found["modules"]) == NOT_RUN_ON_A_CARD
