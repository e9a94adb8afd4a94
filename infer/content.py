"""Content features from a HuBERT-style encoder: what is said, more than who says it."""

import functools
import math
import os
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from infer.chunks import plan_chunks
from infer.errors import VoicewrightError
from infer.rates import ANALYSIS_RATE, CONTENT_RATE

_HOP = ANALYSIS_RATE // CONTENT_RATE
# The encoder reads 400 samples for a frame. This padding centres it on the two frames it serves.
_PADDING = (120, 200)
_CHUNK, _CONTEXT = 12 * CONTENT_RATE, CONTENT_RATE // 2


def _damaged(folder: Path) -> VoicewrightError:
    return VoicewrightError(
        f"The content encoder in “{folder}” is damaged, or is not a HuBERT or wav2vec 2.0 model. "
        "Delete that folder and download or copy it again."
    )


def read_encoder_config(folder: Path) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise _damaged(folder) from error
    if config.model_type not in ("hubert", "wav2vec2") or math.prod(config.conv_stride) != _HOP:
        raise _damaged(folder)
    return config


class ContentEncoder:
    def __init__(self, folder: Path, layers: tuple[int, ...], device: torch.device) -> None:
        _bound_kernel_caches()
        self.layers, self.device = layers, device
        self.model = _load_up_to(max(layers), folder).to(device)

    @torch.no_grad()
    def encode(self, samples: Tensor) -> Tensor:
        """Levelled audio on the analysis grid, to float16 [content frames, width] on the CPU."""
        parts = []
        for chunk in plan_chunks(len(samples) // _HOP, _CHUNK, _CONTEXT):
            piece = samples[chunk.times(_HOP).context]
            padded = F.pad(piece, _PADDING)[None].to(self.device)
            states = self.model(padded, output_hidden_states=True).hidden_states
            features = torch.cat([states[layer][0, chunk.kept] for layer in self.layers], dim=1)
            parts.append(features.to("cpu", torch.float16))
        return torch.cat(parts)


# The page converts clip after clip with one encoder, and loading it takes seconds.
load_encoder = functools.lru_cache(maxsize=1)(ContentEncoder)


def _bound_kernel_caches() -> None:
    """On a CPU, torch keeps kernels for 1024 shapes, which costs 10 MB for each clip length."""
    for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "64")


def _load_up_to(last_layer: int, folder: Path) -> nn.Module:
    """Later layers are never built: they would only cost time."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = read_encoder_config(folder)
    config.num_hidden_layers = last_layer
    try:
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=config, dtype=torch.float32, weights_only=True, output_loading_info=True
        )
    except Exception as error:  # Each weight format has errors of its own.
        raise _damaged(folder) from error
    # That one tensor serves only pretraining. Any other would be left random.
    if set(report["missing_keys"]) - {"masked_spec_embed"}:
        raise _damaged(folder)
    return model.eval().requires_grad_(False)
