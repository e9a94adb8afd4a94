"""Check the samples that a program hands to the API."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infer.audio.rates import Samples
from runtime.errors import VoicewrightError

_MAX_CHANNELS = 8


def as_array(samples: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(samples)
    except (ValueError, TypeError, RuntimeError) as error:
        raise VoicewrightError(
            f"The samples do not make an array ({str(error).partition('. ')[0].rstrip('.')}). "
            "Give numbers, in rows of equal length."
        ) from error


def as_floats(samples: ArrayLike) -> Samples:
    """Return [time] or [time, channels] from -1 to 1."""
    array = as_array(samples)
    if array.dtype in (np.int16, np.int32):
        array = array / -float(np.iinfo(array.dtype).min)
    channels = (*array.shape, 1)[1] if array.ndim in (1, 2) else 0
    if array.dtype.kind != "f" or not 1 <= channels <= _MAX_CHANNELS:
        raise VoicewrightError(
            f"The samples are {array.dtype} in the shape {list(array.shape)}. Give floats, int16 "
            f"or int32 as [time] or [time, channels], with at most {_MAX_CHANNELS} channels."
        )
    return array.astype(np.float32)
