"""Plan a training run: take the planner's plan, and correct it by a trial in a child process."""

import json
import time
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from runtime.hardware.plan import (
    FP32,
    Fallbacks,
    Fault,
    NoPlanLeft,
    Overrides,
    Plan,
    Workloads,
    changed,
)
from runtime.hardware.planner import (
    CHOSEN,
    Measurement,
    choose_batch,
    make_plan,
    sizes_to_try,
    too_heavy,
)
from runtime.messages import Message, Monitor, Progress, Text, sentences
from runtime.processes import parent
from runtime.processes.probe import HardwareCache
from runtime.processes.task import Task
from train.engines.protocol import ModelSize
from train.engines.registry import ENGINES, FALLBACK, PREFERRED, workload_of
from train.options import DEFAULT_MINUTES, PLAN_OPTIONS, TrainOptions

GPU_TRIAL_SECONDS, CPU_TRIAL_SECONDS = 300, 900
_TRIAL_FIELDS = ("device", "indices", "backend", "precision", "batch_size")
_MUCH_MORE_MEMORY = 1.25

# When to run a trial that is not in the cache. fp32 on the processor is the trial's own reference
# and the last fallback, so trying it tells nothing but the time.
ALWAYS, IF_RISKY, NEVER = "always", "if risky", "never"


@dataclass(frozen=True, kw_only=True)
class TrialTask(Task[None, Measurement]):
    plan: Plan
    size: ModelSize
    batch_sizes: list[int]

    def run(self, monitor: Monitor) -> None:
        from train.planning.trial import try_plan  # Late: only the child process loads torch.

        try_plan(self, monitor)


@dataclass(frozen=True, kw_only=True)
class Trial:
    # The fields of the plan that it changed, each with its new value and the reason.
    changes: dict[str, tuple[Any, Text]]
    measured: Measurement
    # A sentence for each fallback that it needed.
    setbacks: list[Text] = field(default_factory=list)
    seconds: float
    # The device's free memory at the time.
    free_gb: float = 0.0

    def apply_to(self, plan: Plan) -> Plan:
        for name, (value, reason) in self.changes.items():
            plan = changed(plan, reason, **{name: value})
        return plan


def trial_of(
    hardware: HardwareCache, plan: Plan, size: ModelSize, fixed_batch: bool, may_run: bool
) -> Trial | None:
    """Return the cached trial of that plan. If there is none, run one or return None."""
    key = json.dumps(
        [*astuple(size), *(getattr(plan, name) for name in _TRIAL_FIELDS), fixed_batch]
    )
    earlier = hardware.known(Trial, key)
    if not may_run:
        return earlier
    devices = {(each.kind, each.index): each for each in hardware.machine().devices}
    free_gb = devices[plan.device, plan.indices[-1]].free_gb  # The last card is the weakest.
    is_sized = plan.device != "cpu" and not fixed_batch
    if is_sized and earlier and free_gb > _MUCH_MORE_MEMORY * earlier.free_gb:
        hardware.forget(key)  # Another program, such as a game, was using the card then.
    return hardware.remember(
        Trial,
        key,
        lambda: _run_trial(plan, size, fixed_batch, free_gb, hardware.monitor),
        lambda trial: bool(trial.setbacks),
    )


