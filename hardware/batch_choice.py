"""Choose a batch size from what a trial measured."""

from collections.abc import Sequence
from dataclasses import dataclass

from hardware.plan import Plan, Workload

# The rest is for the held-out check, for fragmentation, and for the desktop.
_MEMORY_SHARE = 0.85
# Windows moves video memory into RAM instead of failing, which shows only as a slowdown.
_SPILLED, _WORTH_GROWING = 0.8, 1.1


@dataclass(frozen=True, kw_only=True)
class Measurement:
    batch_size: int
    step_seconds: float
    # Of a step before the discriminators join in. The same, for an engine with no such phase.
    early_step_seconds: float
    peak_gb: float

    @property
    def examples_per_second(self) -> float:
        return self.batch_size / self.step_seconds


def sizes_to_try(plan: Plan, workload: Workload, fixed: bool) -> list[int]:
    """Smallest first. A processor gains nothing from larger batches."""
    if fixed or plan.device == "cpu":
        return [plan.batch_size]
    largest = (
        workload.most_batch_size if plan.batch_size == workload.batch_size else plan.batch_size
    )
    return sorted({max(1, largest >> halvings) for halvings in range(4)})


def choose_batch(
    measurements: Sequence[Measurement], usual: int, free_gb: float
) -> tuple[Measurement, str]:
    best = measurements[0]
    for larger in measurements[1:]:
        gain = larger.examples_per_second / best.examples_per_second
        if larger.peak_gb > _MEMORY_SHARE * free_gb:
            return best, f"A batch of {larger.batch_size} nearly filled the memory in the trial."
        if gain < _SPILLED:
            return best, f"A batch of {larger.batch_size} fitted, but was much slower in the trial."
        if gain < _WORTH_GROWING and larger.batch_size > usual:
            return best, f"A batch of {larger.batch_size} was hardly faster in the trial."
        best = larger
    return best, "It is the largest that was tried and worked, and the fastest."
