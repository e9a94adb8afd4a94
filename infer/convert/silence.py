"""Take long digital silence out of a clip, so that converting it costs no time, and put it back."""

from itertools import pairwise

import numpy as np

from infer.audio.loudness import hop_power
from infer.audio.waveform import Audio
from infer.speakers.frames import runs_of
from runtime.files.lazy_array import joined

# In tenths of a second: so much stays beside each sound, and less than so much is not worth a cut.
_MARGIN, _LEAST = 5, 5


class Shortened:
    def __init__(self, whole: Audio) -> None:
        self._whole, tenth, length = whole, whole.sample_rate // 10, len(whole.samples)
        silent = runs_of(hop_power(whole.samples, tenth) == 0) if length else []
        gaps = [(a + _MARGIN, b - _MARGIN) for a, b in silent if b - a >= 2 * _MARGIN + _LEAST]
        edges = [0, *(edge * tenth for gap in gaps for edge in gap), length]
        self._kept = [*zip(edges[::2], edges[1::2], strict=True)]
        parts = [whole.part(*each).samples for each in self._kept]
        self.clip = Audio(joined(parts), whole.sample_rate) if gaps else whole

    def restored(self, made: Audio) -> Audio:
        """Return the converted `clip` with the whole's length and times."""
        if self.clip is self._whole:
            return made
        ratio = made.sample_rate / self._whole.sample_rate
        cuts = np.rint(np.cumsum([0, *(stop - start for start, stop in self._kept)]) * ratio)
        places = np.rint(np.array([*(a for a, _ in self._kept), len(self._whole.samples)]) * ratio)
        parts = (
            made.part(*cut).with_length(length).samples
            for cut, length in zip(
                pairwise(cuts.astype(int).tolist()),
                np.diff(places).astype(int).tolist(),
                strict=True,
            )
        )
        return Audio(joined([*parts]), made.sample_rate)
