"""Read the voices and checkpoints of RVC, Applio and their forks, and lay out ours as theirs."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from infer.audio.grid import FRAME_RATE
from infer.engines.full.config import V1_WIDTH, FullConfig, preset_rates, preset_settings
from infer.engines.full.voice import FullVoice
from infer.exchange import foreign_voice
from infer.exchange.foreign_voice import ForeignVoice, StatedEncoder, generator_names
from infer.pretrained.foreign import foreign_name, rename_weight_norm
from runtime.messages import VoicewrightError

_CONTENT_IN, _PITCH_IN = "enc_p.emb_phone.weight", "enc_p.emb_pitch.weight"
_SPEAKERS, _POSTERIOR_IN, _SOURCE_IN = "emb_g.weight", "enc_q.pre.weight", "dec.noise_convs"
# RVC's `config` list. The entries that start with _ are not fields of ours.
_CONFIG_LIST = (
    *("spectrogram_bins", "_segment", "latent_channels", "hidden_channels"),
    *("feed_forward_channels", "heads", "attention_layers", "feed_forward_kernel", "_dropout"),
    *("_block_kind", "residual_kernels", "residual_dilations", "upsample_rates"),
    *("decoder_channels", "upsample_kernels", "speaker_slots", "speaker_width", "_sample_rate"),
)
# ddPn08's trainer puts the content's width here.
_EXTRA_ENTRY = 17
# The keys by which forks mark another network, and the values that mean RVC's own.
_STANDARD = {
    "vocoder": ("hifi-gan", "default"),
    "architecture": ("rvc",),
    "version": ("v1", "v2"),
    "energy": (),
    "vits2_mode": (),
    "v3_mode": (),
}
_MALFORMED = (AttributeError, IndexError, KeyError, TypeError, ValueError)


def read_voice(stored: dict[str, Any], path: Path) -> ForeignVoice:
    for key, standard in _STANDARD.items():
        value = stored.get(key)
        if isinstance(value, str | int) and value and str(value).lower() not in standard:
            feature = f"the option {key}" if value is True else f"the {key} {str(value)[:40]}"
            raise foreign_voice.unsupported(path, feature)
    try:
        tensors, entries = rename_weight_norm(stored["weight"]), list(stored["config"])
        if len(entries) == len(_CONFIG_LIST) + 1:
            del entries[_EXTRA_ENTRY]
        listed = dict(zip(_CONFIG_LIST, entries, strict=True))
        fields = {name: value for name, value in listed.items() if name[0] != "_"}
        fields |= residual_fields(listed["_block_kind"], listed["residual_dilations"])
        config = FullConfig(**fields | _infer_sizes(tensors))
        rate = listed["_sample_rate"]
        rate = int(rate[:-1]) * 1000 if isinstance(rate, str) else int(rate)
        if config.hop * FRAME_RATE != rate:
            raise ValueError("not 100 frames a second")
        return ForeignVoice(
            path=path,
            tensors=tensors,
            config=config,
            sample_rate=rate,
            speakers=_speakers(stored, config.speaker_slots),
            steps=foreign_voice.whole_number(stored.get("step")),
            encoder=StatedEncoder.read(stored),
            pooled_rows=foreign_voice.whole_number(stored.get("pooled_rows")),
        )
    except _MALFORMED as error:
        raise foreign_voice.unusable_settings(path) from error


def read_checkpoint(stored: dict[str, Any], path: Path) -> tuple[ForeignVoice, dict[str, Any]]:
    """Return a checkpoint's voice and preset settings. It states no sizes, so its shapes decide."""
    try:
        tensors = rename_weight_norm(stored["model"])
        measured = _infer_sizes(tensors)
        if "dec.ups.0.weight_v" not in tensors or not any("resblocks" in n for n in tensors):
            raise foreign_voice.unsupported(path, "a vocoder other than HiFi-GAN")
        layouts = {
            rate: settings
            for preset in ("v1", "v2")
            for rate in preset_rates(preset)
            if _has_layout(tensors, (settings := preset_settings(preset, rate))["network"], rate)
        }
        [(rate, settings)] = layouts.items()
        config, encoder = FullConfig(**settings["network"] | measured), StatedEncoder.read(stored)
    except _MALFORMED as error:
        raise foreign_voice.unusable_settings(path) from error
    model = ForeignVoice(
        path=path,
        tensors=tensors,
        config=config,
        sample_rate=rate,
        speakers={str(row): row for row in range(config.speaker_slots)},
        steps=0,
        encoder=encoder,
    )
    return model, settings


