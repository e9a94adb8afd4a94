"""Find recordings whose voice is unlike that of the rest. It needs no pretrained model."""

from collections.abc import Sequence
from dataclasses import dataclass

import librosa
import numpy as np
from numpy.typing import NDArray

from infer.rates import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE, Samples

_COEFFICIENTS = 20
# Up to here even a telephone agrees with a studio.
_HIGHEST_HZ = 3600
_LEAST_VOICED_FRAMES, _LEAST_RECORDINGS = FRAME_RATE // 2, 4
# A stranger is this many times farther from the middle than the usual recording, and this far.
_TIMES_USUAL, _LEAST_DISTANCE = 2.0, 3.0


@dataclass(frozen=True, kw_only=True)
class Timbre:
    """Of the voiced frames: the shape of the spectrum, and the pitch."""

    mean: NDArray[np.float64]
    covariance: NDArray[np.float64]
    frames: int


def timbre_of(samples: Samples, f0_hz: Samples, voiced: NDArray[np.bool_]) -> Timbre | None:
    if voiced.sum() < _LEAST_VOICED_FRAMES:
        return None
    cepstra = librosa.feature.mfcc(
        y=samples,
        sr=ANALYSIS_RATE,
        n_mfcc=_COEFFICIENTS,
        n_fft=512,
        hop_length=ANALYSIS_HOP,
        n_mels=32,
        fmin=80,
        fmax=_HIGHEST_HZ,
    )
    # The first coefficient is only the level.
    rows = np.vstack([cepstra[1:, : len(voiced)], np.log2(f0_hz)])[:, voiced].astype(np.float64)
    return Timbre(mean=rows.mean(axis=1), covariance=np.cov(rows), frames=rows.shape[1])


def distances(timbres: Sequence[Timbre]) -> NDArray[np.float64]:
    """From the middle of them all, in units of how much one recording varies in itself."""
    means, weights = np.stack([t.mean for t in timbres]), [t.frames for t in timbres]
    middle = np.quantile(means, 0.5, axis=0, weights=np.array(weights), method="inverted_cdf")
    within = np.average([t.covariance for t in timbres], axis=0, weights=weights)
    offsets = means - middle
    return np.sqrt(np.einsum("ni,ij,nj->n", offsets, np.linalg.pinv(within), offsets))


def find_strangers(timbres: Sequence[Timbre | None]) -> list[int]:
    known = {index: timbre for index, timbre in enumerate(timbres) if timbre}
    if len(known) < _LEAST_RECORDINGS:
        return []
    apart = distances(list(known.values()))
    limit = max(_LEAST_DISTANCE, _TIMES_USUAL * float(np.median(apart)))
    return [index for index, distance in zip(known, apart, strict=True) if distance > limit]
