"""Load a separator, and take the vocals out of a song with it. The backing is what is left."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from scipy import ndimage

from infer.audio.channels import fold_down
from infer.audio.loudness import hop_power
from infer.audio.rates import FRAME_RATE, SEPARATION_RATE, Samples
from infer.audio.read import Decoded
from infer.audio.waveform import Audio, apply_envelope
from infer.pretrained.catalogue import HTDEMUCS, SPLEETER, catalogue
from infer.pretrained.store import WeightStore
from infer.separation.htdemucs import DEMUCS, HTDemucs
from infer.separation.spleeter import Spleeter
from runtime.files.lazy_array import LazyArray, concatenate
from runtime.files.storage import version_of
from runtime.messages import VoicewrightError
from runtime.progress import UNREPORTED, Reporter

# A sung note holds at least the first share of the song's power for a while. Its consonants and
# its soft end hold at least the second, and lie close to it. A leak holds less, or is brief.
_NOTE_DB, _EDGE_DB = -16.0, -25.0
_NOTE_FRAMES, _EDGE_FRAMES, _FADE_FRAMES = 8, 25, 3
# In a gap of the music, the faintest leak is all there is.
_AUDIBLE_DB = -45.0
# Less singing than this, in all, is a chance leak.
_LEAST_SECONDS = 0.4


class Separator(Protocol):
    def vocals(self, song: LazyArray, reporter: Reporter) -> Iterator[Samples]:
        """Yield the vocals of a [time, 2] song at `SEPARATION_RATE`, in pieces of bounded size."""


@dataclass(frozen=True)
class SeparatorFiles:
    name: str
    paths: tuple[Path, ...]
    # These change when the files are replaced, and so do the keys of the caches.
    versions: tuple[tuple[int, ...], ...]


def find_separator(choice: str, store: WeightStore) -> SeparatorFiles:
    """Return the files of a separator. A named one is downloaded if it is not here yet."""
    if choice == HTDEMUCS:
        DEMUCS.require(store.monitor.notify)
    if choice in (SPLEETER, HTDEMUCS):
        name, folder = choice, store.fetch(choice)
        paths = [folder / file for file in catalogue()[name].files]
    else:
        name, paths = (
            SPLEETER,
            [_in_folder(Path(choice), file) for file in catalogue()[SPLEETER].files],
        )
    return SeparatorFiles(name, tuple(paths), tuple(map(version_of, paths)))


@functools.lru_cache(maxsize=1)
def load_separator(files: SeparatorFiles, device: torch.device) -> Separator:
    return HTDemucs(files.paths[0], device) if files.name == HTDEMUCS else Spleeter(*files.paths)


def _in_folder(folder: Path, file: str) -> Path:
    """Find one of Spleeter's files, which are also published in other precisions."""
    names = (file.replace(".fp16", precision) for precision in (".fp16", "", ".int8"))
    if path := next(filter(Path.is_file, map(folder.joinpath, names)), None):
        return path
    raise VoicewrightError(
        f"“{folder}” is not a separator. Choose {SPLEETER}, {HTDEMUCS}, or a folder that holds "
        f"{' and '.join(catalogue()[SPLEETER].files)}."
    )


def song_of(decoded: Decoded) -> Audio:
    """Return [time, channels] in mono or stereo. Surround sound becomes stereo."""
    return fold_down(decoded.unmixed, decoded.origin.layout)


def vocals_of(song: Audio, separator: Separator, reporter: Reporter = UNREPORTED) -> Audio:
    """Return the vocals with the song's rate, length and channels."""
    stereo = song.resampled(SEPARATION_RATE).with_channels(2)
    found = Audio(concatenate(separator.vocals(stereo.samples, reporter)), SEPARATION_RATE)
    vocals = found.with_channels(song.channels).resampled(song.sample_rate)
    return vocals.with_length(len(song.samples))


def without(song: Audio, part: Audio) -> Audio:
    return song.map_blocks(lambda block, at: np.asarray(block - part.samples[at : at + len(block)]))


def without_bleed(vocals: Audio, song: Audio) -> Audio | None:
    """Return the vocals where someone sings, and silence elsewhere, or None if nobody does."""
    hop = song.sample_rate // FRAME_RATE
    own, whole = (
        ndimage.uniform_filter1d(hop_power(each.samples, hop).sum(axis=1), _FADE_FRAMES).clip(1e-20)
        for each in (vocals, song)
    )
    share_db = 10 * np.log10(own / np.maximum(whole, whole.mean() * 10 ** (_AUDIBLE_DB / 10)))
    notes = ndimage.binary_opening(share_db > _NOTE_DB, np.ones(_NOTE_FRAMES))
    if notes.sum() < min(_LEAST_SECONDS * FRAME_RATE, len(notes) / 2):
        return None
    near = ndimage.maximum_filter1d(notes, 2 * _EDGE_FRAMES + 1)
    sung = ndimage.maximum_filter1d(near & (share_db > _EDGE_DB), _FADE_FRAMES)
    gate = ndimage.uniform_filter1d(sung.astype(np.float32), _FADE_FRAMES).round(3)
    at = (np.arange(len(gate)) + 0.5) * hop
    return Audio(apply_envelope(vocals.samples, at, gate), vocals.sample_rate)
