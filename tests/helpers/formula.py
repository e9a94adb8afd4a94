"""Files as the other projects write them, filled with formula-made weights."""

import functools
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from infer.engines.full.config import FullConfig
from infer.engines.full.network import meta_network
from infer.engines.full.voice import FullVoice
from infer.exchange.foreign_voice import generator_names
from infer.exchange.importing import import_files
from infer.options import ImportOptions
from infer.pretrained.foreign import foreign_name
from tests.compat.weights import tensor

COMPAT = Path(__file__).parents[1] / "compat"
INDEX = COMPAT / "vectors" / "added_IVF4_Flat_nprobe_1_formula_v2.index"
RVC_MANIFESTS = [path.stem for path in sorted(COMPAT.glob("manifests/rvc_v*"))]
SOVITS_MANIFESTS = [path.stem for path in sorted(COMPAT.glob("manifests/sovits*"))]
TINY_RVC = [1025, 32, 4, 4, 8, 2, 1, 3, 0, "1", [3], [[1, 3, 5]], [10, 10, 2, 2], 32]
TINY_RVC += [[16, 16, 4, 4], 3, 4, 40_000]


def manifest(name):
    return json.loads((COMPAT / "manifests" / f"{name}.json").read_text())


def vector(name):
    with np.load(COMPAT / "vectors" / f"{name}.npz") as stored:
        tensors = {key: torch.from_numpy(stored[key]) for key in stored if key != "meta"}
    return {key: t.float() if t.dtype == torch.float16 else t for key, t in tensors.items()}


def filled(shapes):
    return {name: torch.from_numpy(tensor(name, shape)) for name, shape in shapes.items()}


@functools.lru_cache(maxsize=2)
def state(name):
    return filled(manifest(name)["tensors"])


def voice_file(name):
    listed = manifest(name)
    weights = {n: t.half() for n, t in state(name).items() if not n.startswith("enc_q.")}
    return {"weight": weights, **{key: listed[key] for key in ("config", "version", "f0", "sr")}}


def checkpoint(tensors):
    return {"model": tensors, "iteration": 1, "learning_rate": 1e-4, "optimizer": None}


def tiny_config(**changes):
    fields = {
        "content_width": 768,
        "spectrogram_bins": 1025,
        "latent_channels": 4,
        "hidden_channels": 4,
        "feed_forward_channels": 8,
        "heads": 2,
        "attention_layers": 1,
        "feed_forward_kernel": 3,
        "decoder_channels": 32,
        "upsample_rates": (10, 10, 2, 2),
        "upsample_kernels": (16, 16, 4, 4),
        "residual_kernels": (3,),
        "residual_dilations": ((1, 3, 5),),
        "speaker_slots": 3,
        "speaker_width": 4,
    }
    return FullConfig(**fields | changes)


def tiny_state(config):
    names = generator_names(config)
    shapes = meta_network(config, 40_000).state_dict()
    return filled({foreign_name(name, names): t.shape for name, t in shapes.items()})


def tiny_voice_file(**changes):
    weights = {name: t.half() for name, t in tiny_state(tiny_config(**changes)).items()}
    return {"weight": weights, "config": list(TINY_RVC), "version": "v2", "f0": 1, "sr": "40k"}


def tiny_sovits_files(folder, **options):
    sizes = {"upsample_rates": (8, 8, 2, 2, 2), "upsample_kernels": (16, 16, 4, 4, 4)}
    config = tiny_config(
        family="sovits", flow_depth=4, takes_volume=True, predicts_pitch=True, **sizes
    )
    ours, settings = asdict(config), manifest("sovits_4.1_768_vol")["config"]
    settings["spk"] = {"Ann": 0, "Bea": 2}
    settings["model"] |= {
        "inter_channels": 4,
        "hidden_channels": 4,
        "filter_channels": 8,
        "n_layers": 1,
        "gin_channels": 4,
        "upsample_initial_channel": 32,
        "resblock_kernel_sizes": ours["residual_kernels"],
        "resblock_dilation_sizes": ours["residual_dilations"],
        **options,
    }
    model = saved(folder / "G_800.pth", checkpoint(tiny_state(config)))
    (folder / "config.json").write_text(json.dumps(settings))
    return [model, folder / "config.json"]


def saved(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(contents, path)
    return path


def imported(files, folder):
    import_files(files, folder / "voice.safetensors", ImportOptions(), folder, lambda words: None)
    return FullVoice.load(folder / "voice.safetensors")


def assert_matches(found, expected, tolerance=1e-4):
    """By the error that the vectors are specified with."""
    found = torch.as_tensor(found).detach()
    assert found.numel() == expected.numel()
    error = (found.reshape(expected.shape) - expected).abs().max() / expected.abs().max()
    assert error <= tolerance
