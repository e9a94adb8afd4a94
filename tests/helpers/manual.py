"""Read the manual's pages and their examples."""

import re
import shlex

from runtime.bundled import ROOT

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def commands_in(text):
    """Return the arguments of each example that stands on a line of its own."""
    lines = re.findall(r"^    (?:voicewright|\./run\.sh) (.+)", text.replace("\\\n", ""), re.M)
    return [shlex.split(line) for line in lines]


def programs_in(text):
    return re.findall(r"^```python\n(.+?)^```", text, re.M | re.S)
