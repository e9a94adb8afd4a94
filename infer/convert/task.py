"""Describe a conversion task and what it delivers. This module needs no torch."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from infer.options import ConvertOptions
from infer.song_options import CoverOptions
from runtime.files.storage import Format
from runtime.hardware.plan import Plan
from runtime.processes.task import Task

VOCALS, BACKING, CONVERTED_VOCALS = "vocals", "backing", "converted vocals"
STEM = Format("stem", 2, "Delete it, and it is made again")


def stems_prefix(voice: Path) -> str:
    """Return how the names of a voice's cached vocals start, so that they can go with it."""
    return hashlib.sha256(os.fsencode(voice.name)).hexdigest()[:8]


@dataclass(frozen=True, kw_only=True)
class Converted:
    source: Path
    result: Path
    sample_rate: int
    # Of a song: its parts by name. If it was only separated, the result is one of them.
    stems: dict[str, Path] = field(default_factory=dict)
    suggested_key_shift: int | None = None

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys([self.result, *self.stems.values()]))


@dataclass(frozen=True, kw_only=True)
class FilesTask(Task[None, Converted]):
    """This task works on files, and writes into the folder `out`.

    Its module also has `part_for_card(task, monitor)`. That downloads and prepares, and returns
    the task for a borrowed card: this one, a part of it that delivers nothing, or None.
    """

    # What there is none of, if no file can be used.
    lacking: ClassVar[str] = "audio to convert"
    files: tuple[Path, ...]
    out: Path
    models: Path
    options: ConvertOptions
    plan: Plan = field(default_factory=Plan)
    # The folder whose tree `keep_folders` repeats in `out`. Without it, only zips have trees.
    root: Path | None = None
    # What an earlier attempt has finished.
    done: tuple[Converted, ...] = ()
    # Whether to write NumPy's .npy files, which round nothing, instead of audio files.
    as_arrays: bool = False


@dataclass(frozen=True, kw_only=True)
class ConvertTask(FilesTask):
    """This task converts clips. Without files, it only loads the voice."""

    module = "infer.convert.files"
    voice: Path


@dataclass(frozen=True, kw_only=True)
class SongTask(FilesTask):
    """This task covers songs. Without a voice, it only separates them."""

    module = "infer.convert.songs"
    lacking = "song that can be used"
    voice: Path | None
    song: CoverOptions
    cache: Path
    # With this, it only puts the converted vocals into the cache.
    only_sings: bool = False
