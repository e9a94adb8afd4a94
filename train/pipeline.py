"""From recordings to a voice file, one stage after another."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from infer.device import resolve_device
from infer.encoder_choice import choose_encoder, named_encoder
from infer.errors import VoicewrightError
from infer.options import PITCH_METHODS
from infer.transposition import pitch_range
from infer.voice_header import VoiceHeader
from train import compact
from train.bandwidth import rate_for
from train.checkpoints import Checkpoint, latest_checkpoint, save_checkpoint
from train.corpus import load_corpus
from train.extraction import extract_examples
from train.intake import take_in
from train.loop import train_loop
from train.options import TrainOptions
from train.progress import Monitor, Progress
from train.project import Project, Recording, exclusive
from train.run import Run

_ADVISED_SECONDS = 120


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
    device = resolve_device(options.device)
    with exclusive(folder):
        checkpoint = latest_checkpoint(folder / "checkpoints", monitor.notify)
        if checkpoint is None and voice_path.exists():
            raise VoicewrightError(
                f"“{voice_path}” has no training history here, so training would replace it. "
                "Choose another name, or move that file away."
            )
        project = _settle_project(files, options, folder, models, monitor, checkpoint is not None)
        project.save(folder)
        examples = extract_examples(project, folder, models, device, monitor)
        trainer, run, header = _fit(project, examples, checkpoint, options, folder, device, monitor)
        trainer.voice(header).save(voice_path)
        return run


def _settle_project(
    files: Sequence[Path],
    options: TrainOptions,
    folder: Path,
    models: Path,
    monitor: Monitor,
    begun: bool,
) -> Project:
    earlier = Project.load(folder)
    recordings = _recordings(files, options, earlier, folder, monitor)
    if earlier and begun:
        _refuse_changes(earlier, options, models)
        return replace(earlier, recordings=recordings)
    rate = rate_for([r.bandwidth_hz for r in recordings], [r.seconds for r in recordings])
    return Project(
        engine="compact",
        sample_rate=options.sample_rate or rate,
        encoder=choose_encoder(options.encoder, models, monitor.notify),
        pitch_method=options.pitch_method or PITCH_METHODS[0],
        recordings=recordings,
    )


def _recordings(
    files: Sequence[Path],
    options: TrainOptions,
    earlier: Project | None,
    folder: Path,
    monitor: Monitor,
) -> tuple[Recording, ...]:
    kept = earlier.recordings if earlier and (options.add or not files) else ()
    if not files and not kept:
        raise VoicewrightError("There are no recordings to train on. Add some of the voice first.")
    given = take_in(files, folder, monitor)
    if files and not given:
        raise VoicewrightError(
            "None of the files holds usable audio. "
            "Add recordings of the voice, such as WAV, FLAC, MP3 or M4A files."
        )
    recordings = tuple({item.digest: item for item in (*kept, *given)}.values())
    if (seconds := sum(item.seconds for item in recordings)) < _ADVISED_SECONDS:
        monitor.notify(
            f"The recordings hold only {seconds:.0f} seconds of sound. "
            "The voice will be much clearer with five to ten minutes."
        )
    return recordings


def _refuse_changes(project: Project, options: TrainOptions, models: Path) -> None:
    encoder = None if options.encoder == "auto" else named_encoder(options.encoder, models).name
    for what, fixed, asked in (
        ("sample rate", project.sample_rate, options.sample_rate),
        ("pitch method", project.pitch_method, options.pitch_method),
        ("content encoder", project.encoder.name, encoder),
    ):
        if asked not in (None, fixed):
            raise VoicewrightError(
                f"This voice was started with the {what} {fixed} and cannot change to {asked}. "
                "Leave that setting out, or train under a new name."
            )


def _fit(
    project: Project,
    examples: Sequence[Path],
    checkpoint: Checkpoint | None,
    options: TrainOptions,
    folder: Path,
    device: torch.device,
    monitor: Monitor,
) -> tuple[compact.CompactTrainer, Run, VoiceHeader]:
    settings = checkpoint.settings if checkpoint else compact.preset()
    run = checkpoint.run if checkpoint else Run(seed=options.seed)
    run = run.with_budget(options.minutes, options.steps)
    corpus = load_corpus(examples, settings["training"]["crop_frames"])
    features = corpus.training.features
    if (pitches := pitch_range(features.f0_hz, features.voicing)) is None:
        raise VoicewrightError(
            "No speech or singing was found in the recordings. Add recordings of the voice."
        )
    torch.manual_seed(run.seed)
    trainer = compact.CompactTrainer(settings, corpus, pitches.median_hz, device)
    if checkpoint:
        checkpoint.restore(trainer)
    if run.finished:
        monitor.notify(f"The voice already has {run.step} steps. Ask for more to train it further.")

    def save(state: Run) -> None:
        save_checkpoint(folder / "checkpoints", state, settings, trainer)

    run = train_loop(trainer, run, save, monitor)
    monitor.report(Progress(stage="Saving the voice", fraction=1, step=run.step))
    header = VoiceHeader(
        engine=project.engine,
        sample_rate=project.sample_rate,
        config=asdict(trainer.network.config),
        encoder=project.encoder,
        pitch_method=project.pitch_method,
        pitch_range=pitches,
        steps=run.step,
    )
    return trainer, run, header
