"""Keep the slow steps of a cover on the disk."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from infer.audio.waveform import Audio
from infer.convert.results import OF_SEVERAL, STEM, stems_prefix
from infer.voice import PitchRange
from runtime.files import tensor_file
from runtime.files.lazy_array import map_blocks
from runtime.files.storage import DamagedFile, version_of
from runtime.hardware.system import return_freed_memory
from runtime.messages import Text


@dataclass(frozen=True)
class Stem:
    audio: Audio
    # Each problem and hint that making it has found, to be said again whenever it is used.
    warnings: list[tuple[str, str]] = field(default_factory=list)
    singer: PitchRange | None = None


@dataclass(frozen=True)
class StemCache:
    """This keeps a slow step on the disk, so that another voice or mix does not repeat it."""

    folder: Path
    # All that the stem depends on.
    key: tuple[object, ...] = ()
    prefix: str = ""

    def of(self, *more: object) -> "StemCache":
        return replace(self, key=(*self.key, *more))

    def sung_by(self, voices: Sequence[Path]) -> "StemCache":
        prefix = stems_prefix(voices[0]) if len(voices) == 1 else OF_SEVERAL
        return replace(self.of(*map(version_of, voices)), prefix=prefix)

    @property
    def path(self) -> Path:
        name = self.prefix + hashlib.sha256(ascii(self.key).encode()).hexdigest()
        return self.folder / f"{name[:24]}.safetensors"

    def get(self, make: Callable[[], Stem]) -> Stem:
        """Return the stem as it is stored, so that a first run gives what a later one does."""
        path = self.path
        with suppress(FileNotFoundError, DamagedFile):
            os.utime(path)  # The stems that were used longest ago are deleted first.
            return read_stem(path)
        made = make()
        header = {
            "sample_rate": made.audio.sample_rate,
            "warnings": made.warnings,
            "singer": made.singer,
        }
        samples = map_blocks(made.audio.samples, lambda block, _: np.asarray(block, np.float32))
        tensor_file.write_arrays(path, STEM, header, {"samples": samples})
        del made, samples
        return_freed_memory()  # The next step's threads cannot reuse what this one's have freed.
        return read_stem(path)


def read_stem(path: Path) -> Stem:
    stored, rows = tensor_file.open_arrays(path, STEM)
    fields = [stored.get(name) for name in ("sample_rate", "warnings", "singer")]
    rate, warnings, singer = STEM.build(
        tuple[int, list[tuple[Text, Text]], PitchRange | None], fields, path
    )
    return Stem(Audio(rows["samples"], rate), warnings, singer)
