"""Group stretches of speech into people, without being told how many there are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from infer.audio.grid import Samples

# The stretches are first put into groups that are surely of one person.
_SURELY_ALIKE, _MOST_GROUPS = 0.55, 80
# Groups are one person above this likeness. People who take turns share a room, which makes them
# more alike. Between recordings, the microphone may have changed, and between manners much more.
_IN_CONVERSATION, _APART, _OTHER_MANNER = 0.58, 0.52, 0.35
_LEAST_TURNS = 3
# The singers of one song share its production, and singing makes voices more alike.
_IN_A_SONG = 0.65
# Much speech always has a few odd stretches. A group is a stray beside so many times as much.
_STRAY, _STRAY_RATIO, _MOST_STRAY_FRAMES = 0.3, 10, 300
# So many frames' embedding is half noise.
_NOISY_FRAMES = 8


@dataclass(frozen=True, kw_only=True)
class Stretches:
    """These are pieces of speech in the order in which they are heard."""

    embeddings: Samples  # [stretches, width], each summed over its frames
    frames: NDArray[np.integer]
    recordings: NDArray[np.integer]
    # [stretches, 2]: the shares of each that are whispered and sung.
    manners: Samples


def first_groups(stretches: Stretches) -> NDArray[np.intp]:
    if len(stretches.frames) < 2:
        return np.zeros(len(stretches.frames), np.intp)
    tree = hierarchy.linkage(unit(stretches.embeddings) + 1e-9, "average", "cosine")
    groups = hierarchy.fcluster(tree, 1 - _SURELY_ALIKE, "distance")
    if groups.max() > _MOST_GROUPS:
        groups = hierarchy.fcluster(tree, _MOST_GROUPS, "maxclust")
    return np.asarray(groups - 1, np.intp)


def merged(stretches: Stretches, groups: NDArray[np.intp], sing: bool) -> NDArray[np.intp]:
    """Join the most alike groups until no two are one person, and number them from 0."""
    while True:
        groups = np.unique(groups, return_inverse=True)[1]
        surplus = likeness(stretches, groups) - _needed(stretches, groups, sing)
        np.fill_diagonal(surplus, -1)
        if surplus.max() < 0:
            return groups
        kept, gone = np.unravel_index(surplus.argmax(), surplus.shape)
        groups = np.where(groups == gone, kept, groups)


def likeness(stretches: Stretches, groups: NDArray[np.intp]) -> Samples:
    """Return the cosines between the groups, as they would be with unlimited speech of each."""
    frames = np.bincount(groups, stretches.frames)
    centres = centres_of(stretches, groups) * np.sqrt(1 + _NOISY_FRAMES / frames)[:, None]
    return np.asarray(centres @ centres.T, np.float32)


def centres_of(stretches: Stretches, groups: NDArray[np.intp]) -> Samples:
    return unit(_sums(stretches.embeddings, groups))


def unit(vectors: Samples) -> Samples:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def _needed(stretches: Stretches, groups: NDArray[np.intp], sing: bool) -> Samples:
    count, goes_on = groups.max() + 1, np.diff(stretches.recordings) == 0
    turns = np.zeros((count, count))
    np.add.at(turns, (groups[:-1][goes_on], groups[1:][goes_on]), 1)
    spoken = np.where(turns + turns.T >= _LEAST_TURNS, _IN_CONVERSATION, _APART)
    needed = np.where(sing, _IN_A_SONG, spoken)
    frames = np.bincount(groups, stretches.frames)
    is_stray = frames < np.minimum(frames[:, None] / _STRAY_RATIO, _MOST_STRAY_FRAMES)
    needed[is_stray | is_stray.T] = _STRAY
    manners = _sums(stretches.manners * stretches.frames[:, None], groups)
    is_special = ((manners / frames[:, None]).max(axis=1) > 0.5) | sing
    return np.where(
        is_special != is_special[:, None], needed.clip(max=_OTHER_MANNER), needed
    ).astype(np.float32)


def _sums(values: NDArray[np.floating], groups: NDArray[np.intp]) -> Samples:
    sums = np.zeros((groups.max() + 1, values.shape[1]), np.float32)
    np.add.at(sums, groups, values)
    return sums
