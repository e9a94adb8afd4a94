"""From recordings to a voice file, one stage after another."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from infer.device import resolve_device
from infer.errors import VoicewrightError
from infer.pretrained.store import WeightStore
from infer.progress import Monitor, Progress
from infer.transposition import pitch_range
from infer.voice_header import FULL, VoiceHeader
from train.checkpoints import latest_checkpoint, save_checkpoint
from train.compact import CompactTrainer
from train.corpus import load_corpus
from train.extraction import extract_examples
from train.full.base import read_base
from train.full.trainer import FullTrainer
from train.loop import train_loop
from train.options import TrainOptions
from train.project import Project, exclusive
from train.recipe import Recipe
from train.run import Run
from train.settling import new_recipe, resumed_recipe, settle_recordings


def train_voice(
    files: Sequence[Path],
    options: TrainOptions,
    *,
    folder: Path,
    voice_path: Path,
    models: Path,
    monitor: Monitor,
) -> Run:
    """Prepare what is new, train, and write the voice, even if the user stops the training."""
    device, store = resolve_device(options.device), WeightStore(models, monitor)
    with exclusive(folder):
        checkpoint = latest_checkpoint(folder / "checkpoints", monitor.notify)
        if checkpoint is None and voice_path.exists():
            raise VoicewrightError(
                f"“{voice_path}” has no training history here, so training would replace it. "
                "Choose another name, or move that file away."
            )
        earlier = Project.load(folder)
        recordings = settle_recordings(files, options.add, earlier, folder, monitor)
        if earlier and checkpoint:
            recipe = resumed_recipe(options, earlier, checkpoint.settings, store)
        else:
            recipe = new_recipe(options, recordings, store)
        project = Project.of(recipe, recordings)
        project.save(folder)
        examples = extract_examples(project, folder, store, device)

        training = recipe.settings["training"]
        run = checkpoint.run if checkpoint else Run(seed=options.seed)
        run = run.with_budget(options.minutes, options.steps, training.get("default_steps"))
        corpus = load_corpus(examples, training["crop_frames"])
        if (pitches := pitch_range(corpus.training.features)) is None:
            raise VoicewrightError(
                "No speech or singing was found in the recordings. Add recordings of the voice."
            )
        torch.manual_seed(run.seed)
        settings = _with_batch_size(recipe, options.batch_size)
        trainer: CompactTrainer | FullTrainer
        if recipe.engine == FULL:
            trainer = FullTrainer(settings, corpus, device)
        else:
            trainer = CompactTrainer(settings, corpus, pitches.median_hz, device)
        if checkpoint:
            checkpoint.restore(trainer)
        elif recipe.base_files:
            read_base(*recipe.base_files).restore(trainer.networks)
        if run.finished:
            monitor.notify(
                f"The voice already has {run.step} steps. Ask for more to train it further."
            )

        def save(state: Run) -> None:
            save_checkpoint(folder / "checkpoints", state, settings, trainer)

        run = train_loop(trainer, run, save, monitor)
        monitor.report(Progress(stage="Saving the voice", fraction=1, step=run.step))
        header = VoiceHeader(
            engine=project.engine,
            sample_rate=project.sample_rate,
            config=asdict(trainer.config),
            encoder=project.encoder,
            pitch_method=project.pitch_method,
            pitch_range=pitches,
            steps=run.step,
        )
        trainer.voice(header).save(voice_path)
        return run


def _with_batch_size(recipe: Recipe, batch_size: int | None) -> dict:
    changed = {"batch_size": batch_size} if batch_size else {}
    return recipe.settings | {"training": recipe.settings["training"] | changed}
