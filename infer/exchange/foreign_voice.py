"""Hold what another project's file says about its voice and its encoder, and check that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from infer.audio.grid import is_playable
from infer.engines.full.config import MAX_FRAME_RATE, V1_WIDTH, FullConfig
from infer.engines.full.network import meta_network
from infer.exchange.names import POSTERIOR_PREFIX, generator_names
from infer.features.content import resolve_encoder
from infer.pretrained.catalogue import CONTENTVEC, encoders
from infer.pretrained.foreign import take_weights
from infer.voice import EncoderSpec
from runtime.messages import VoicewrightError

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
                f"“{voice.name}” was trained with its author's own content encoder "
                f"({str(self.name)[:120]}); get that folder too, and give it with --encoder."
            )
        spec = resolve_encoder(chosen or self.name or CONTENTVEC, models)
        layer, projected = spec.layers[-1], width == V1_WIDTH
        if self.layer is not None:
            count = _BASE_LAYERS if spec.name in encoders() else layer
            if not 1 <= (layer := self.layer) <= count:
                raise VoicewrightError(
                    f"“{voice.name}” reads layer {layer} of its content encoder, and {spec.name} "
                    f"has {count}; give the encoder that it was trained with, with --encoder."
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
        return take_weights(network, own, names, self.path, "its own settings")


def unusable_settings(path: Path) -> VoicewrightError:
    return VoicewrightError(
        f"“{path.name}” does not describe a network of RVC or so-vits-svc; "
        "get the file again from its source."
    )


def unsupported(path: Path, feature: str) -> VoicewrightError:
    return VoicewrightError(
        f"“{path.name}” uses {feature}, which Voicewright cannot run; "
        "ask its author for a version with the standard settings."
    )


def whole_number(value: object) -> int:
    """Return a positive int as it is, and 0 for anything else: such fields are only descriptive."""
    return value if type(value) is int and value > 0 else 0
