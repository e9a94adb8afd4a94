"""Hold what another project's file says about its voice, and map its tensors to Full's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from infer.audio.grid import is_playable
from infer.engines.full.config import MAX_FRAME_RATE, SOVITS, V1_WIDTH, FullConfig
from infer.engines.full.network import meta_network
from infer.features.content import resolve_encoder
from infer.pretrained.catalogue import CONTENTVEC, encoders
from infer.pretrained.foreign import Names, take_weights
from infer.voice import EncoderSpec
from runtime.messages import Message, VoicewrightError

_WEIGHT_NORM: Names = ((r"\.gain$", ".weight_g"), (r"\.direction$", ".weight_v"))
_GATED_STACK: Names = (
    (r"stack\.speaker_in", "enc.cond_layer"),
    (r"stack\.gates", "enc.in_layers"),
    (r"stack\.mixes", "enc.res_skip_layers"),
)
_TRANSFORMER: Names = (
    (r"_norm\.weight$", "_norm.gamma"),
    (r"_norm\.bias$", "_norm.beta"),
    (r"attention\.(?:(q)uery|(k)ey|(v)alue|(o)ut)\.", r"attention.conv_\1\2\3\4."),
    (r"attention\.distance_(?:(k)eys|(v)alues)", r"attention.emb_rel_\1\2"),
    (r"predictor\.layers\.(\d+)\.attention\.", r"predictor.decoder.self_attn_layers.\1."),
    (r"predictor\.layers\.(\d+)\.attention_norm", r"predictor.decoder.norm_layers_0.\1"),
    (r"predictor\.layers\.(\d+)\.feed_forward_norm", r"predictor.decoder.norm_layers_1.\1"),
    (r"predictor\.layers\.", "predictor.decoder.ffn_layers."),
    (r"prior\.layers\.(\d+)\.attention\.", r"enc_p.encoder.attn_layers.\1."),
    (r"prior\.layers\.(\d+)\.attention_norm", r"enc_p.encoder.norm_layers_1.\1"),
    (r"prior\.layers\.(\d+)\.feed_forward_norm", r"enc_p.encoder.norm_layers_2.\1"),
    (r"prior\.layers\.", "enc_p.encoder.ffn_layers."),
    (r"\.widen\.", ".conv_1."),
    (r"\.narrow\.", ".conv_2."),
)
_GENERATOR: Names = (
    *_WEIGHT_NORM,
    *_GATED_STACK,
    *_TRANSFORMER,
    (r"^speakers", "emb_g"),
    (r"^prior\.out", "enc_p.proj"),
    (r"^(flow\.\d+)\.entry", r"\1.pre"),
    (r"^(flow\.\d+)\.out", r"\1.post"),
    # In their files, the odd-numbered flows are flips, which have no weights.
    (r"^flow\.(\d+)", lambda found: f"flow.flows.{2 * int(found[1])}"),
    (r"^source\.merge", "dec.m_source.l_linear"),
    (r"^decoder\.entry", "dec.conv_pre"),
    (r"^decoder\.speaker_in", "dec.cond"),
    (r"^decoder\.upsamples", "dec.ups"),
    (r"^decoder\.source_ins", "dec.noise_convs"),
    (r"^decoder\.blocks", "dec.resblocks"),
    (r"^decoder\.out", "dec.conv_post"),
)
_PAIRED_RESIDUALS: Names = ((r"\.dilated\.", ".convs1."), (r"\.plain\.", ".convs2."))
_SINGLE_RESIDUALS: Names = ((r"\.dilated\.", ".convs."),)
_RVC_PRIOR: Names = (
    (r"^prior\.content_in", "enc_p.emb_phone"),
    (r"^prior\.pitch_in", "enc_p.emb_pitch"),
)
_SOVITS_PRIOR: Names = (
    (r"^enc_p\.encoder", "enc_p.enc_"),
    (r"^prior\.content_in", "pre"),
    (r"^prior\.voiced_in", "emb_uv"),
    (r"^prior\.volume_in", "emb_vol"),
    (r"^prior\.pitch_in", "enc_p.f0_emb"),
    (r"^prior\.predictor\.speaker_in", "f0_decoder.cond"),
    (r"^prior\.predictor\.contour_in", "f0_decoder.f0_prenet"),
    (r"^prior\.predictor\.mix", "f0_decoder.prenet"),
    (r"^prior\.predictor\.out", "f0_decoder.proj"),
    (r"^prior\.predictor", "f0_decoder"),
)
POSTERIOR_PREFIX = "enc_q."
POSTERIOR_NAMES: Names = (
    *_WEIGHT_NORM,
    *_GATED_STACK,
    (r"^entry", "pre"),
    (r"^out", "proj"),
    (r"^", POSTERIOR_PREFIX),
)
DISCRIMINATOR_PREFIX = "discriminators."
DISCRIMINATOR_NAMES: Names = (
    *_WEIGHT_NORM,
    (r"\.layers\.", ".convs."),
    (r"\.out\.", ".conv_post."),
    (r"^", DISCRIMINATOR_PREFIX),
)

# Applio's, ddPn08's and w-okada's.
_NAME_KEYS = ("embedder_model", "embedder_name", "embedder")
_LAYER_KEYS = ("embedder_output_layer", "embOutputLayer")
# A fork that we have not met will probably use one of these words too.
_ABOUT_ENCODER = re.compile(r"embedder|encoder|hubert|contentvec|output_?layer", re.IGNORECASE)
_ALIASES = {
    "hubert-base": CONTENTVEC,  # RVC's hubert_base.pt is ContentVec.
    "hubert-base-japanese": "japanese-hubert-base",
    "spin-v1": "spin",
    "spin-base": "spin",
}
_V1_LAYER, _BASE_LAYERS = 9, 12

_MAX_PARAMETERS, _HARMLESS_PARAMETERS = 500_000_000, 60_000_000


def generator_names(config: FullConfig) -> Names:
    residuals = _PAIRED_RESIDUALS if config.paired_residuals else _SINGLE_RESIDUALS
    return (*_GENERATOR, *residuals, *(_SOVITS_PRIOR if config.family == SOVITS else _RVC_PRIOR))


@dataclass(frozen=True, kw_only=True)
class StatedEncoder:
    """This is what a file says about its content encoder. Each fork of RVC has its own keys."""

    # A name in the catalogue, or whatever else the file says. None if it says nothing.
    name: str | None = None
    layer: int | None = None
    # Applio's 256-wide voices read the last layer, and all others the ninth.
    is_from_applio: bool = False

    @staticmethod
    def read(fields: Mapping[Any, Any]) -> "StatedEncoder":
        """Read a file's fields. Raise ValueError for a non-numeric layer or conflicting ones."""
        said = {str(key): value for key, value in fields.items() if value is not None}
        names = {_canonical_name(str(said[key])) for key in _NAME_KEYS if said.get(key)}
        unknown = (key for key in said if key not in (*_NAME_KEYS, *_LAYER_KEYS))
        for key in filter(_ABOUT_ENCODER.search, unknown):
            if isinstance(value := said[key], str | int) and value:
                known = _canonical_name(str(value))
                names.add(known if known in encoders() else f"{key} = {value}")
        [layer] = {int(str(said[key])) for key in _LAYER_KEYS if key in said} or [None]
        return StatedEncoder(
            name=" and ".join(sorted(names)) or None,
            layer=layer,
            is_from_applio=_NAME_KEYS[0] in fields,
        )

    def spec(self, width: int, chosen: str | None, voice: Path, models: Path) -> EncoderSpec:
        """Return the encoder for a voice of that width. The user's choice replaces the name."""
        # A path that a file names is shown but never opened.
        if chosen is None and self.name not in (None, *encoders()):
            raise VoicewrightError(
                "“{name}” was trained with its author's own content encoder ({encoder}); get that "
                "folder too, and give it with --encoder.",
                name=voice.name,
                encoder=str(self.name)[:120],
            )
        spec = resolve_encoder(chosen or self.name or CONTENTVEC, models)
        layer, projected = spec.layers[-1], width == V1_WIDTH
        if self.layer is not None:
            count = _BASE_LAYERS if spec.name in encoders() else layer
            if not 1 <= (layer := self.layer) <= count:
                raise VoicewrightError(
                    "“{name}” reads layer {layer} of its content encoder, and {encoder} has "
                    "{count}; give the encoder that it was trained with, with --encoder.",
                    name=voice.name,
                    layer=layer,
                    encoder=spec.name,
                    count=count,
                )
        elif projected:
            layer = _BASE_LAYERS if self.is_from_applio else _V1_LAYER
        return replace(spec, layers=(layer,), projected=projected)


