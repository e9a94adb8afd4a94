"""Make a draft in seconds: a Compact voice after a few steps on a little of the recordings.

It leaves no checkpoint and settles nothing, so training can still take any engine and rate.
"""

import time
from dataclasses import asdict, replace

from infer.audio.grid import ANALYSIS_RATE
from infer.effects.tuning import pitch_range
from infer.features.analysis import load_extractor
from infer.features.content import with_fingerprint
from infer.pretrained.store import WeightStore
from infer.voice import VoiceHeader, card_of
from runtime.hardware.plan import Plan
from runtime.messages import Message, Monitor, VoicewrightError
from train.dataset.examples import Corpus, Example
from train.dataset.slices import some_slices
from train.engines.compact.engine import Compact
from train.engines.registry import TrainerSpec
from train.loop.budget import Budget
from train.loop.compute import Compute
from train.options import TrainOptions
from train.project.record import Project, ProjectPaths

# It hears so much sound, and learns for so long, whatever the computer's speed.
_HEARD_SECONDS, _LEARNING_SECONDS = 40, 12
_TRAINING = {"learning_rate": 3e-3, "warmup_steps": 10, "mel_only_share": 0.2}
_STAGE = Message("Making a draft")


def make_draft(paths: ProjectPaths, monitor: Monitor) -> None:
    """It runs on the processor, where it needs no trial, and at the rate that costs least."""
    project, store = Project.load(paths.project), WeightStore(paths.models, monitor)
    extracting, training = monitor.reporter(_STAGE).split([1, 8])
    compute, recipe = Compute.of(Plan()), Compact().recipe(TrainOptions(), ANALYSIS_RATE, store)
    recipe = replace(recipe, encoder=with_fingerprint(recipe.encoder, store))
    extractor = load_extractor(
        recipe.engine, recipe.encoder, recipe.pitch_method, store, compute.device
    )
    slices = some_slices(paths.project, project.used, _HEARD_SECONDS)
    pieces = (each.on_grid(ANALYSIS_RATE)[:] for each in extracting.over(slices))
    whole = Example.join([Example(each, extractor.features(each)) for each in pieces])
    if (pitches := pitch_range(whole.features)) is None:
        raise VoicewrightError(
            "No speech or singing was found in the recordings. Add recordings of the voice."
        )
    speaker_model = Compact().speaker_model(store)
    # In so short a time, the speaker loss gains only with CAM++.
    hurried = _TRAINING | ({} if speaker_model else {"mel_only_share": 1.0})
    spec = TrainerSpec(
        engine=recipe.engine,
        settings=recipe.settings | {"training": recipe.settings["training"] | hurried},
        median_f0_hz=pitches.median_hz,
        seed=0,
        speaker_model=speaker_model,
    )
    batch_size = recipe.settings["training"]["batch_size"]
    trainer = spec.build(Corpus(training=whole, heldout=whole), compute, batch_size, monitor.notify)
    if recipe.base_files:
        trainer.load_base(recipe)
    budget = Budget(seed=0, budget_seconds=_LEARNING_SECONDS)
    while not budget.finished:
        training.tick(budget.fraction)
        began = time.monotonic()
        trainer.step(budget)
        budget = budget.after_step(time.monotonic() - began)
    sizes = asdict(trainer.config)
    voice = trainer.voice(
        VoiceHeader(**recipe.spec_fields(), config=sizes, pitch_range=pitches, steps=0)
    )
    replace(project, drafted_from=tuple(sorted(project.digests))).save(paths.project)
    header = replace(
        voice.header, is_draft=True, lacks_campplus=False, card=card_of(paths.voice).unmeasured
    )
    replace(voice, header=header).save(paths.voice)
