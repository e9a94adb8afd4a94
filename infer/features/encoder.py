"""Define a content encoder, whose features say what is said more than who says it."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE, CONTENT_RATE, Samples, plan_chunks
from infer.kernels.threads import parallel_map
from runtime.files.lazy_array import LazyArray, concatenate
from runtime.hardware.plan import WRONG_RESULTS, Fault
from runtime.messages import UNREPORTED, Reporter

HOP = ANALYSIS_RATE // CONTENT_RATE
# An encoder reads 400 samples for a frame. Compact centres it on the two frames that it serves;
# RVC's networks were trained on a window that starts with those frames.
CENTRING, AS_IN_RVC = (120, 200), (0, 80)
_CHUNK, _CONTEXT = 12 * CONTENT_RATE, CONTENT_RATE // 2


class ContentEncoder(ABC):
    device: torch.device
    width: int
    # A hash of its weights.
    fingerprint: str
    # The samples that it reads before the first frame's own and after the last one's.
    padding: tuple[int, int]

    @abstractmethod
    def features(self, samples: Tensor) -> Tensor:
        """Map padded samples to [frames, width]."""

    def encode(self, samples: LazyArray, reporter: Reporter = UNREPORTED) -> LazyArray:
        """Encode levelled audio on the analysis grid as float16 [content frames, width]."""
        chunks = plan_chunks(len(samples) // HOP, _CHUNK, _CONTEXT)
        pieces = ((samples[c.times(HOP).context], c.kept) for c in reporter.over(chunks))
        encoded = parallel_map(self._encode_chunk, pieces, len(chunks), self.device)
        return concatenate(features.numpy() for features in encoded)

    def _encode_chunk(self, piece: tuple[Samples, slice]) -> Tensor:
        samples, kept = piece
        padded = F.pad(torch.as_tensor(samples), self.padding)
        features = self.features(padded)[kept].to("cpu", torch.float16)
        if not features.isfinite().all():  # Some cards give these without raising an error.
            raise Fault(WRONG_RESULTS, "the content features are not finite")
        return features
