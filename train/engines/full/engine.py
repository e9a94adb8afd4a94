"""Make Full a `TrainingEngine`. What needs torch is imported late, so planning needs none."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from infer.engines.full.config import V1_WIDTH, V2_WIDTH, preset_rates, preset_settings
from infer.options import FULL
from infer.pretrained.catalogue import CONTENTVEC, RMVPE, base_name, base_rates
from infer.voice import STUDENT
from runtime.bundled import ASSETS, reading_config
from runtime.hardware.plan import Costs
from runtime.validation import parse_settings
from train.engines.protocol import ModelSize, Settings, Share, TrainingEngine
from train.options import NARROW, TrainOptions
from train.project.record import Recipe

if TYPE_CHECKING:
    from infer.pretrained.store import WeightStore
    from train.dataset.examples import Corpus
    from train.loop.compute import Compute
    from train.loop.trainer import Trainer


# The narrow preset's base.
BASE_FILE, BASE_RATE = ASSETS / "base" / "narrow.safetensors", 32_000
SPEAKER_FILE = BASE_FILE.with_name("speaker.safetensors")
_STUDENT_WIDTH = 192


@dataclass(frozen=True, kw_only=True)
class FullTraining:
    batch_size: PositiveInt
    crop_frames: PositiveInt
    segment_frames: PositiveInt
    fft_size: PositiveInt
    mel_bands: PositiveInt
    posterior_depth: PositiveInt
    periods: list[PositiveInt]
    discriminator_channels: PositiveInt
    learning_rate: PositiveFloat
    epoch_decay: Share
    warmup_steps: PositiveInt
    final_rate_share: Share
    mel_only_steps: NonNegativeInt
    direct_share: Share
    default_steps: PositiveInt
    heldout_frames: PositiveInt
    checkpoint_seconds: float
    # RVC has none of these.
    detail_weight: NonNegativeFloat = 0.0
    perceptual_weight: NonNegativeFloat = 0.0
    moment_weight: NonNegativeFloat = 0.0
    max_gradient_norm: PositiveFloat | None = None
    momentum: Share = 0.8
    adversarial_weight: PositiveFloat = 1.0
    discriminator_windows: tuple[PositiveInt, ...] = ()


def checked_settings(preset: str, sample_rate: int, has_base: bool = True) -> Settings:
    settings = preset_settings(preset, sample_rate, has_base)
    with reading_config("full"):
        return settings | {"training": asdict(parse_settings(FullTraining, settings["training"]))}


def fits_own_base(options: TrainOptions) -> bool:
    return (
        options.base == "auto"
        and options.sample_rate in (None, BASE_RATE)
        and options.encoder.lower() in ("auto", STUDENT.name)
        and options.use_pitch is not False
    )


class Full(TrainingEngine):
    name = FULL
    # The held-out error cannot see what the discriminators add, so a run does not end early.
    stops_early = False
    self_test_steps = 3

    def usual_encoder(self, preset: str | None) -> str:
        return STUDENT.name if preset == NARROW else CONTENTVEC

    def size(self, preset: str | None, sample_rate: int | None) -> ModelSize:
        preset = preset or "v2"
        usual = BASE_RATE if preset == NARROW else 40_000
        rate = sample_rate if sample_rate in preset_rates(preset) else None
        width = {"v1": V1_WIDTH, NARROW: _STUDENT_WIDTH}.get(preset, V2_WIDTH)
        return ModelSize(
            engine=self.name, preset=preset, sample_rate=rate or usual, content_width=width
        )

    def settings(self, size: ModelSize) -> Settings:
        return checked_settings(str(size.preset), size.sample_rate)

    def costs(self, size: ModelSize) -> Costs:
        with reading_config(self.name) as config:
            return parse_settings(Costs, config["presets"][size.preset].get("cost", config["cost"]))

    def reason_against(self, options: TrainOptions) -> str | None:
        rates = base_rates("v2")
        if options.sample_rate not in (None, *rates) or options.encoder not in ("auto", CONTENTVEC):
            return "RVC's bases do not fit the sample rate or the encoder that you chose."
        return None

    def lighter_preset(self, options: TrainOptions) -> str | None:
        return NARROW if options.preset is None and fits_own_base(options) else None

    def default_base(self, sample_rate: int) -> str:
        return base_name("v2", sample_rate, pitched=True)

    def weights_needed(self, options: TrainOptions) -> list[str]:
        size = self.size(options.preset, options.sample_rate)
        is_rvc = size.preset != NARROW
        method = options.pitch_method or (RMVPE if is_rvc else None)
        names = [CONTENTVEC] if is_rvc or options.encoder == CONTENTVEC else []
        if method == RMVPE:
            names.append(RMVPE)
        if is_rvc and options.base == "auto" and size.sample_rate in base_rates(str(size.preset)):
            names.append(
                base_name(str(size.preset), size.sample_rate, options.use_pitch is not False)
            )
        return names

    def recipe(self, options: TrainOptions, recorded_rate: int, store: WeightStore) -> Recipe:
        from train.engines.full.recipe import full_recipe

        return full_recipe(options, recorded_rate, store)

    def trainer(
        self, settings: Settings, corpus: Corpus, compute: Compute, median_f0_hz: float
    ) -> Trainer:
        from train.engines.full.trainer import FullTrainer

        return FullTrainer(settings, corpus, compute)