def _canonical_name(stated: str) -> str:
    # ddPn08's trainer adds the width to the name.
    name = stated.strip().lower().replace("_", "-").removesuffix("768")
    return _ALIASES.get(name) or (name if name in encoders() else stated)


@dataclass(frozen=True, kw_only=True)
class ForeignVoice:
    path: Path
    tensors: dict[str, Tensor]
    config: FullConfig
    sample_rate: int
    speakers: dict[str, int]
    steps: int
    encoder: StatedEncoder
    # Our own exports state the size of their index, so that it is not pooled a second time.
    pooled_rows: int = 0

    def __post_init__(self) -> None:
        rows = self.speakers.values()
        if not is_playable(self.sample_rate) or self.sample_rate > MAX_FRAME_RATE * self.config.hop:
            raise ValueError("not a sample rate")
        if not rows or not all(0 <= row < self.config.speaker_slots for row in rows):
            raise ValueError("not a list of speakers")

    def weights(self) -> dict[str, Tensor]:
        network = meta_network(self.config, self.sample_rate)
        # A tensor can state any shape over a single stored number, so the file's size counts too.
        most = min(_MAX_PARAMETERS, max(_HARMLESS_PARAMETERS, self.path.stat().st_size))
        if sum(parameter.numel() for parameter in network.parameters()) > most:
            raise unusable_settings(self.path)
        own = {n: t for n, t in self.tensors.items() if not n.startswith(POSTERIOR_PREFIX)}
        names = generator_names(self.config)
        return take_weights(network, own, names, self.path, Message("its own settings"))


def unusable_settings(path: Path) -> VoicewrightError:
    return VoicewrightError(
        "“{name}” does not describe a network of RVC or so-vits-svc; get the file again from its "
        "source.",
        name=path.name,
    )


def unsupported(path: Path, feature: str) -> VoicewrightError:
    return VoicewrightError(
        "“{name}” uses {feature}, which Voicewright cannot run; ask its author for a version "
        "with the standard settings.",
        name=path.name,
        feature=feature,
    )


def whole_number(value: object) -> int:
    """Return a positive int as it is, and 0 for anything else: such fields are only descriptive."""
    return value if type(value) is int and value > 0 else 0
