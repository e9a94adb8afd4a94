"""Load and run an encoder that is laid out as HuBERT and wav2vec 2.0 are."""

import functools
import hashlib
import math
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from infer.features.encoder import AS_IN_RVC, CENTRING, HOP, ContentEncoder
from infer.kernels.encoder import Front, Layout, Positions, QuantisedEncoder
from infer.kernels.matmul import tune_linear_layers
from infer.pretrained.foreign import read_torch_file
from infer.voice import MAX_ENCODER_LAYERS, EncoderSpec
from runtime.files import tensor_file
from runtime.files.storage import Format, version_of
from runtime.messages import DamagedDownload, VoicewrightError

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
QUANTISED = Format("quantised", 1, "It is made again")
_MAX_WIDTH = 2048
_FINGERPRINT_VALUES = 1000
_EXPECTED = "a HuBERT or wav2vec 2.0 content encoder"


class HubertEncoder(ContentEncoder):
    def __init__(
        self,
        folder: Path,
        spec: EncoderSpec,
        centred: bool,
        device: torch.device,
        cache: Path | None = None,
    ) -> None:
        # On a CPU, torch keeps kernels for 1024 shapes, which costs 10 MB for each clip length.
        for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
            os.environ.setdefault(variable, "64")
        self.device, self.padding = device, CENTRING if centred else AS_IN_RVC
        # Full's voices are shared with RVC, so their features must be exactly RVC's.
        may_round, threads = centred and device.type == "cpu", torch.get_num_threads()
        if may_round and (quick := load_quantised(folder, spec.layers, threads, cache)):
            self._layers, hidden = quick[0].features, quick[0].hidden
            self.fingerprint = quick[1]
        else:
            model = load_up_to(max(spec.layers), folder)
            self.fingerprint, hidden = fingerprint_of(model), model.config.hidden_size
            self._layers = functools.partial(_exact_layers, _tuned(model, device), spec.layers)
        self.projection = (
            [t.to(device) for t in read_projection(folder)] if spec.projected else None
        )
        self.width = len(self.projection[0]) if self.projection else hidden * len(spec.layers)

    @torch.no_grad()
    def features(self, samples: Tensor) -> Tensor:
        features = self._layers(samples.to(self.device))
        return F.linear(features, *self.projection) if self.projection else features


def _tuned(model: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        tune_linear_layers(model)
        positions = model.encoder.pos_conv_embed
        positions.conv = Positions(positions.conv.weight, positions.conv.bias)
        if Front.fits(model.config):
            model.feature_extractor = Front(model.feature_extractor)
    return model.to(device)


def _exact_layers(model: Any, layers: tuple[int, ...], samples: Tensor) -> Tensor:
    states = model(samples[None], output_hidden_states=True).hidden_states
    return torch.cat([states[layer][0] for layer in layers], dim=1)


def load_quantised(
    folder: Path, layers: tuple[int, ...], threads: int, cache: Path | None = None
) -> tuple[QuantisedEncoder, str] | None:
    """Return the 8-bit encoder and its fingerprint, or None if it is not of that kind.

    Making it takes seconds, so the folder `cache` keeps it until the encoder's files change.
    """
    files = filter(Path.exists, (folder / name for name in ("config.json", *WEIGHT_FILES)))
    source = [list(version_of(each)) for each in files]
    name = f"{folder.name}-{'-'.join(map(str, layers))}.safetensors"
    with suppress(VoicewrightError, OSError):
        if cache and tensor_file.read_header(cache / name, QUANTISED)["source"] == source:
            header, tensors = tensor_file.read(cache / name, QUANTISED)
            layout = QUANTISED.build(Layout, header["layout"], cache / name)
            return QuantisedEncoder(layout, tensors, threads), header["fingerprint"]
    if not QuantisedEncoder.fits(read_encoder_config(folder)):
        return None
    from infer.kernels.quantising import quantise  # Late: slow to import.

    model = load_up_to(max(layers), folder)
    (layout, tensors), fingerprint = quantise(model, layers), fingerprint_of(model)
    if cache:
        header = {"source": source, "layout": asdict(layout), "fingerprint": fingerprint}
        with suppress(VoicewrightError, OSError):  # A full disk only makes the next start slower.
            tensor_file.write(cache / name, QUANTISED, header, tensors)
    return QuantisedEncoder(layout, tensors, threads), fingerprint


def fingerprint_of(model: Any) -> str:
    """Hash a sample of every weight, so that copies in other formats and precisions agree."""
    digests = [
        hashlib.sha256(
            each.flatten()[:: 1 + each.numel() // _FINGERPRINT_VALUES].half().numpy().tobytes()
        ).digest()
        for name, each in model.named_parameters()
        # Some copies lack the first, and the second can be split into its factors in several ways.
        if "masked_spec_embed" not in name and "pos_conv_embed" not in name
    ]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]


def read_encoder_config(folder: Path) -> Any:
    import transformers  # Late: it takes seconds, and a cached encoder does without it.

    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise DamagedDownload(folder, _EXPECTED) from error
    if config.model_type not in ("hubert", "wav2vec2") or math.prod(config.conv_stride) != HOP:
        raise DamagedDownload(folder, _EXPECTED)
    widths = (config.hidden_size, config.intermediate_size // 4, *config.conv_dim)
    if config.num_hidden_layers > MAX_ENCODER_LAYERS or max(widths) > _MAX_WIDTH:
        raise VoicewrightError(
            f"The content encoder in “{folder}” states more than {MAX_ENCODER_LAYERS} layers or "
            f"{_MAX_WIDTH} channels, which no real one has. Download or copy it again."
        )
    return config


def read_projection(folder: Path) -> list[Tensor]:
    """Read the weight and bias of `final_proj`, which transformers drops when it loads a HuBERT."""
    safe, pickled = (folder / name for name in WEIGHT_FILES)
    stored = load_file(safe) if safe.exists() else read_torch_file(pickled)
    if "final_proj.weight" not in stored:
        raise VoicewrightError(
            f"The content encoder in “{folder}” lacks the last layer that RVC v1 and so-vits-svc "
            "4.0 voices need. Use ContentVec as RVC publishes it."
        )
    return [stored[f"final_proj.{part}"].float().clone() for part in ("weight", "bias")]


def load_up_to(last_layer: int, folder: Path) -> Any:
    """Load the model without the layers after `last_layer`, which would only cost time."""
    import transformers  # Late, likewise.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = read_encoder_config(folder)
    if last_layer > config.num_hidden_layers:
        raise VoicewrightError(
            f"The voice reads layer {last_layer}, but the content encoder in “{folder}” has only "
            f"{config.num_hidden_layers}. Import the voice again with its own encoder."
        )
    config.num_hidden_layers = last_layer
    try:
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=config, dtype=torch.float32, weights_only=True, output_loading_info=True
        )
    except Exception as error:  # Each weight format has errors of its own.
        raise DamagedDownload(folder, _EXPECTED) from error
    # That one tensor serves only pretraining. Any other would be left random.
    if set(report["missing_keys"]) - {"masked_spec_embed"}:
        raise DamagedDownload(folder, _EXPECTED)
    return model.eval().requires_grad_(False)
