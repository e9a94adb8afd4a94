"""Read other projects' weight files without running their code, and map their tensors to ours."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from runtime.messages import VoicewrightError

# Twice a discriminator with its optimiser, the largest file that these projects write.
_MAX_BYTES = 3 * 1024**3
# Weights barely compress.
_MAX_RATIO, _HARMLESS_BYTES = 20, 200 * 1024**2
# Every rule is applied, in order, to each name.
Names = tuple[tuple[str, Any], ...]
RMVPE_NAMES: Names = (
    (r"\.body\.", ".conv."),
    (r"^input_norm", "unet.encoder.bn"),
    (r"^down\.(\d+)", r"unet.encoder.layers.\1.conv"),
    (r"^middle\.(\d+)", r"unet.intermediate.layers.\1.conv"),
    (r"^enlarge\.(\d+)", r"unet.decoder.layers.\1.conv1"),
    (r"^up\.(\d+)", r"unet.decoder.layers.\1.conv2"),
    (r"^reduce", "cnn"),
    (r"^gru", "fc.0.gru"),
    (r"^out", "fc.1"),
)
# From transformers' HuBERT, which is what we run, to fairseq's.
FAIRSEQ_NAMES: Names = (
    (r"\.parametrizations\.weight\.original0$", ".weight_g"),
    (r"\.parametrizations\.weight\.original1$", ".weight_v"),
    (r"(conv_layers\.\d+)\.conv\.", r"\1.0."),
    (r"(conv_layers\.0)\.layer_norm\.", r"\1.2."),
    (r"^feature_projection\.layer_norm", "layer_norm"),
    (r"^feature_projection\.projection", "post_extract_proj"),
    (r"pos_conv_embed\.conv", "pos_conv.0"),
    (r"\.attention\.", ".self_attn."),
    (r"^(encoder\.layers\.\d+)\.layer_norm", r"\1.self_attn_layer_norm"),
    (r"feed_forward\.intermediate_dense", "fc1"),
    (r"feed_forward\.output_dense", "fc2"),
    (r"^masked_spec_embed", "mask_emb"),
)


def read_torch_file(path: Path, ignored_classes: Sequence[str] = ()) -> dict[Any, Any]:
    """Load only tensors and plain values. Each of `ignored_classes` becomes an empty shell."""
    stand_ins: list[Any] = [(type("Inert", (_Inert,), {}), name) for name in ignored_classes]
    with path.open("rb") as file:
        try:
            if zipfile.is_zipfile(file):
                _refuse_absurd_size(zipfile.ZipFile(file), path)
            file.seek(0)
            with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # They are about pickle protocols.
                stored = torch.load(file, map_location="cpu", weights_only=True)
        except (VoicewrightError, MemoryError):
            raise
        except Exception as error:  # A cut-off file can fail in a dozen ways.
            raise _unreadable(path, error) from error
    if not isinstance(stored, dict):
        raise _unreadable(path, None)
    return stored


def foreign_name(name: str, names: Names) -> str:
    for pattern, replacement in names:
        name = re.sub(pattern, replacement, name)
    return name


def rename_weight_norm(stored: Mapping[Any, Any]) -> dict[str, Tensor]:
    """Return the tensors, with weight norm under its older names, which RVC reads."""
    return {
        foreign_name(name, FAIRSEQ_NAMES[:2]): tensor
        for name, tensor in stored.items()
        if isinstance(name, str) and isinstance(tensor, Tensor)
    }


def take_weights(
    network: nn.Module, stored: Mapping[Any, Any], names: Names, path: Path, what: str
) -> dict[str, Tensor]:
    """Return the whole state under our names. Nothing may be missing, misshapen or left over."""

    def refusal(problem: str) -> VoicewrightError:
        return VoicewrightError(
            "“{name}” does not fit {what}: {problem}; get the file again from its source.",
            name=path.name,
            what=what,
            problem=problem,
        )

    unused, weights = rename_weight_norm(stored), {}
    for name, expected in network.state_dict().items():
        theirs = foreign_name(name, names)
        tensor = unused.pop(theirs, None)
        # Only training reads these counters. In the published RMVPE, some overflowed float16.
        if name.endswith("num_batches_tracked"):
            weights[name] = torch.zeros((), dtype=expected.dtype)
            continue
        if tensor is None:
            raise refusal(f"it lacks the tensor {theirs}")
        # Other projects store the period discriminators' kernels with a last axis of 1.
        if tensor.shape not in (expected.shape, (*expected.shape, 1)):
            raise refusal(f"{theirs} is {list(tensor.shape)}, not {list(expected.shape)}")
        if tensor.is_floating_point() != expected.is_floating_point() or not _is_usable(tensor):
            raise refusal(f"{theirs} holds broken numbers, as after a training run that failed")
        weights[name] = tensor.detach().reshape(expected.shape).clone()
    if unused:
        raise refusal(f"it has layers that are not supported, such as {next(iter(unused))[:60]}")
    return weights


class _Inert:
    """This takes the place of a class that a file names but that we have no use for."""

    def __init__(self, *arguments: object) -> None:
        pass


def _refuse_absurd_size(archive: zipfile.ZipFile, path: Path) -> None:
    most = min(_MAX_BYTES, max(_HARMLESS_BYTES, _MAX_RATIO * path.stat().st_size))
    if (size := sum(member.file_size for member in archive.infolist())) > most:
        raise VoicewrightError(
            "“{name}” would unpack to {size} GB, more than such a model can; get the file again "
            "from its source.",
            name=path.name,
            size=f"{size / 1e9:.2g}",
        )


def _unreadable(path: Path, error: Exception | None) -> VoicewrightError:
    named = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL ([\w.]+)", str(error))
    if named:
        return VoicewrightError(
            "“{name}” was not opened, because it names Python code ({code}) that could harm this "
            "computer; ask its author for a plain model file.",
            name=path.name,
            code=named[1][:60],
        )
    return VoicewrightError(
        "“{name}” is cut short, damaged or not a model file; download or copy it again.",
        name=path.name,
    )


def _is_usable(tensor: Tensor) -> bool:
    return not (tensor.is_meta or tensor.is_sparse) and bool(tensor.isfinite().all())
