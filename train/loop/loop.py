"""Run the training loop that every engine shares, and watch for steps that are not finite."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
import torch

from runtime.hardware.plan import NOT_FINITE, Fault
from runtime.messages import Monitor, Progress
from train.loop.budget import Budget
from train.loop.trainer import Trainer
from train.project.history import ACTIVITIES, TRAINING, Point

# A step that is not finite is skipped, unless this many fall within `_WITHIN_STEPS` steps.
_MAX_BAD_STEPS, _WITHIN_STEPS = 3, 200


def train_loop(
    trainer: Trainer,
    budget: Budget,
    save: Callable[[Budget], None],
    monitor: Monitor,
    validate: Callable[[Point], bool] = lambda point: False,
) -> Budget:
    """Train until the budget is spent or the user stops, and return the budget as last saved.

    Once `validate` returns True, the rest of a budget of time is spent faster, to end it soon.
    """
    group, guard = trainer.compute.group, _FiniteGuard(trainer, monitor)
    heldout_error = _heldout_error(trainer)
    last_tick = last_save = time.monotonic()
    errors: list[float] = []
    speedup = 1.0
    while not budget.finished:
        # All randomness follows from the seed and the step, so resuming repeats and skips nothing.
        torch.manual_seed(_seed_for(budget, group.rank))
        if not trainer.step(budget):
            guard.note_bad_step(budget.step + 1)
        elif math.isfinite(trainer.last_error):
            errors.append(trainer.last_error)
        now = time.monotonic()
        seconds, stopping, due = group.broadcast(
            speedup * (now - last_tick),
            monitor.should_stop(),
            now - last_save >= trainer.checkpoint_seconds,
        )
        budget, last_tick = budget.after_step(seconds), now
        if stopping or due or budget.finished:
            group.check_in_sync(trainer.networks.values())
            save(budget)
            heldout_error, mean = _heldout_error(trainer), fmean(errors) if errors else None
            point = Point(step=budget.step, training_error=mean, heldout_error=heldout_error)
            if validate(point) and speedup == 1 and budget.last_step is None:
                speedup = budget.speedup_to_wind_down
            errors, last_save = [], time.monotonic()
        monitor.report(
            Progress(
                stage=ACTIVITIES[TRAINING],
                fraction=budget.fraction,
                seconds_left=budget.seconds_left and budget.seconds_left / speedup,
                step=budget.step,
                heldout_error=heldout_error,
            )
        )
        if stopping:
            break
    return budget


def _heldout_error(trainer: Trainer) -> float | None:
    is_scored = trainer.compute.group.is_leader and trainer.corpus.unseen
    error = trainer.heldout_error() if is_scored else math.nan
    return error if math.isfinite(error) else None


def _seed_for(budget: Budget, rank: int) -> int:
    return int(np.random.SeedSequence([abs(budget.seed), budget.step, rank]).generate_state(1)[0])


class _FiniteGuard:
    """This lets a rare bad step pass. When they recur, it looks for a recording to blame."""

    def __init__(self, trainer: Trainer, monitor: Monitor) -> None:
        self.trainer, self.monitor = trainer, monitor
        self.recent: dict[int, Sequence[slice]] = {}

    def note_bad_step(self, step: int) -> None:
        if not self.recent:
            self.monitor.notify(f"Step {step} gave numbers that are not finite and was skipped.")
        self.recent = {n: crops for n, crops in self.recent.items() if step - n < _WITHIN_STEPS}
        self.recent[step] = self.trainer.last_crops
        if len(self.recent) >= _MAX_BAD_STEPS:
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
        audio, gradients = self.trainer.dry_run(crop)
        return not all(tensor.isfinite().all() for tensor in (audio, *gradients))
