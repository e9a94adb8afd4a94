"""Track where a training run stands, and how much of its budget is left."""

from dataclasses import dataclass, replace

from train.options import DEFAULT_MINUTES

# Ending early takes this share of the time spent so far, so that the learning rate still decays.
_WINDING_DOWN_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A budget is a number of steps or seconds of training, with its own warm-up and decay."""

    seed: int
    step: int = 0
    first_step: int = 0
    last_step: int | None = None
    budget_seconds: float = 0.0
    spent_seconds: float = 0.0

    @property
    def steps_taken(self) -> int:
        return self.step - self.first_step

    @property
    def fraction(self) -> float:
        if self.finished:
            return 1.0
        if self.last_step is not None:
            return self.steps_taken / (self.last_step - self.first_step)
        return self.spent_seconds / self.budget_seconds

    @property
    def finished(self) -> bool:
        if self.last_step is not None:
            return self.step >= self.last_step
        return self.spent_seconds >= self.budget_seconds

    @property
    def seconds_left(self) -> float | None:
        if self.last_step is None:
            return max(0.0, self.budget_seconds - self.spent_seconds)
        if self.steps_taken == 0:
            return None
        return (self.last_step - self.step) * self.spent_seconds / self.steps_taken

    def lr_factor(self, warmup_steps: int, final_share: float) -> float:
        """Return the share of the full learning rate: a linear warm-up, then a linear decay."""
        return min((self.steps_taken + 1) / warmup_steps, 1 - (1 - final_share) * self.fraction)

    @property
    def speedup_to_wind_down(self) -> float:
        """Return how many times as fast a budget of time must be spent for the run to end soon."""
        return max(1.0, (1 - self.fraction) / (_WINDING_DOWN_SHARE * self.fraction))

    def after_step(self, seconds: float) -> "Budget":
        return replace(self, step=self.step + 1, spent_seconds=self.spent_seconds + seconds)

    def with_budget(
        self, minutes: float | None, steps: int | None, default_steps: int | None = None
    ) -> "Budget":
        """Return this budget if it is unfinished and no other is asked for, or else a new one."""
        unspecified = minutes is None and steps is None
        if unspecified and default_steps:
            steps = self.step + default_steps
        seconds = 0.0 if steps is not None else 60 * (minutes or DEFAULT_MINUTES)
        unchanged = (steps, seconds) == (self.last_step, self.budget_seconds)
        if not self.finished and (unspecified or unchanged):
            return self
        return replace(
            self, first_step=self.step, last_step=steps, budget_seconds=seconds, spent_seconds=0.0
        )
