"""Define and check the sizes of a Full network, and read its presets."""

import math
from dataclasses import dataclass
from typing import Any

from infer.pretrained.catalogue import CONTENTVEC
from infer.voice import VoiceHeader
from runtime.bundled import reading_config
from runtime.validation import parse_settings

RVC, SOVITS = "rvc", "sovits"
V1_WIDTH, V2_WIDTH = 256, 768

# Configs come from files that people share. These lie far above any real one.
_MAX_CHANNELS, _MAX_LAYERS, _MAX_REACH = 8192, 32, 128
MAX_FRAME_RATE = 400


@dataclass(frozen=True, kw_only=True)
class FullConfig:
    family: str = RVC
    content_width: int
    pitched: bool = True
    spectrogram_bins: int
    latent_channels: int
    hidden_channels: int
    feed_forward_channels: int
    heads: int
    attention_layers: int
    feed_forward_kernel: int
    flow_depth: int = 3
    decoder_channels: int
    upsample_rates: tuple[int, ...]
    upsample_kernels: tuple[int, ...]
    # Whether each dilated convolution of a residual block is followed by a plain one.
    paired_residuals: bool = True
    residual_kernels: tuple[int, ...]
    residual_dilations: tuple[tuple[int, ...], ...]
    speaker_slots: int
    speaker_width: int
    # RVC's networks have none of the rest.
    takes_volume: bool = False
    predicts_pitch: bool = False
    # The points of the filters that shape the source, or 0 for a sine.
    filter_points: int = 0
    # The frames to each side that a layer attends to, or 0 for all.
    attention_reach: int = 0
    has_rooms: bool = False

    def __post_init__(self) -> None:
        for name in ("upsample_rates", "upsample_kernels", "residual_kernels"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "residual_dilations", tuple(map(tuple, self.residual_dilations)))
        if self.family not in (RVC, SOVITS) or not (self._is_bounded() and self._keeps_length()):
            raise ValueError("not a network that can be built")

    @property
    def hop(self) -> int:
        return math.prod(self.upsample_rates)

    def _is_bounded(self) -> bool:
        lists = (self.upsample_rates, self.upsample_kernels, self.residual_kernels)
        lists_and_dilations = (*lists, *self.residual_dilations)
        channels = (
            *(self.content_width, self.spectrogram_bins, self.latent_channels, self.heads),
            *(self.hidden_channels, self.feed_forward_channels, self.decoder_channels),
            *(self.speaker_slots, self.speaker_width, self.filter_points or 1),
        )
        layers = (self.attention_layers, self.flow_depth, *map(len, lists_and_dilations))
        reaches = (self.feed_forward_kernel, *(n for each in lists_and_dilations for n in each))
        reaches += (self.attention_reach or 1,)
        limits = ((channels, _MAX_CHANNELS), (layers, _MAX_LAYERS), (reaches, _MAX_REACH))
        return all(type(n) is int and 0 < n <= most for values, most in limits for n in values)

    def _keeps_length(self) -> bool:
        stages = zip(self.upsample_rates, self.upsample_kernels, strict=True)
        return (
            all(kernel >= rate and (kernel - rate) % 2 == 0 for rate, kernel in stages)
            and all(kernel % 2 for kernel in (self.feed_forward_kernel, *self.residual_kernels))
            and len(self.residual_kernels) == len(self.residual_dilations)
            and self.hop <= _MAX_CHANNELS
            and self.decoder_channels >= 2 ** len(self.upsample_rates)
            and self.hidden_channels % self.heads == self.latent_channels % 2 == 0
        )


def preset_rates(preset: str) -> list[int]:
    with reading_config("full") as config:
        return [int(rate) for rate in config["presets"][preset]["rates"]]


def preset_settings(preset: str, sample_rate: int, has_base: bool = True) -> dict[str, Any]:
    """Return a preset's `network` (a FullConfig without its content width) and `training`."""
    with reading_config("full") as shared:
        own = shared["presets"][preset]
        layout = dict(own["rates"][str(sample_rate)])
        network = shared["network"] | own.get("network", {})
        network |= {
            "spectrogram_bins": int(layout["fft_size"]) // 2 + 1,
            "upsample_rates": layout.pop("rates"),
            "upsample_kernels": layout.pop("kernels"),
        }
        checked = parse_settings(FullConfig, network | {"content_width": V2_WIDTH})
        training = shared["training"] | own.get("training", {}) | layout
        training |= {} if has_base else own.get("from_nothing", {})
        return {
            "preset": preset,
            "network": {name: getattr(checked, name) for name in network},
            "training": training,
        }


def why_not_exportable(header: VoiceHeader) -> str | None:
    """Return why RVC and Applio could not run a voice, or None if they can."""
    if (family := header.config.get("family")) != RVC:
        kind = "so-vits-svc" if family else header.engine.title()
        return f"it is a {kind} voice, a network that they do not have"
    if header.config.get("takes_volume"):
        return "it is a narrow voice, a network that they do not have"
    standard_width = header.config["content_width"] in (V1_WIDTH, V2_WIDTH)
    if header.encoder.name != CONTENTVEC or not standard_width:
        return f"it was trained with the encoder {header.encoder.name} and not their ContentVec"
    [layer] = header.encoder.layers
    if layer != 12 and not (layer == 9 and header.encoder.projected):
        return f"it reads layer {layer} of ContentVec, and they would give it another"
    return None
