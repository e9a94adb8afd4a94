"""What each engine's training costs, read from its preset without loading torch."""

from dataclasses import dataclass
from typing import Any

from hardware.batch_choice import Measurement
from hardware.plan import Workload
from infer.bundled import read_config
from infer.full.config import V1_WIDTH, V2_WIDTH, preset_settings
from infer.rates import FRAME_RATE
from infer.voice_header import FULL


@dataclass(frozen=True, kw_only=True)
class Shape:
    """All that the speed of a training step depends on, apart from the plan."""

    engine: str
    preset: str | None
    sample_rate: int
    content_width: int = V2_WIDTH

    @staticmethod
    def expected(engine: str, preset: str | None, sample_rate: int | None) -> "Shape":
        """Before there are recordings, the commonest rate stands in for theirs."""
        if engine != FULL:
            return Shape(engine=engine, preset=None, sample_rate=sample_rate or 48_000)
        width = V1_WIDTH if preset == "v1" else V2_WIDTH
        rate = sample_rate or 40_000
        return Shape(engine=FULL, preset=preset or "v2", sample_rate=rate, content_width=width)

    def settings(self) -> dict[str, Any]:
        if self.preset:
            return preset_settings(self.preset, self.sample_rate)
        return {part: read_config("compact")[part] for part in ("network", "training")}

    def workload(self) -> Workload:
        config, training = read_config(self.engine), self.settings()["training"]
        own = config["presets"][self.preset] if self.preset else {}
        return Workload(
            batch_size=training["batch_size"],
            example_seconds=training["crop_frames"] / FRAME_RATE,
            steps=training.get("default_steps"),
            **own.get("cost", config["cost"]),
        )

    def seconds_for(self, steps: int, measured: Measurement) -> float:
        early = min(steps, self.settings()["training"].get("mel_only_steps", 0))
        return early * measured.early_step_seconds + (steps - early) * measured.step_seconds
