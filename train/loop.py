"""The one training loop, for every engine."""

import time
from collections.abc import Callable

import numpy as np
import torch

from infer.errors import VoicewrightError
from infer.progress import Monitor, Progress
from train.run import Run
from train.trainer import Trainer

_MOST_BAD_STEPS = 10


def train_loop(trainer: Trainer, run: Run, save: Callable[[Run], None], monitor: Monitor) -> Run:
    """Train until the budget is spent or the user stops. What is returned has been saved."""
    heldout_error = trainer.heldout_error()
    bad_steps, warned = 0, False
    last_tick = last_save = time.monotonic()
    while not run.finished:
        # All randomness follows from the seed and the step, so resuming repeats and skips nothing.
        torch.manual_seed(_seed_for(run))
        bad_steps = 0 if trainer.step(run) else bad_steps + 1
        if bad_steps and not warned:
            monitor.notify(f"Step {run.step + 1} gave numbers that are not finite and was skipped.")
            warned = True
        if bad_steps == _MOST_BAD_STEPS:
            raise VoicewrightError(
                "Training keeps giving numbers that are not finite, so it was ended; the last "
                "checkpoint is intact. Train again with the device set to cpu."
            )
        now = time.monotonic()
        run, last_tick = run.after_step(now - last_tick), now
        stopping = monitor.should_stop()
        if stopping or run.finished or now - last_save >= trainer.checkpoint_seconds:
            heldout_error = trainer.heldout_error()
            save(run)
            last_save = time.monotonic()
        monitor.report(
            Progress(
                stage="Training",
                fraction=run.fraction,
                seconds_left=run.seconds_left,
                step=run.step,
                heldout_error=heldout_error,
            )
        )
        if stopping:
            break
    return run


def _seed_for(run: Run) -> int:
    return int(np.random.SeedSequence([abs(run.seed), run.step]).generate_state(1)[0])
