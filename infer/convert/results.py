"""Describe what a batch delivers, and what a cover keeps on the disk. This needs no torch."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from runtime.files.storage import Format
from runtime.messages import Message

CONVERTING = Message("Converting")
VOCALS, BACKING = Message("vocals"), Message("backing")
CONVERTED_VOCALS, BACKING_SINGERS = Message("converted vocals"), Message("backing singers")
STEM = Format("stem", 3, "Delete it, and it is made again")
# This starts the names of cached vocals in several voices, which go when any voice does.
OF_SEVERAL = "0" * 8


def stems_prefix(voice: Path) -> str:
    """Return how the names of a voice's cached vocals start, so that they can go with it."""
    return hashlib.sha256(os.fsencode(voice.name)).hexdigest()[:8]


@dataclass(frozen=True, kw_only=True)
class Converted:
    source: Path
    result: Path
    # Of a song: its parts by name. If it was only separated, the result is one of them.
    stems: dict[str, Path] = field(default_factory=dict)
    suggested_key_shift: int | None = None

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys([self.result, *self.stems.values()]))
