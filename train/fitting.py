"""The stage from examples to a voice file. It runs in a child process, one for each card."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hardware.plan import Plan
from infer.errors import Notify, VoicewrightError
from infer.progress import Monitor, Progress
from infer.stage import serve
from infer.transposition import pitch_range
from infer.voice_header import COMPACT, PitchRange, VoiceHeader
from train.checkpoints import latest_checkpoint, restore, save_checkpoint, state_of
from train.compact import CompactTrainer
from train.compute import Compute
from train.corpus import Corpus, load_corpus
from train.engines import make_trainer
from train.full.base import read_base
from train.full.trainer import FullTrainer
from train.history import Point
from train.loop import train_loop
from train.options import TrainOptions
from train.project import recordings_id
from train.recipe import Recipe
from train.review import Reviewer
from train.run import Run
from train.stages import ACTIVITIES, INDEX
from train.team import joined


@dataclass(frozen=True, kw_only=True)
class Fit:
    options: TrainOptions
    recipe: Recipe
    # The name of the recording that each file of examples came from.
    examples: dict[str, str]
    folder: Path
    voice_path: Path
    stage: str
    # After a fault: go on with the run that this job has already saved, whatever the options say.
    resuming: bool = False

    @staticmethod
    def parse(arguments: dict[str, Any]) -> "Fit":
        return Fit(
            options=TrainOptions(**arguments["options"]),
            recipe=Recipe.parse(arguments["recipe"]),
            examples=arguments["examples"],
            folder=Path(arguments["folder"]),
            voice_path=Path(arguments["voice_path"]),
            stage=arguments["stage"],
            resuming=arguments.get("resuming", False),
        )


def stage(arguments: dict[str, Any], monitor: Monitor) -> dict[str, Any]:
    plan = Plan(**arguments["plan"])
    seat = arguments.get("seat", {"rank": 0, "size": 1, "meeting": ""})
    on_cuda = Compute.of(plan, card=seat["rank"]).device.type == "cuda"
    with joined(**seat, on_cuda=on_cuda) as team:
        compute = Compute.of(plan, team, team.rank)
        if team.leads:
            return asdict(lead(Fit.parse(arguments), compute, plan.batch_size, monitor))
        return asdict(follow(compute, plan.batch_size))


def lead(fit: Fit, compute: Compute, batch_size: int, monitor: Monitor) -> Run:
    """Train, and write the voice even if the user stops the training."""
    recipe, options, training = fit.recipe, fit.options, fit.recipe.settings["training"]
    monitor.report(Progress(stage="Setting up the networks"))
    checkpoint = latest_checkpoint(fit.folder, monitor.notify)
    run = checkpoint.run if checkpoint else Run(seed=options.seed)
    if fit.stage == INDEX:
        run = replace(run, last_step=run.step)
    elif not fit.resuming:
        run = run.with_budget(options.minutes, options.steps, training.get("default_steps"))
    corpus = load_corpus(fit.examples, training["crop_frames"], monitor.notify)
    if (pitches := pitch_range(corpus.training.features)) is None:
        raise VoicewrightError(
            "No speech or singing was found in the recordings. Add recordings of the voice."
        )
    start = {
        "engine": recipe.engine,
        "settings": recipe.settings,
        "run": asdict(run),
        "median_f0_hz": pitches.median_hz,
    }
    if compute.team.size > 1:
        compute.team.share(start, corpus.tensors())
    trainer = _trainer(start, corpus, compute, batch_size)
    if checkpoint:
        restore(trainer, checkpoint.tensors)
        checkpoint.tensors.clear()  # Full's would hold on to a gigabyte.
    elif recipe.base_files:
        read_base(*map(Path, recipe.base_files)).restore(trainer.networks)
    compute.team.share(None, state_of(trainer))
    if run.finished and not fit.resuming and fit.stage != INDEX:
        monitor.notify(f"The voice already has {run.step} steps. Ask for more to train it further.")
    reviewer = _reviewer(fit, trainer, pitches, monitor.notify)
    reviewer.begin(run.step, recordings_id(map(Path, fit.examples)))
    run = _train(fit, run, reviewer, monitor)
    monitor.report(Progress(stage=ACTIVITIES[INDEX], fraction=1, step=run.step))
    reviewer.finish(run.step)
    return run


def _train(fit: Fit, run: Run, reviewer: Reviewer, monitor: Monitor) -> Run:
    """At a plateau, a timed run winds down, and one that counts steps ends at once."""
    is_timed, levelled_off = run.last_step is None, False
    stop_early = fit.options.stop_early
    if stop_early is None:  # The held-out error cannot see what Full's discriminators add.
        stop_early = is_timed and fit.recipe.engine == COMPACT

    def save(state: Run) -> None:
        save_checkpoint(fit.folder, state, fit.recipe.settings, reviewer.trainer)
        monitor.deliver({"saved_step": state.step})

    def review(point: Point) -> bool:
        nonlocal levelled_off
        reviewer.review(point)
        levelled_off |= stop_early and reviewer.history.has_levelled_off(run.first_step)
        return levelled_off

    watching = replace(
        monitor, should_stop=lambda: (levelled_off and not is_timed) or monitor.should_stop()
    )
    ended = train_loop(reviewer.trainer, run, save, watching, review)
    if not levelled_off or (is_timed and not ended.finished):
        return ended
    monitor.notify(f"The voice no longer improved, so training ended at step {ended.step}.")
    return ended if is_timed else replace(ended, last_step=ended.step)


def follow(compute: Compute, batch_size: int) -> Run:
    start, tensors = compute.team.share(None, {})
    trainer = _trainer(start, Corpus.of(tensors), compute, batch_size)
    restore(trainer, compute.team.share(None, {})[1])
    return train_loop(trainer, Run(**start["run"]), lambda run: None, Monitor())


def _trainer(
    start: dict[str, Any], corpus: Corpus, compute: Compute, batch_size: int
) -> CompactTrainer | FullTrainer:
    return make_trainer(
        start["engine"],
        start["settings"],
        corpus,
        compute,
        batch_size=batch_size,
        median_f0_hz=start["median_f0_hz"],
        seed=start["run"]["seed"],
    )


def _reviewer(
    fit: Fit, trainer: CompactTrainer | FullTrainer, pitches: PitchRange, notify: Notify
) -> Reviewer:
    recipe = fit.recipe
    header = VoiceHeader(
        engine=recipe.engine,
        sample_rate=recipe.sample_rate,
        config=asdict(trainer.config),
        encoder=recipe.encoder,
        pitch_method=recipe.pitch_method,
        pitch_range=pitches,
        steps=0,
    )
    return Reviewer(
        trainer=trainer,
        header=header,
        options=fit.options,
        folder=fit.folder,
        voice_path=fit.voice_path,
        notify=notify,
    )


if __name__ == "__main__":
    serve(stage)
