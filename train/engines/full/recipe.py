"""Settle a new Full voice's preset, base, rate, encoder and pitch method, and read its base."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from infer.engines.full.config import FullConfig, preset_rates, preset_settings
from infer.exchange import foreign_voice as names
from infer.exchange import rvc, sovits
from infer.features.content import choose_encoder, feature_width
from infer.options import FULL, PITCH_METHODS
from infer.pretrained.catalogue import CONTENTVEC, RMVPE, base_name, base_rates, catalogue
from infer.pretrained.foreign import read_torch_file, take_weights
from infer.pretrained.store import WeightStore
from infer.voice import STUDENT, EncoderSpec
from runtime.bundled import read_config
from runtime.messages import VoicewrightError
from train.engines.full.engine import BASE_FILE, BASE_RATE, fits_own_base
from train.engines.full.gan import Posterior
from train.engines.full.losses import Discriminators
from train.options import NARROW, TrainOptions
from train.project.record import Recipe

_FROM_SCRATCH = {
    NARROW: "This voice starts from nothing, because narrow's base is for 32000 Hz, the student "
    "encoder and voices with pitch. That needs hours of training. To use the base, leave those "
    "settings out.",
    None: "This voice starts from nothing, with no base. That needs many hours of recordings and "
    "days on a graphics card before it sounds like a person.",
}


@dataclass(frozen=True, kw_only=True)
class Base:
    config: FullConfig
    sample_rate: int
    settings: dict[str, Any]
    # By the names that the trainer gives its networks.
    weights: dict[str, dict[str, Tensor]]


def full_recipe(options: TrainOptions, recorded_rate: int, store: WeightStore) -> Recipe:
    preset, pitched = options.preset or "v2", options.use_pitch is not False
    if preset == NARROW and fits_own_base(options):
        return Recipe(
            engine=FULL,
            sample_rate=BASE_RATE,
            encoder=STUDENT,
            pitch_method=options.pitch_method or PITCH_METHODS[0],
            settings=preset_settings(preset, BASE_RATE),
            base_files=(BASE_FILE,),
        )
    offered = preset_rates(preset) if preset == NARROW else base_rates(preset)
    rate = options.sample_rate or min(rate for rate in offered if rate >= recorded_rate)
    files = _base_files(options, preset, rate, pitched, store)
    base = read_base(*files) if files else None
    if files and base:
        wanted = options if options.base != "auto" else replace(options, sample_rate=rate)
        _check_base_fits(base, wanted, files[0])
        rate, settings = base.sample_rate, base.settings
    else:
        _check_rate(rate, preset_rates(preset), f"The preset {preset}")
        settings = preset_settings(preset, rate, has_base=False)
        settings["network"]["pitched"] = pitched
        settings["network"] |= {} if pitched else {"filter_points": 0}
        store.monitor.notify(_FROM_SCRATCH[preset if preset == NARROW else None])
    encoder = _encoder(options.encoder, settings["preset"], store)
    if base:
        _check_encoder(encoder, base, store)
    return Recipe(
        engine=FULL,
        sample_rate=rate,
        encoder=encoder,
        pitch_method=options.pitch_method or _pitch_method(settings["preset"], store),
        settings=settings,
        base_files=files or (),
    )


def read_base(generator: Path, discriminator: Path) -> Base:
    stored = _checkpoint(generator, names.POSTERIOR_PREFIX, "generator (G)")
    if sovits.MARKER in stored["model"]:
        raise VoicewrightError(
            f"“{generator.name}” is from so-vits-svc, whose voices can be run but not trained; "
            "choose a base of RVC or Applio."
        )
    model, settings = rvc.read_checkpoint(stored, generator)
    critics = _checkpoint(discriminator, names.DISCRIMINATOR_PREFIX, "discriminator (D)")["model"]
    training = settings["training"]
    present = {str(name).split(".")[1] for name in critics if "." in str(name)}
    training["periods"] = read_config("full")["training"]["periods"][: len(present) - 1]
    settings["network"] |= {
        "pitched": model.config.pitched,
        "speaker_slots": model.config.speaker_slots,
    }
    with torch.device("meta"):
        posterior = Posterior(model.config, training["posterior_depth"])
        discriminators = Discriminators(training["periods"], training["discriminator_channels"])
    encoding = {n: t for n, t in model.tensors.items() if n.startswith(names.POSTERIOR_PREFIX)}
    return Base(
        config=model.config,
        sample_rate=model.sample_rate,
        settings=settings | {"preset": rvc.version_of(model.config)},
        weights={
            "generator": model.weights(),
            "posterior": take_weights(posterior, encoding, names.POSTERIOR_NAMES, generator, "RVC"),
            "discriminator": take_weights(
                discriminators,
                critics,
                names.DISCRIMINATOR_NAMES,
                discriminator,
                "RVC's discriminators",
            ),
        },
    )


def _checkpoint(path: Path, prefix: str, what: str) -> dict[str, Any]:
    if not path.is_file():
        raise VoicewrightError(f"The base's {what} “{path}” is not a file; choose it again.")
    stored = read_torch_file(path)
    state = stored.get("model")
    if not isinstance(state, dict) or not any(str(name).startswith(prefix) for name in state):
        found = "a finished voice" if "weight" in stored else "something else"
        raise VoicewrightError(
            f"“{path.name}” is {found}, not the {what} of a base; "
            "choose a pair of training checkpoints such as f0G40k.pth and f0D40k.pth."
        )
    return stored


def _base_files(
    options: TrainOptions, preset: str, rate: int, pitched: bool, store: WeightStore
) -> tuple[Path, Path] | None:
    if options.base == "none" or preset == NARROW:
        return None
    if options.base != "auto":
        generator = Path(options.base).expanduser()
        beside = generator.with_name("D".join(generator.name.rsplit("G", 1)))
        if options.base_discriminator is None and (beside == generator or not beside.exists()):
            raise VoicewrightError(
                f"“{generator.name}” has no discriminator beside it; "
                "choose the base's generator (G) and its discriminator (D)."
            )
        return generator, Path(options.base_discriminator or beside).expanduser()
    _check_rate(rate, base_rates(preset), f"RVC's {preset} base")
    name = base_name(preset, rate, pitched)
    folder = store.fetch(name, "Compact needs no such base: choose it with --engine compact.")
    generator_file, discriminator_file = catalogue()[name].files
    return folder / generator_file, folder / discriminator_file


def _check_rate(rate: int, offered: list[int], what: str) -> None:
    if rate not in offered:
        listed = ", ".join(map(str, offered))
        raise VoicewrightError(f"{what} does not exist for {rate} Hz; choose one of: {listed}.")


def _check_base_fits(base: Base, options: TrainOptions, path: Path) -> None:
    pitch = {True: "voices with pitch", False: "voices without pitch", None: None}
    for has, asked in (
        (f"{base.sample_rate} Hz", options.sample_rate and f"{options.sample_rate} Hz"),
        (base.settings["preset"], options.preset),
        (pitch[base.config.pitched], pitch[options.use_pitch]),
    ):
        if asked not in (None, has):
            raise VoicewrightError(
                f"“{path.name}” is a base for {has}, not {asked}; "
                "choose a base that fits, or leave that setting out."
            )


def _encoder(choice: str, preset: str, store: WeightStore) -> EncoderSpec:
    if preset == NARROW:
        return STUDENT if choice == "auto" else choose_encoder(choice, store)
    if (encoder := choose_encoder(choice, store)) == STUDENT:
        raise VoicewrightError("The student is for Compact and narrow. Choose another encoder.")
    if preset == "v1":
        return replace(encoder, layers=(9,), projected=True)
    return replace(encoder, layers=encoder.layers[-1:])


def _check_encoder(encoder: EncoderSpec, base: Base, store: WeightStore) -> None:
    width = feature_width(encoder, store)
    if width != base.config.content_width:
        raise VoicewrightError(
            f"The encoder {encoder.name} gives features {width} wide, but the base needs "
            f"{base.config.content_width}; choose the encoder that the base was trained with."
        )
    if encoder.name != CONTENTVEC:
        store.monitor.notify(
            f"RVC's bases learnt from ContentVec. Unless this one was made for {encoder.name}, it "
            "needs much longer to adapt. The voice cannot be exported to RVC."
        )


def _pitch_method(preset: str, store: WeightStore) -> str:
    if preset == NARROW:
        return PITCH_METHODS[0]
    store.rmvpe()
    return RMVPE