def residual_fields(block_kind: object, dilations: Any) -> dict[str, Any]:
    paired = str(block_kind) == "1"
    used = [each[: 3 if paired else 2] for each in dilations]
    return {"paired_residuals": paired, "residual_dilations": used}


def version_of(config: FullConfig) -> str:
    return "v1" if config.content_width == V1_WIDTH else "v2"


def voice_contents(voice: FullVoice, name: str) -> dict[str, Any]:
    """Return what to save as RVC's .pth. RVC silently ignores names that it does not know."""
    config, header, names = voice.config, voice.header, generator_names(voice.config)
    weights = {foreign_name(n, names): t.to(torch.float16) for n, t in voice.weights.items()}
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise VoicewrightError(
            f"“{name}” has weights too large for RVC's half precision; export it as native."
        )
    fields = vars(config) | {
        "_segment": 32,
        "_dropout": 0,
        "_block_kind": "1" if config.paired_residuals else "2",
        "_sample_rate": header.sample_rate,
    }
    contents = {
        "weight": weights,
        "config": [_as_lists(fields[entry]) for entry in _CONFIG_LIST],
        "version": version_of(config),
        "f0": int(config.pitched),
        "sr": f"{header.sample_rate // 1000}k",
        "info": f"{header.steps} steps",
        "step": header.steps,
        "speakers_id": len(header.speakers),
        "pooled_rows": len(voice.retrieval_vectors) * header.pooled,
    }
    contents |= {"author": header.card.author} if header.card.author else {}
    # Only Applio writes this key, and only Applio's v1 voices read layer 12.
    return contents | ({"embedder_model": "contentvec"} if header.encoder.layers == (12,) else {})


def _speakers(stored: dict[str, Any], slots: int) -> dict[str, int]:
    """Return speakers' rows. Applio counts them, ddPn08 names them, and RVC records neither."""
    if named := stored.get("speaker_info"):
        return {str(name): int(row) for row, name in named.items()}
    count = (
        max(1, foreign_voice.whole_number(stored["speakers_id"]))
        if "speakers_id" in stored
        else None
    )
    return {str(row): row for row in range(slots)[:count]}


def _as_lists(value: Any) -> Any:
    return list(map(_as_lists, value)) if isinstance(value, tuple) else value


def _infer_sizes(tensors: dict[str, Tensor]) -> dict[str, Any]:
    """Read config fields from the tensors, which are right where a file's own labels may not be."""
    return {
        "content_width": tensors[_CONTENT_IN].shape[1],
        "pitched": _PITCH_IN in tensors,
        "speaker_slots": len(tensors[_SPEAKERS]),
    }


def _has_layout(tensors: dict[str, Tensor], network: dict[str, Any], sample_rate: int) -> bool:
    kernels = network["upsample_kernels"]
    upsamples = (tensors.get(f"dec.ups.{stage}.weight_v") for stage in range(len(kernels) + 1))
    posterior, source = tensors.get(_POSTERIOR_IN), tensors.get(f"{_SOURCE_IN}.0.weight")
    source_stride = sample_rate // FRAME_RATE // network["upsample_rates"][0]
    return (
        [weight.shape[2] for weight in upsamples if weight is not None] == list(kernels)
        and (posterior is None or posterior.shape[1] == network["spectrogram_bins"])
        and (source is None or source.shape[2] == 2 * source_stride)
    )
