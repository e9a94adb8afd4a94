"""Define the two tasks that a training job hands to child processes. This module needs no torch."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from runtime.hardware.plan import Plan
from runtime.processes.task import Task
from runtime.progress import Monitor
from train.loop.budget import Budget
from train.options import TrainOptions
from train.project.record import ProjectPaths, Recipe
from train.project.status import TRAINING


@dataclass(frozen=True, kw_only=True)
class Prepared:
    recipe: Recipe
    # The name of the recording that each file of examples came from.
    examples: dict[str, str]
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
    # After a fault: go on with the budget that this job has saved, whatever the options say.
    resuming: bool = False

    def run(self, monitor: Monitor) -> Budget:
        from train.fit import fit  # Late, likewise.

        return fit(self, monitor)
