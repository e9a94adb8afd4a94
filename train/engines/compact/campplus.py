"""CAM++ has heard 200,000 people, so it tells them apart better than the base's own network."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.compliance.kaldi import fbank

from infer.kernels.graph import open_session
from runtime.errors import VoicewrightError
from train.engines.compact.onnx_graph import OnnxGraph

_BANDS = 80
# It needs more than two seconds to know a person, so it hears crops in pairs.
_JOINED = 2


class CamPlusPlus:
    def __init__(self, path: Path, device: torch.device) -> None:
        self.device = device
        probe = torch.randn(1, 260, _BANDS, generator=torch.Generator().manual_seed(0))
        try:
            self.graph = OnnxGraph(path, device)
            [wanted] = open_session(str(path), 1).run(None, {self.graph.input: probe.numpy()})
            made = self.graph(probe.to(device)).cpu()
            if not F.cosine_similarity(made, torch.from_numpy(wanted)) > 0.99:
                raise ValueError("torch and ONNX Runtime disagree")
        except Exception as error:  # Each library has its own errors for a file that it cannot run.
            raise VoicewrightError(f"“{path}” could not be run ({error!r:.100}).") from error

    def embed(self, audio: Tensor, batch: int) -> Tensor:
        """Return a unit vector for each pair of analysis-rate crops, [pairs, width]."""
        pairs = max(1, len(audio) // _JOINED)
        pieces = audio[: pairs * _JOINED].reshape(pairs, -1).to(self.device)
        levels = torch.stack([fbank(each[None], num_mel_bins=_BANDS) for each in pieces])
        centred = levels - levels.mean(dim=1, keepdim=True)
        embeddings = torch.cat([self.graph(each).float() for each in centred.split(batch)])
        return F.normalize(embeddings).to(audio.device)
