"""Train on examples and write the voice file, in one child process or torchrun rank per card."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from infer.audio.sources import find_sources
from infer.effects.tuning import pitch_range
from infer.voice import VoiceHeader
from runtime.hardware.devices import available_devices
from runtime.hardware.plan import FP32, PRECISIONS, Plan
from runtime.messages import Message, Monitor, Progress, Stopped, VoicewrightError
from runtime.processes.probe import HardwareCache
from runtime.validation import parse
from train.dataset.examples import Corpus, load_corpus
from train.engines.registry import ENGINES, FALLBACK, TrainerSpec
from train.loop.budget import Budget
from train.loop.compute import Compute, ProcessGroup, join_group
from train.loop.loop import train_loop
from train.loop.trainer import latest_checkpoint, restore, save_checkpoint, state_of
from train.loop.validation import Validator
from train.options import PLAN_OPTIONS, TrainOptions
from train.pipeline import FitTask, PrepareTask, prepare_and_plan
from train.planning.plan import NEVER, assess
from train.project.history import ACTIVITIES, INDEX, History, Point
from train.project.record import Project, ProjectPaths, lock_project, recordings_id


def fit(task: FitTask, monitor: Monitor) -> Budget:
    plan, rank = task.plan, task.rank
    on_cuda = Compute.of(plan, card=rank.index).device.type == "cuda"
    with join_group(rank.index, rank.count, rank.init_method, on_cuda) as group:
        compute = Compute.of(plan, group, group.rank)
        if group.is_leader:
            return lead(task, compute, plan.batch_size, monitor)
        return follow(compute, plan.batch_size)


def lead(task: FitTask, compute: Compute, batch_size: int, monitor: Monitor) -> Budget:
    """Train as the first rank, and write the voice even if the user stops the training."""
    recipe, options, training = task.recipe, task.options, task.recipe.settings["training"]
    monitor.report(Progress(stage=Message("Setting up the networks")))
    checkpoint = latest_checkpoint(task.paths.project, monitor.notify)
    budget = checkpoint.budget if checkpoint else Budget(seed=options.seed)
    if task.stage == INDEX:
        budget = replace(budget, last_step=budget.step)
    elif not task.resuming:
        budget = budget.with_budget(options.minutes, options.steps, training.get("default_steps"))
    past, project = History.load_or_new(task.paths.project), Project.load(task.paths.project)
    is_unseen = past.unseen_at(past.start_of_run(budget.step), project)
    corpus = load_corpus(
        task.examples,
        training["crop_frames"],
        monitor.notify,
        lambda name: not checkpoint or is_unseen(name),
        task.rows,
    )
    if (pitches := pitch_range(corpus.training.features)) is None:
        raise VoicewrightError(
            "No speech or singing was found in the recordings. Add recordings of the voice."
        )
    spec = TrainerSpec(
        engine=recipe.engine,
        settings=recipe.settings,
        median_f0_hz=pitches.median_hz,
        seed=budget.seed,
        speaker_model=recipe.speaker_model,
    )
    if compute.group.size > 1:
        compute.group.share([asdict(spec), asdict(budget)], corpus.tensors())
    trainer = spec.build(corpus, compute, batch_size, monitor.notify)
    if checkpoint:
        restore(trainer, checkpoint.tensors)
        checkpoint.tensors.clear()  # For Full, these copies would hold on to a gigabyte.
    elif recipe.base_files:
        trainer.load_base(recipe)
    if budget.finished and not task.resuming and task.stage != INDEX:
        monitor.notify(
            f"The voice already has {budget.step} steps. Ask for more to train it further."
        )
    header = VoiceHeader(
        **recipe.spec_fields(), config=asdict(trainer.config), pitch_range=pitches, steps=0
    )
    if names := project.speakers:
        own = (pitch_range(corpus.of_speaker(row).features) for row in range(len(names)))
        ranges = tuple(each or pitches for each in own)
        rows = {name: row for row, name in enumerate(names)}
        header = replace(header, speakers=rows, speaker_ranges=ranges, pitch_range=ranges[0])
    validator = Validator(trainer, header, options, task.paths, task.run_id, monitor.notify)
    validator.begin(budget, recordings_id(map(Path, task.examples)))
    compute.group.share(None, state_of(trainer))
    budget = _train(task, budget, validator, monitor)
    monitor.report(Progress(stage=ACTIVITIES[INDEX], fraction=1, step=budget.step))
    validator.finish(budget.step)
    if budget.finished:  # Whoever has stopped it wants no further wait.
        _add_card(task.paths, monitor)
    return budget


def _add_card(paths: ProjectPaths, monitor: Monitor) -> None:
    """A card that is missing is made when it is first asked for, so a failure costs nothing."""
    with suppress(ImportError, VoicewrightError, Stopped):
        from train.card import complete_card  # Late: it needs the audio packages.

        complete_card(paths, Monitor(should_stop=monitor.should_stop))


def follow(compute: Compute, batch_size: int) -> Budget:
    """Train as one of the other ranks, on the data and the weights that the leader sends."""
    shared, tensors = compute.group.share(None, {})
    spec, budget = parse(tuple[TrainerSpec, Budget], shared)
    trainer = spec.build(Corpus.of(tensors), compute, batch_size)
    restore(trainer, compute.group.share(None, {})[1])
    return train_loop(trainer, budget, lambda state: None, Monitor())


def _train(task: FitTask, budget: Budget, validator: Validator, monitor: Monitor) -> Budget:
    """Run the loop. At a plateau, a timed run winds down and one that counts steps ends at once."""
    is_timed, levelled_off = budget.last_step is None, False
    stop_early = task.options.stop_early
    if stop_early is None:
        stop_early = is_timed and ENGINES[task.recipe.engine].stops_early

    def save(state: Budget) -> None:
        save_checkpoint(task.paths.project, state, task.recipe.settings, validator.trainer)
        monitor.deliver(state.step)

    def validate(point: Point) -> bool:
        nonlocal levelled_off
        validator.validate(point)
        levelled_off |= stop_early and validator.history.has_levelled_off(budget.first_step)
        return levelled_off

    watching = replace(
        monitor, should_stop=lambda: (levelled_off and not is_timed) or monitor.should_stop()
    )
    ended = train_loop(validator.trainer, budget, save, watching, validate)
    if not levelled_off or (is_timed and not ended.finished):
        return ended
    monitor.notify(
        Message("The voice no longer improved, so training ended at step {step}.", step=ended.step)
    )
    return ended if is_timed else replace(ended, last_step=ended.step)


def train_as_rank(
    sources: Sequence[Path], options: TrainOptions, paths: ProjectPaths, monitor: Monitor
) -> Budget | None:
    """Train as this rank. Only the first reads audio, writes the voice and returns a budget."""
    rank, size, card = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    kind = available_devices()[0] if options.device == "auto" else options.device.partition(":")[0]
    options = replace(options, device=f"{kind}:{card}" if kind in ("cuda", "xpu") else kind, gpus=1)
    with join_group(rank, size, "env://", on_cuda=kind == "cuda") as group:
        if not group.is_leader:
            hardware = HardwareCache(paths.data, monitor)
            shared = TrainOptions(engine=FALLBACK.name, **options.values_of(PLAN_OPTIONS))
            own = assess(hardware, shared, NEVER).plan
            follow(*_agree_on_plan(own, group))
            return None
        with lock_project(paths.project):
            files = tuple(find_sources(sources, monitor.notify))
            preparing = PrepareTask(files=files, options=options, paths=paths)
            task = prepare_and_plan(preparing, monitor.without_repeats())
            return lead(task, *_agree_on_plan(task.plan, group), monitor)


def _agree_on_plan(own: Plan, group: ProcessGroup) -> tuple[Compute, int]:
    """Return a `Compute` in a precision that all ranks share, and the leader's batch size."""
    least, most = group.min_and_max(PRECISIONS.index(own.precision))
    plan = own if least == most else replace(own, precision=FP32)
    return Compute.of(plan, group), int(group.broadcast(own.batch_size)[0])
