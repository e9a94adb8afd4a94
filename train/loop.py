"""The one training loop, for every engine."""

import math
import time
from collections import Counter
from collections.abc import Callable
from statistics import fmean

import numpy as np
import torch

from hardware.faults import NOT_FINITE, Fault
from infer.progress import Monitor, Progress
from train.history import Point
from train.run import Run
from train.stages import ACTIVITIES, TRAINING
from train.trainer import Trainer

# This many bad steps within that many are no accident.
_MOST_BAD_STEPS, _WITHIN_STEPS = 3, 200


def train_loop(
    trainer: Trainer,
    run: Run,
    save: Callable[[Run], None],
    monitor: Monitor,
    review: Callable[[Point], bool] = lambda point: False,
) -> Run:
    """Train until the budget is spent or the user stops. What is returned has been saved.

    Once `review` returns True, what is left of a budget of time is hurried through.
    """
    team, guard = trainer.compute.team, _FiniteGuard(trainer, monitor)
    heldout_error = _heldout_error(trainer)
    last_tick = last_save = time.monotonic()
    errors: list[float] = []
    haste = 1.0
    while not run.finished:
        # All randomness follows from the seed and the step, so resuming repeats and skips nothing.
        torch.manual_seed(_seed_for(run, team.rank))
        if not trainer.step(run):
            guard.note_bad_step(run.step + 1)
        elif math.isfinite(trainer.last_error):
            errors.append(trainer.last_error)
        now = time.monotonic()
        seconds, stopping, due = team.leaders(
            haste * (now - last_tick),
            monitor.should_stop(),
            now - last_save >= trainer.checkpoint_seconds,
        )
        run, last_tick = run.after_step(seconds), now
        if stopping or due or run.finished:
            team.check_alike(trainer.networks.values())
            save(run)
            heldout_error, mean = _heldout_error(trainer), fmean(errors) if errors else None
            is_done = review(Point(step=run.step, training_error=mean, heldout_error=heldout_error))
            if is_done and haste == 1 and run.last_step is None:
                haste = run.haste_to_wind_down
            errors, last_save = [], time.monotonic()
        monitor.report(
            Progress(
                stage=ACTIVITIES[TRAINING],
                fraction=run.fraction,
                seconds_left=run.seconds_left and run.seconds_left / haste,
                step=run.step,
                heldout_error=heldout_error,
            )
        )
        if stopping:
            break
    return run


def _heldout_error(trainer: Trainer) -> float | None:
    error = trainer.heldout_error() if trainer.compute.team.leads else math.nan
    return error if math.isfinite(error) else None


def _seed_for(run: Run, rank: int) -> int:
    return int(np.random.SeedSequence([abs(run.seed), run.step, rank]).generate_state(1)[0])


class _FiniteGuard:
    """Lets a rare bad step pass. When they recur, it looks for a recording that is to blame."""

    def __init__(self, trainer: Trainer, monitor: Monitor) -> None:
        self.trainer, self.monitor = trainer, monitor
        self.recent: dict[int, list[slice]] = {}

    def note_bad_step(self, step: int) -> None:
        if not self.recent:
            self.monitor.notify(f"Step {step} gave numbers that are not finite and was skipped.")
        self.recent = {n: crops for n, crops in self.recent.items() if step - n < _WITHIN_STEPS}
        self.recent[step] = self.trainer.last_crops
        if len(self.recent) >= _MOST_BAD_STEPS:
            raise Fault(NOT_FINITE, f"at step {step}", self._culprit())

    def _culprit(self) -> str | None:
        corpus = self.trainer.corpus
        failing = [crop for crops in self.recent.values() for crop in crops if self._fails(crop)]
        votes = Counter(name for crop in failing for name in corpus.recordings_in(crop))
        if not votes:
            return None
        [(suspect, _)] = votes.most_common(1)
        # If the other recordings fail too, the fault lies in the weights or the device.
        length = failing[0].stop - failing[0].start
        starts = range(0, corpus.training.features.frames - length + 1, length)
        crops = (slice(start, start + length) for start in starts)
        other = next((crop for crop in crops if suspect not in corpus.recordings_in(crop)), None)
        return suspect if other and not self._fails(other) else None

    def _fails(self, crop: slice) -> bool:
        audio, gradients = self.trainer.rehearse(crop)
        return not all(tensor.isfinite().all() for tensor in (audio, *gradients))
