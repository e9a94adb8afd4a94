"""Make Compact a `TrainingEngine`. What needs torch is imported late, so planning needs none."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from infer.engines.compact.config import CompactConfig
from infer.options import COMPACT, PITCH_METHODS
from infer.pretrained.catalogue import CAMPPLUS, RMVPE, catalogue
from infer.voice import STUDENT
from runtime.bundled import ASSETS, reading_config
from runtime.hardware.plan import Costs
from runtime.messages import Message, VoicewrightError, sentences
from runtime.validation import parse_settings
from train.engines.protocol import ModelSize, Settings, Share, TrainingEngine
from train.options import TrainOptions
from train.project.record import Recipe

if TYPE_CHECKING:
    from infer.pretrained.store import WeightStore
    from train.dataset.examples import Corpus
    from train.loop.compute import Compute
    from train.loop.trainer import Trainer

BASE_FOLDER = ASSETS / "base"
NETWORK_FILE, SPEAKER_FILE = "compact.safetensors", "speaker.safetensors"
OTHERS_FILE, TOP_OCTAVE_FILE = "others.safetensors", "top-octave.safetensors"
WITHOUT_CAMPPLUS = Message(
    "This voice trains without CAM++, so it will sound less like the person."
)

BASE_FILE = BASE_FOLDER / NETWORK_FILE


@dataclass(frozen=True, kw_only=True)
class CompactTraining:
    batch_size: PositiveInt
    crop_frames: PositiveInt
    learning_rate: PositiveFloat
    warmup_steps: PositiveInt
    content_dropout: Share
    # The base's first layer has learnt to ignore who is speaking, which one voice cannot teach.
    keeps_embedding: bool = False
    # The defaults are for voices that were started without these settings.
    mel_only_steps: NonNegativeInt = 1500
    mel_only_share: Share = 0.4
    top_octave: bool = True


@dataclass(frozen=True, kw_only=True)
class FromBase:
    learning_rate: PositiveFloat


class Compact(TrainingEngine):
    name = COMPACT
    stops_early = True
    self_test_steps = 60

    def usual_encoder(self, preset: str | None) -> str:
        return STUDENT.name

    def size(self, preset: str | None, sample_rate: int | None) -> ModelSize:
        return ModelSize(engine=self.name, preset=None, sample_rate=sample_rate or 48_000)

    def settings(self, size: ModelSize) -> Settings:
        with reading_config(self.name) as config:
            # The encoder decides the width. Any will do for checking the rest.
            network = asdict(
                parse_settings(CompactConfig, config["network"] | {"content_width": 2})
            )
            training = asdict(parse_settings(CompactTraining, config["training"]))
        del network["content_width"]
        return {"network": network, "training": training}

    def costs(self, size: ModelSize) -> Costs:
        with reading_config(self.name) as config:
            return parse_settings(Costs, config["cost"])

    def weights_needed(self, options: TrainOptions) -> list[str]:
        return [CAMPPLUS, *([RMVPE] if options.pitch_method == RMVPE else [])]

    def recipe(self, options: TrainOptions, recorded_rate: int, store: WeightStore) -> Recipe:
        from infer.features.content import choose_encoder, feature_width
        from train.engines.compact.base import read_base_header

        size = self.size(None, options.sample_rate or recorded_rate)
        encoder = STUDENT if options.encoder == "auto" else choose_encoder(options.encoder, store)
        settings = self.settings(size)
        settings["training"]["top_octave"] &= options.sample_rate is None
        base = None if options.base == "none" else read_base_header(BASE_FILE)
        if base and not base.fits(settings["network"]):
            base = None
            store.monitor.notify(
                "The sizes in compact.toml are not those of the base, so this voice starts from "
                "nothing. Undo that edit, or train a base of the new size."
            )
        if base and base.hears(encoder, feature_width(encoder, store)):
            with reading_config(self.name) as config:
                settings["training"] |= asdict(parse_settings(FromBase, config["from_base"]))
            settings["training"]["keeps_embedding"] = True
        return Recipe(
            engine=self.name,
            sample_rate=size.sample_rate,
            encoder=encoder,
            pitch_method=options.pitch_method or PITCH_METHODS[0],
            settings=settings,
            base_files=(BASE_FILE,) if base else (),
        )

    def speaker_model(self, store: WeightStore) -> str | None:
        try:
            return str(store.fetch_optional(CAMPPLUS) / catalogue()[CAMPPLUS].files[0])
        except VoicewrightError as error:
            store.monitor.notify(sentences(WITHOUT_CAMPPLUS, error))
            return None

    def trainer(
        self, settings: Settings, corpus: Corpus, compute: Compute, median_f0_hz: float
    ) -> Trainer:
        from train.engines.compact.trainer import CompactTrainer

        return CompactTrainer(settings, corpus, median_f0_hz, compute)
