"""Take a voice from recordings to its file. This process plans and supervises, without torch."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from runtime.files.storage import size_of
from runtime.hardware.machine import GB
from runtime.hardware.plan import FP32, Fallbacks, Fault, Overrides, Plan, Workload
from runtime.hardware.planner import plan_inference, within_dataset
from runtime.hardware.system import free_disk_bytes
from runtime.messages import Message, Monitor, VoicewrightError
from runtime.processes import parent
from runtime.processes.probe import HardwareCache
from runtime.processes.task import Task
from train.engines.protocol import ModelSize
from train.engines.registry import ENGINES, workload_of
from train.loop.budget import Budget
from train.options import TrainOptions
from train.planning.plan import IF_RISKY, NEVER, assess
from train.project.history import INDEX, TRAINING, history_folder
from train.project.record import (
    Project,
    ProjectPaths,
    Recipe,
    checkpoint_paths,
    is_imported,
    lock_project,
)


@dataclass(frozen=True, kw_only=True)
class Prepared:
    recipe: Recipe
    # The name of the recording that each file of examples came from.
    examples: dict[str, str]
    # The speaker of each, if the voice has several.
    rows: dict[str, int]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Request:
    """Both tasks of one run of training are given this."""

    options: TrainOptions
    paths: ProjectPaths
    stage: str = TRAINING
    plan: Plan = field(default_factory=Plan)
    # Names the run, through all its tasks and attempts.
    run_id: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True, kw_only=True)
class PrepareTask(Task[Prepared, None], Request):
    """This task turns recordings into examples. The plan names the engine for a new voice."""

    files: tuple[Path, ...]

    def run(self, monitor: Monitor) -> Prepared:
        from train.prepare import prepare  # Late: only the child process loads torch.

        return prepare(self, monitor)


@dataclass(frozen=True, kw_only=True)
class FitTask(Task[Budget, int], Request):
    """This task turns examples into a voice, and delivers the step of each saved checkpoint."""

    recipe: Recipe
    examples: dict[str, str]
    rows: dict[str, int] = field(default_factory=dict)
    # After a fault: go on with the budget that this job has saved, whatever the options say.
    resuming: bool = False

    def run(self, monitor: Monitor) -> Budget:
        from train.fit import fit  # Late, likewise.

        return fit(self, monitor)


@dataclass(frozen=True, kw_only=True)
class DraftTask(Task[None, None]):
    """This task makes a draft of a locked project's recordings."""

    paths: ProjectPaths

    def run(self, monitor: Monitor) -> None:
        from train.draft import make_draft  # Late, likewise.

        make_draft(self.paths, monitor)


def train_voice(
    files: Sequence[Path],
    options: TrainOptions,
    paths: ProjectPaths,
    monitor: Monitor,
    stage: str = TRAINING,
) -> Budget | None:
    """Prepare what is new, train, and write the voice, even if the user stops the training.

    Given another `stage`, do only that and what it depends on. Those before training return None.
    """
    monitor = monitor.without_repeats()
    task = PrepareTask(files=tuple(files), options=options, paths=paths, stage=stage)
    with lock_project(paths.project):
        if stage == INDEX and not checkpoint_paths(paths.project):
            raise VoicewrightError("There is no trained voice to index yet. Train it first.")
        if stage in (TRAINING, INDEX):
            return _fit(prepare_and_plan(task, monitor), monitor)
        _prepare(task, HardwareCache(paths.data, monitor))
        return None


def prepare_and_plan(task: PrepareTask, monitor: Monitor) -> FitTask:
    options, paths = task.options, task.paths
    hardware = HardwareCache(paths.data, monitor)
    prepared = _prepare(task, hardware)
    size = _size_of(prepared.recipe)
    assessment = assess(hardware, options, IF_RISKY, size)
    for sentence in assessment.trial.setbacks if assessment.trial else ():
        monitor.notify(sentence)
    plan, workload = assessment.plan, workload_of(size)
    if options.batch_size is None:
        plan = within_dataset(plan, workload, prepared.seconds)
    _check_disk(paths.project, workload)
    return FitTask(
        recipe=prepared.recipe,
        examples=prepared.examples,
        rows=prepared.rows,
        options=options,
        paths=paths,
        stage=task.stage,
        plan=plan,
        run_id=task.run_id,
    )


def _prepare(task: PrepareTask, hardware: HardwareCache) -> Prepared:
    options, paths = task.options, task.paths
    begun, monitor = bool(checkpoint_paths(paths.project)), hardware.monitor
    if is_imported(paths):
        raise VoicewrightError(
            "This voice was not trained here, and a voice's file holds too little to train it "
            "further. It still converts. Choose another name to train a new voice."
        )
    project = Project.load(paths.project)
    if project.speakers and (options.add or not task.files):
        options = replace(options, speakers=True)
    if project.spec and begun:
        engine = project.spec.engine
    else:
        advised = assess(hardware, options, NEVER if options.chosen_engine else IF_RISKY)
        engine, task = advised.plan.engine, replace(task, options=advised.options(options))
        if advised.instead:
            monitor.notify(advised.instead)
    overrides = Overrides(device=options.device, backend=options.backend)
    first = replace(plan_inference(hardware.machine(), overrides), engine=engine)
    fallbacks = Fallbacks(first, monitor.notify)
    while True:
        with fallbacks.attempt() as plan:
            return parent.run_task(replace(task, plan=plan), monitor)


def _fit(task: FitTask, monitor: Monitor) -> Budget:
    usual = workload_of(_size_of(task.recipe)).batch_size
    fallbacks = Fallbacks(task.plan, monitor.notify, "batch_size", min(task.plan.batch_size, usual))

    def on_checkpoint(step: int) -> None:
        nonlocal task
        task = replace(task, resuming=True)
        fallbacks.note_progress()

    watching = replace(monitor, deliver=on_checkpoint)
    while True:
        with fallbacks.attempt() as plan:
            if task.stage == TRAINING:
                monitor.notify(_summary(plan))
            try:
                return parent.run_task(replace(task, plan=plan), watching, ranks=len(plan.indices))
            except Fault as fault:
                # In half precision, the precision is the likelier cause.
                if fault.culprit is None or plan.precision != FP32:
                    raise
                examples = dict(task.examples)
                monitor.notify(
                    f"“{examples.pop(fault.culprit)}” keeps giving numbers that are not finite, so "
                    "it was set aside and training goes on from the last good state."
                )
                task = replace(task, examples=examples)


def _size_of(recipe: Recipe) -> ModelSize:
    return ENGINES[recipe.engine].size(recipe.settings.get("preset"), recipe.sample_rate)


def _check_disk(project: Path, workload: Workload) -> None:
    """Refuse a full disk before training, not an hour into it."""
    held = sum(map(size_of, [*checkpoint_paths(project), history_folder(project)]))
    needed_gb, free_gb = workload.disk_gb - held / GB, free_disk_bytes(project) / GB
    if free_gb < needed_gb:
        raise VoicewrightError(
            f"The disk is too full: the checkpoints need {needed_gb:.1f} GB in “{project}”, and "
            f"{free_gb:.1f} GB are free. Free some space and try again."
        )


def _summary(plan: Plan) -> str:
    cards = f"{len(plan.indices)} × " if len(plan.indices) > 1 else ""
    return Message(
        "Training {engine} on {device} in {precision}, with batches of {size}.",
        engine=plan.engine.title(),
        device=cards + plan.device.upper(),
        precision=plan.precision,
        size=plan.batch_size,
    )
