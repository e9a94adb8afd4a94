"""Choose, load and run the HuBERT-style encoder, whose features say what is said more than who."""

import functools
import hashlib
import math
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE, CONTENT_RATE, Samples, plan_chunks
from infer.kernels.encoder import Front, Positions, QuantisedEncoder
from infer.kernels.matmul import tune_linear_layers
from infer.kernels.threads import parallel_map
from infer.pretrained.catalogue import CONTENTVEC, WAV2VEC2, encoders
from infer.pretrained.foreign import read_torch_file
from infer.pretrained.store import WeightStore
from infer.voice import MAX_ENCODER_LAYERS, EncoderSpec
from runtime.files.lazy_array import LazyArray, concatenate
from runtime.files.storage import sha256_of
from runtime.hardware.plan import WRONG_RESULTS, Fault
from runtime.messages import UNREPORTED, DamagedDownload, Reporter, VoicewrightError

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_HOP = ANALYSIS_RATE // CONTENT_RATE
# The encoder reads 400 samples for a frame. Compact centres it on the two frames that it serves;
# RVC's networks were trained on a window that starts with those frames.
_CENTRING, _AS_IN_RVC = (120, 200), (0, 80)
_CHUNK, _CONTEXT = 12 * CONTENT_RATE, CONTENT_RATE // 2
_MAX_WIDTH = 2048
_FINGERPRINT_VALUES = 1000
_EXPECTED = "a HuBERT or wav2vec 2.0 content encoder"


class ContentEncoder:
    def __init__(
        self, folder: Path, spec: EncoderSpec, centred: bool, device: torch.device
    ) -> None:
        # On a CPU, torch keeps kernels for 1024 shapes, which costs 10 MB for each clip length.
        for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
            os.environ.setdefault(variable, "64")
        self.layers, self.device = spec.layers, device
        self.padding = _CENTRING if centred else _AS_IN_RVC
        model = load_up_to(max(spec.layers), folder)
        self.fingerprint = fingerprint_of(model)
        self.projection = (
            [t.to(device) for t in read_projection(folder)] if spec.projected else None
        )
        stacked = model.config.hidden_size * len(self.layers)
        self.width = len(self.projection[0]) if self.projection else stacked
        # Full's voices are shared with RVC, so their features must be exactly RVC's.
        if centred and device.type == "cpu" and QuantisedEncoder.fits(model.config):
            self._layers = QuantisedEncoder(model, self.layers, torch.get_num_threads()).features
        else:
            self._layers = functools.partial(_exact_layers, _tuned(model, device), self.layers)

    def encode(self, samples: LazyArray, reporter: Reporter = UNREPORTED) -> LazyArray:
        """Encode levelled audio on the analysis grid as float16 [content frames, width]."""
        chunks = plan_chunks(len(samples) // _HOP, _CHUNK, _CONTEXT)
        pieces = ((samples[c.times(_HOP).context], c.kept) for c in reporter.over(chunks))
        encoded = parallel_map(self._encode_chunk, pieces, len(chunks), self.device)
        return concatenate(features.numpy() for features in encoded)

    def _encode_chunk(self, piece: tuple[Samples, slice]) -> Tensor:
        samples, kept = piece
        padded = F.pad(torch.as_tensor(samples), self.padding)
        features = self.features(padded)[kept].to("cpu", torch.float16)
        if not features.isfinite().all():  # Some cards give these without raising an error.
            raise Fault(WRONG_RESULTS, "the content features are not finite")
        return features

    @torch.no_grad()
    def features(self, samples: Tensor) -> Tensor:
        features = self._layers(samples.to(self.device))
        return F.linear(features, *self.projection) if self.projection else features


def _tuned(model: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        tune_linear_layers(model)
        positions = model.encoder.pos_conv_embed
        positions.conv = Positions(positions.conv)
        if Front.fits(model.config):
            model.feature_extractor = Front(model.feature_extractor)
    return model.to(device)


def _exact_layers(model: Any, layers: tuple[int, ...], samples: Tensor) -> Tensor:
    states = model(samples[None], output_hidden_states=True).hidden_states
    return torch.cat([states[layer][0] for layer in layers], dim=1)


# The page converts clip after clip with one encoder, and loading it takes seconds.
load_encoder = functools.lru_cache(maxsize=1)(ContentEncoder)


def feature_width(folder: Path, spec: EncoderSpec) -> int:
    if spec.projected:
        return len(read_projection(folder)[0])
    return read_encoder_config(folder).hidden_size * len(spec.layers)


def choose_encoder(choice: str, store: WeightStore, usual: str = CONTENTVEC) -> EncoderSpec:
    """Return the encoder for a new voice, once it is on this computer."""
    if choice != "auto":
        return resolve_encoder(choice, store.models)
    other = CONTENTVEC if usual == WAV2VEC2 else WAV2VEC2
    store.fetch(usual, f"To give this voice another encoder for good, add --encoder {other}.")
    return resolve_encoder(usual, store.models)


def with_fingerprint(spec: EncoderSpec, store: WeightStore) -> EncoderSpec:
    model = load_up_to(max(spec.layers), store.encoder_folder(spec.name))
    return replace(spec, fingerprint=fingerprint_of(model))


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


def check_fingerprint(spec: EncoderSpec, found: str, folder: Path) -> None:
    if spec.fingerprint not in (None, found):
        raise VoicewrightError(
            f"The content encoder in “{folder}” has other weights than those that this voice was "
            "trained with. Move that folder away, or put the voice's own encoder there."
        )


def resolve_encoder(choice: str, models: Path) -> EncoderSpec:
    """Resolve a catalogue name or a user's folder, which is copied so that it stays at hand."""
    if entry := encoders().get(choice if os.path.isdir(choice) else choice.lower()):
        return EncoderSpec(name=entry.name, layers=entry.layers)
    folder = Path(choice).expanduser()
    weights = next((folder / name for name in WEIGHT_FILES if (folder / name).is_file()), None)
    if weights is None or not (folder / "config.json").is_file():
        raise VoicewrightError(
            f"“{choice}” is not a content encoder. Choose auto, {', '.join(encoders())}, or a "
            f"folder that holds config.json and {' or '.join(WEIGHT_FILES)}. To use the files of "
            "an RVC or Applio install, run “voicewright weights --from FOLDER”."
        )
    last_layer = read_encoder_config(folder).num_hidden_layers
    name = f"custom-{sha256_of(weights)[:12]}"
    if not (models / name).is_dir():
        models.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tmp", dir=models) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            for source in (weights, folder / "config.json"):
                shutil.copyfile(source, staged / source.name)
            staged.rename(models / name)
    return EncoderSpec(name=name, layers=(last_layer,))


def read_encoder_config(folder: Path) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise DamagedDownload(folder, _EXPECTED) from error
    if config.model_type not in ("hubert", "wav2vec2") or math.prod(config.conv_stride) != _HOP:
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
