"""Stand-ins for the published weights: made-up numbers, in each file's own keys and dtypes.

The layouts are second-hand, from the loaders and notes of shirohata/rvc-embedders-onnx, RVC,
Applio and so-vits-svc. `SIZES` are the published files' own, and tie the dtypes to them.
"""

import io
import json
import math
import re
import sys
import types
from unittest import mock

import torch

from infer.pretrained.catalogue import catalogue
from tests.helpers import formula, songs

SIZES = {
    "rmvpe.pt": 181_184_272,
    "hubert_base/pytorch_model.bin": 189_206_711,
    "Resources/embedders/contentvec/pytorch_model.bin": 378_342_945,
    "Resources/embedders/spin/pytorch_model.bin": 378_356_791,
    "Resources/embedders/spin-v2/pytorch_model.bin": 378_356_791,
    "Resources/embedders/chinese_hubert_base/pytorch_model.bin": 377_552_987,
    "Resources/embedders/japanese_hubert_base/pytorch_model.bin": 377_554_841,
    "Resources/embedders/korean_hubert_base/pytorch_model.bin": 377_554_841,
    "pretrained_v2/f0G32k.pth": 73_950_049,
    "pretrained_v2/f0G40k.pth": 73_106_273,
    "pretrained_v2/f0G48k.pth": 75_465_569,
    "pretrained_v2/f0D40k.pth": 142_875_703,
    "pretrained/f0G32k.pth": 72_795_627,
    "pretrained/f0G40k.pth": 72_909_665,
    "pretrained/f0G48k.pth": 73_008_619,
    "pretrained/f0D40k.pth": 109_978_943,
}
_CONTENTVEC = {
    "architectures": ["HubertModelWithFinalProj"],
    "torch_dtype": "float32",
    "transformers_version": "4.27.3",
    "mask_time_prob": 0.05,
}
_PLAIN_HUBERT = _CONTENTVEC | {"architectures": ["HubertModel"]}
# By the folder on the hub: the config, and whether weight norm has torch's newer spelling.
ENCODERS = {
    "hubert_base": (
        _CONTENTVEC
        | {"torch_dtype": "float16", "transformers_version": "4.49.0", "mask_time_prob": 0.8}
        | {"layerdrop": 0.05, "feat_proj_dropout": 0.1, "conv_pos_batch_norm": False},
        True,
    ),
    "contentvec": (_CONTENTVEC, False),
    "spin": (_CONTENTVEC | {"transformers_version": "4.44.2"}, True),
    "spin-v2": (_CONTENTVEC | {"transformers_version": "4.55.0"}, True),
    "chinese_hubert_base": (_PLAIN_HUBERT | {"transformers_version": "4.20.0.dev0"}, False),
    "japanese_hubert_base": (_PLAIN_HUBERT | {"transformers_version": "4.28.1"}, False),
    "korean_hubert_base": (_PLAIN_HUBERT, False),
}


def hollow(shapes):
    """For tests of the layout alone. Each tensor repeats one number, which takes no room."""
    return {name: torch.full([1] * len(s), 0.5).expand(s) for name, s in shapes.items()}


def _in_dtype(state, dtype):
    def cast(tensor):
        is_hollow = tensor.numel() > 1 and tensor.untyped_storage().nbytes() <= 4
        first = tensor[(slice(1),) * tensor.dim()]
        return first.to(dtype).expand(tensor.shape) if is_hollow else tensor.to(dtype)

    return {name: cast(tensor) for name, tensor in state.items()}


def rmvpe(fill=formula.filled):
    """It was halved as a whole, so BatchNorm's counters are float16 too, and some overflowed."""
    state = _in_dtype(fill(formula.manifest("rmvpe")["tensors"]), torch.float16)
    for number, name in enumerate(n for n in state if n.endswith("num_batches_tracked")):
        state[name] = torch.tensor(20_000.0 if number % 2 else math.inf, dtype=torch.float16)
    return state


