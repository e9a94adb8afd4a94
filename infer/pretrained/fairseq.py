"""Turn RVC's hubert_base.pt into the layout of transformers, without fairseq."""

from itertools import count, takewhile
from pathlib import Path

import torch
import transformers
from safetensors.torch import save
from torch import Tensor, nn

from infer.pretrained import foreign
from runtime.files.storage import atomic_path
from runtime.messages import VoicewrightError

_TRAINING_LEFTOVERS = ("fairseq.data.dictionary.Dictionary", "argparse.Namespace")
_HEAD_WIDTH = 64


def convert_hubert(path: Path, folder: Path) -> None:
    """Turn RVC's hubert_base.pt into the layout of transformers, without fairseq."""
    try:
        stored = foreign.rename_weight_norm(
            foreign.read_torch_file(path, _TRAINING_LEFTOVERS)["model"]
        )
        stored.pop("label_embs_concat", None)
        config = _infer_config(stored)
        stored["mask_emb"] = torch.zeros(config.hidden_size)  # Only pretraining reads it.
        with torch.device("meta"):
            network = transformers.HubertModel(config)
            network.final_proj = nn.Linear(config.hidden_size, len(stored["final_proj.bias"]))
    except (AttributeError, KeyError, IndexError, ValueError) as error:
        raise VoicewrightError(
            f"“{path.name}” is not a HuBERT model; get the file again from its source."
        ) from error
    weights = foreign.take_weights(network, stored, foreign.FAIRSEQ_NAMES, path, "HuBERT")
    # The config comes last, because it marks the folder as complete.
    for name, content in (
        ("model.safetensors", save({n: t.contiguous() for n, t in weights.items()})),
        ("config.json", config.to_json_string().encode()),
    ):
        with atomic_path(folder / name) as temporary:
            temporary.write_bytes(content)


def _infer_config(stored: dict[str, Tensor]) -> transformers.HubertConfig:
    def numbered(pattern: str) -> list[Tensor]:
        names = takewhile(stored.__contains__, map(pattern.format, count()))
        return [stored[name] for name in names]

    front = numbered("feature_extractor.conv_layers.{}.0.weight")
    layers = numbered("encoder.layers.{}.fc1.weight")
    width, group_width, reach = stored["encoder.pos_conv.0.weight_v"].shape
    return transformers.HubertConfig(
        hidden_size=width,
        num_hidden_layers=len(layers),
        num_attention_heads=max(1, width // _HEAD_WIDTH),
        intermediate_size=len(layers[0]),
        conv_dim=[len(weight) for weight in front],
        num_conv_pos_embeddings=reach,
        num_conv_pos_embedding_groups=width // group_width,
    )
