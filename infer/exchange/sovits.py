"""Read the checkpoints of so-vits-svc 4.0 and 4.1, with their config.json."""

import json
import re
from pathlib import Path
from typing import Any

from infer.engines.full.config import SOVITS, V1_WIDTH, FullConfig
from infer.exchange.foreign_voice import ForeignVoice, StatedEncoder, unsupported
from infer.exchange.rvc import residual_fields
from infer.pretrained.foreign import rename_weight_norm
from runtime.files.storage import read_settings
from runtime.messages import VoicewrightError

MARKER = "emb_uv.weight"
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "vocoder_name": ("nsf-hifigan",),
    "type_": ("hifi-gan",),
    "use_depthwise_conv": (False,),
    "use_transformer_flow": (False,),
    "flow_share_parameter": (False,),
}
_FIELDS = {
    "latent_channels": "inter_channels",
    "hidden_channels": "hidden_channels",
    "feed_forward_channels": "filter_channels",
    "heads": "n_heads",
    "attention_layers": "n_layers",
    "feed_forward_kernel": "kernel_size",
    "decoder_channels": "upsample_initial_channel",
    "upsample_rates": "upsample_rates",
    "upsample_kernels": "upsample_kernel_sizes",
    "residual_kernels": "resblock_kernel_sizes",
    "speaker_width": "gin_channels",
}


def read_checkpoint(stored: dict[str, Any], path: Path, config_path: Path | None) -> ForeignVoice:
    if config_path is None:
        raise VoicewrightError(
            "“{name}” is a so-vits-svc voice, which needs its config.json; import the two files "
            "together.",
            name=path.name,
        )
    tensors = rename_weight_norm(stored["model"])
    try:
        settings = json.loads(read_settings(config_path))
        model, data = settings["model"], settings["data"]
        for option, allowed in _SUPPORTED.items():
            if model.get(option, allowed[0]) not in allowed:
                raise unsupported(path, f"{option} = {str(model[option])[:40]}")
        config = FullConfig(
            family=SOVITS,
            content_width=tensors["pre.weight"].shape[1],
            spectrogram_bins=data["filter_length"] // 2 + 1,
            flow_depth=model.get("n_flow_layer", 4),
            speaker_slots=len(tensors["emb_g.weight"]),
            takes_volume="emb_vol.weight" in tensors or bool(model.get("vol_embedding")),
            predicts_pitch="f0_decoder.proj.weight" in tensors,
            **residual_fields(model["resblock"], model["resblock_dilation_sizes"]),
            **{ours: model[theirs] for ours, theirs in _FIELDS.items()},
        )
        step = re.fullmatch(r"G_(\d{1,9})", path.stem)
        return ForeignVoice(
            path=path,
            tensors=tensors,
            config=config,
            sample_rate=int(data["sampling_rate"]),
            speakers={name: int(row) for name, row in (settings.get("spk") or {"0": 0}).items()},
            steps=int(step[1]) if step else 0,
            encoder=_stated_encoder(settings, config.content_width, path),
        )
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise VoicewrightError(
            "“{config}” is damaged or does not belong to “{name}”; use the config.json that came "
            "with this voice.",
            config=config_path.name,
            name=path.name,
        ) from error


def _stated_encoder(settings: dict[str, Any], width: int, path: Path) -> StatedEncoder:
    """Return the config's encoder. Raise ValueError if its width is not that of the weights."""
    projected = settings["data"].get("contentvec_final_proj")
    if projected not in (None, width == V1_WIDTH):
        raise ValueError("another projection")
    if (name := settings["model"].get("speech_encoder")) is None:
        return StatedEncoder()
    if not (contentvec := re.fullmatch(r"vec(256|768)l(9|12)(-onnx)?", str(name))):
        raise unsupported(path, f"speech_encoder = {str(name)[:40]}")
    if int(contentvec[1]) != width:
        raise ValueError("another width")
    return StatedEncoder(layer=int(contentvec[2]))