def _run_trial(
    first: Plan, size: ModelSize, fixed_batch: bool, free_gb: float, monitor: Monitor
) -> Trial:
    workload, began, setbacks = workload_of(size), time.monotonic(), list[str]()
    usual = min(first.batch_size, workload.batch_size)
    fallbacks, found = Fallbacks(first, setbacks.append, "batch_size", usual), list[Measurement]()
    watching, failure = replace(monitor, deliver=found.append), None
    while not found:
        with fallbacks.attempt() as plan:
            stage = Message(
                "Trying {engine} on {device}", engine=plan.engine.title(), device=plan.device
            )
            monitor.report(Progress(stage=stage))
            sizes = sizes_to_try(plan, workload, fixed_batch)
            task = TrialTask(
                plan=replace(plan, indices=plan.indices[-1:]), size=size, batch_sizes=sizes
            )
            limit = CPU_TRIAL_SECONDS if plan.device == "cpu" else GPU_TRIAL_SECONDS
            try:
                parent.run_task(task, watching, time_limit=limit)
            except Fault as fault:
                if not found:
                    raise
                failure = f"{fault} with a larger batch in the trial."
    measured, reason = choose_batch(found, workload.batch_size, free_gb)
    reason = failure if failure and measured is found[-1] else reason
    plan = changed(plan, reason, batch_size=measured.batch_size)
    changes = {
        name: (getattr(plan, name), plan.reasons.get(name, ""))
        for name in _TRIAL_FIELDS
        if getattr(plan, name) != getattr(first, name)
    }
    seconds = time.monotonic() - began
    return Trial(
        changes=changes, measured=measured, setbacks=setbacks, seconds=seconds, free_gb=free_gb
    )


@dataclass(frozen=True, kw_only=True)
class Assessment:
    plan: Plan
    size: ModelSize
    trial: Trial | None
    # Why the engine gets a lighter preset than its usual one, if it does.
    instead: str | None = None

    def options(self, given: TrainOptions) -> TrainOptions:
        return replace(given, preset=self.size.preset) if self.instead else given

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
    hardware: HardwareCache, options: TrainOptions, trying: str, size: ModelSize | None = None
) -> Assessment:
    """Plan for these options. `size` is given once the voice's engine and rate are settled."""
    engine = size.engine if size else options.chosen_engine
    overrides = Overrides(engine=engine, gpus=options.gpus, **options.values_of(PLAN_OPTIONS))
    sizes = {name: each.size(options.preset, options.sample_rate) for name, each in ENGINES.items()}
    sizes |= {size.engine: size} if size else {}
    workloads = Workloads(
        preferred=workload_of(sizes[PREFERRED.name]),
        fallback=workload_of(sizes[FALLBACK.name]),
        minutes=options.minutes,
        reason_against=PREFERRED.reason_against(options),
    )

    def plan_and_try(workloads: Workloads) -> Assessment:
        plan = make_plan(hardware.machine(), workloads, overrides)
        is_risky = (plan.device, plan.precision) != ("cpu", FP32)
        may_run = trying == ALWAYS or (trying == IF_RISKY and is_risky)
        size = sizes[plan.engine]
        trial = trial_of(hardware, plan, size, options.batch_size is not None, may_run)
        return Assessment(plan=trial.apply_to(plan) if trial else plan, size=size, trial=trial)

    lighter = not size and engine == PREFERRED.name and PREFERRED.lighter_preset(options)
    if lighter and (reason := too_heavy(hardware.machine(), workloads, overrides)):
        found = assess(hardware, replace(options, preset=lighter), trying)
        gets = Message(
            "So it gets the small preset {preset}, which RVC cannot use.", preset=lighter
        )
        instead = sentences(reason, gets)
        reasons = found.plan.reasons | {"engine": sentences(CHOSEN, instead)}
        return replace(found, plan=replace(found.plan, reasons=reasons), instead=instead)
    first_choice = make_plan(hardware.machine(), workloads, overrides).engine
    if overrides.engine or first_choice == FALLBACK.name:
        return plan_and_try(workloads)
    try:
        assessment = plan_and_try(workloads)
    except NoPlanLeft as error:
        reason_against = Message(
            "{engine} failed its trial: {cause}.",
            engine=PREFERRED.name.title(),
            cause=error.__cause__,
        )
        return plan_and_try(replace(workloads, reason_against=reason_against))
    estimate = assessment.estimate(TrainOptions())
    if assessment.plan.engine == FALLBACK.name or estimate is None:
        return assessment
    return plan_and_try(replace(workloads, measured_seconds=estimate[1]))
