"""The data that ships beside the code."""

import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ASSETS = ROOT / "assets"


def read_config(name: str) -> dict[str, Any]:
    return tomllib.loads((ROOT / "configs" / f"{name}.toml").read_text(encoding="utf-8-sig"))
