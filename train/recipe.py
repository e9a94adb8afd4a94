"""All that is settled when a voice is started, and stays as it is from then on."""

from dataclasses import dataclass, replace
from typing import Any

from infer.voice_header import EncoderSpec


@dataclass(frozen=True, kw_only=True)
class Recipe:
    engine: str
    sample_rate: int
    encoder: EncoderSpec
    pitch_method: str
    # The engine's preset: its `network` and its `training`.
    settings: dict[str, Any]
    # The generator and discriminator to start from.
    base_files: list[str] | None = None

    @staticmethod
    def parse(fields: dict[str, Any]) -> "Recipe":
        return replace(Recipe(**fields), encoder=EncoderSpec(**fields["encoder"]))