def base(version, file, fill=formula.filled):
    """A generator or a discriminator: float16, and without the optimiser."""
    pitch, part, rate = re.fullmatch(r"(f0)?([GD])(\d+k)\.pth", file).groups()
    name = f"rvc_{version}_{rate}_f0" if part == "G" else f"rvc_discriminator_{version}"
    shapes = formula.manifest(name)["tensors"]
    if not pitch:
        shapes = {n: s for n, s in shapes.items() if not re.search("pitch|m_source|noise_conv", n)}
    return {"model": _in_dtype(fill(shapes), torch.float16), "iteration": 1, "learning_rate": 1e-4}


def encoder(folder, fill=formula.filled):
    """Its config, and its weights."""
    changes, respelt = ENCODERS[folder]
    listed = formula.manifest("contentvec")
    state = _in_dtype(fill(listed["tensors"]), getattr(torch, changes["torch_dtype"]))
    if changes["architectures"] == ["HubertModel"]:
        del state["final_proj.weight"], state["final_proj.bias"]
    return listed["config"] | changes, newer_spelling(state) if respelt else state


def newer_spelling(state):
    endings = {"weight_g": "original0", "weight_v": "original1"}
    return {
        re.sub(r"weight_[gv]$", lambda old: f"parametrizations.weight.{endings[old[0]]}", name): t
        for name, t in state.items()
    }


def fairseq_hubert(state):
    """hubert_base.pt, from weights in the layout of transformers. It names a class of fairseq."""
    module = types.ModuleType("fairseq.data.dictionary")
    module.Dictionary = type("Dictionary", (), {"__module__": module.__name__})
    dictionary = module.Dictionary()
    dictionary.symbols = ["<s>"]
    model = {_fairseq_name(name): tensor for name, tensor in state.items()}
    contents = {
        "args": None,
        "cfg": {"model": {"_name": "hubert", "final_dim": 256}, "task": {"normalize": False}},
        "model": model | {"label_embs_concat": torch.ones(504, 256)},
        "task_state": {"dictionaries": [dictionary]},
    }
    packages = dict.fromkeys(("fairseq", "fairseq.data", module.__name__), module)
    with mock.patch.dict(sys.modules, packages):
        return packed(contents)


def _fairseq_name(name):
    """Written apart from the product's own table."""
    for ours, theirs in {
        "parametrizations.weight.original0": "weight_g",
        "parametrizations.weight.original1": "weight_v",
        "pos_conv_embed.conv": "pos_conv.0",
        "conv_layers.0.layer_norm": "conv_layers.0.2",
        ".conv.weight": ".0.weight",
        "feature_projection.projection": "post_extract_proj",
        "feature_projection.": "",
        ".attention.": ".self_attn.",
        "feed_forward.intermediate_dense": "fc1",
        "feed_forward.output_dense": "fc2",
        "masked_spec_embed": "mask_emb",
    }.items():
        name = name.replace(ours, theirs)
    in_a_layer = name.startswith("encoder.layers")
    return name.replace(".layer_norm", ".self_attn_layer_norm") if in_a_layer else name


def contents(path, fill=formula.filled):
    """What the file at that path of a repository holds. There is none for an unknown file."""
    folder, _, file = path.rpartition("/")
    if file == "rmvpe.pt":
        return rmvpe(fill)
    if file.endswith(".pth"):
        return base("v2" if folder.endswith("_v2") else "v1", file, fill)
    config, state = encoder(folder.rpartition("/")[2] or "contentvec", fill)
    return {"config.json": config, "pytorch_model.bin": state}[file]


def packed(stored):
    torch.save(stored, file := io.BytesIO())
    return file.getvalue()


def publish(hub, name, source=None, fill=formula.filled):
    """Put an entry of the catalogue on the local hub, at the commit that is pinned."""
    entry = catalogue()[name]
    source = source or entry.sources[0]
    for path in map(source.path_of, entry.files):
        hub.files[f"/{source.repo}/resolve/{source.revisions[0]}/{path}"] = _body(path, fill)


def _body(path, fill):
    if path.endswith(".onnx"):
        return songs.band_splitter(path)
    if path.endswith(".safetensors"):
        return songs.tiny_htdemucs()
    if path.endswith(".json"):
        return json.dumps(contents(path, hollow), indent=2).replace("\n", "\r\n").encode()
    return packed(contents(path, fill))
