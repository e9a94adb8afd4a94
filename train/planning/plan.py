"""Plan a training run on this computer: take the planner's plan, and correct it by a trial."""

from dataclasses import dataclass, replace

from runtime.hardware.plan import FP32, Overrides, Plan, Workloads
from runtime.hardware.planner import make_plan
from runtime.hardware.recovery import NoPlanLeft
from runtime.processes.probe import HardwareCache
from train.engines.protocol import ModelSize
from train.engines.registry import ENGINES, FALLBACK, PREFERRED, workload_of
from train.options import DEFAULT_MINUTES, TrainOptions
from train.planning.trial import Trial, trial_of

# When to run a trial that is not in the cache. fp32 on the processor is the trial's own reference
# and the last fallback, so trying it tells nothing but the time.
ALWAYS, IF_RISKY, NEVER = "always", "if risky", "never"


@dataclass(frozen=True, kw_only=True)
class Assessment:
    plan: Plan
    size: ModelSize
    trial: Trial | None

    def estimate(self, options: TrainOptions) -> tuple[int, float] | None:
        """Return the steps and seconds of a new voice's training loop, if a trial has run."""
        if self.trial is None:
            return None
        workload = workload_of(self.size)
        early_step = self.trial.measured.early_step_seconds
        late_step = self.trial.measured.step_seconds * workload.late_factor
        if options.minutes is None and (steps := options.steps or workload.steps):
            early = min(round(workload.early_share * steps), workload.early_steps)
            return steps, early * early_step + (steps - early) * late_step
        seconds = 60 * (options.minutes or DEFAULT_MINUTES)
        early = min(round(workload.early_share * seconds / early_step), workload.early_steps)
        return early + round(max(0, seconds - early * early_step) / late_step), seconds


def assess(
    hardware: HardwareCache,
    options: TrainOptions,
    trying: str,
    size: ModelSize | None = None,
) -> Assessment:
    """Plan for these options. `size` is given once the voice's engine and rate are settled."""
    overrides = Overrides(
        engine=size.engine if size else options._chosen_engine,
        device=options.device,
        backend=options.backend,
        precision=options.precision,
        batch_size=options.batch_size,
        gpus=options.gpus,
    )
    sizes = {name: each.size(options.preset, options.sample_rate) for name, each in ENGINES.items()}
    sizes |= {size.engine: size} if size else {}
    workloads = Workloads(
        preferred=workload_of(sizes[PREFERRED.name]),
        fallback=workload_of(sizes[FALLBACK.name]),
        minutes=options.minutes,
        obstacle=PREFERRED.obstacle(options),
    )

    def plan_and_try(workloads: Workloads) -> Assessment:
        plan = make_plan(hardware.machine(), workloads, overrides)
        is_risky = (plan.device, plan.precision) != ("cpu", FP32)
        may_run = trying == ALWAYS or (trying == IF_RISKY and is_risky)
        size = sizes[plan.engine]
        trial = trial_of(hardware, plan, size, options.batch_size is not None, may_run)
        return Assessment(plan=trial.apply_to(plan) if trial else plan, size=size, trial=trial)

    first_choice = make_plan(hardware.machine(), workloads, overrides).engine
    if overrides.engine or first_choice == FALLBACK.name:
        return plan_and_try(workloads)
    try:
        assessment = plan_and_try(workloads)
    except NoPlanLeft as error:
        obstacle = f"{PREFERRED.name.title()} failed its trial: {error.__cause__}."
        return plan_and_try(replace(workloads, obstacle=obstacle))
    estimate = assessment.estimate(TrainOptions())
    if assessment.plan.engine == FALLBACK.name or estimate is None:
        return assessment
    return plan_and_try(replace(workloads, measured_seconds=estimate[1]))
