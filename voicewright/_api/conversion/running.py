"""Carry out a task on files, on the planned device.

The processor works in this process, and a graphics card in a warm worker process.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from infer.convert.task import Converted, FilesTask
from infer.options import ConvertOptions
from runtime.errors import Notify, VoicewrightError
from runtime.hardware.plan import Overrides, Plan
from runtime.hardware.planner import plan_inference
from runtime.hardware.recovery import Fallbacks, fault_of, run_with_fallbacks
from runtime.limits import current_limits
from runtime.processes import task as tasks
from runtime.processes.probe import HardwareCache
from runtime.progress import Monitor, Stopped
from voicewright._api.conversion.zero_gpu import convert_on_borrowed_card
from voicewright._api.jobs import CARD_WORKER, Job
from voicewright._api.workspace import OnProgress, Workspace

# The plan that worked after any fallbacks, by the worker's process id and the plan first tried.
_working_plans: dict[tuple[int | None, str], Plan] = {}


def run_conversion(workspace: Workspace, task: FilesTask, monitor: Monitor) -> list[Converted]:
    """Carry out the task on the planned device. After a fault, no finished file is redone."""
    done, deliver = list[Converted](), monitor.deliver

    def on_result(converted: Converted) -> None:
        done.append(converted)
        deliver(converted)

    def attempt(plan: Plan) -> None:
        given = replace(task, plan=plan, done=tuple(done))
        if plan.device != "cpu":
            CARD_WORKER.run(given, monitor, lambda: Job.running(workspace) is not None)
            if pid := CARD_WORKER.pid:
                _working_plans.clear()
                _working_plans[pid, repr(planned)] = plan
            return
        try:  # No driver can crash this process, so it needs no child.
            tasks.execute(given, monitor)
        except (RuntimeError, MemoryError) as error:
            raise fault_of(error) or error from error

    monitor = replace(monitor.without_repeats(), deliver=on_result)
    may_borrow = current_limits().borrows_card and task.options.device != "cpu"
    try:
        planned = replace(plan_for(workspace, task.options, monitor), reasons={})
        plan = _working_plans.get((CARD_WORKER.pid, repr(planned)), planned)
        if not (may_borrow and convert_on_borrowed_card(task, monitor)):
            cpu_seconds = min(plan.chunk_seconds, Plan.chunk_seconds)
            fallbacks = Fallbacks(plan, "chunk_seconds", cpu_seconds)
            run_with_fallbacks(fallbacks, attempt, monitor.notify)
    except Stopped:
        monitor.notify(f"Cancelled after {len(done)} of {len(task.files)} files.")
        return done
    if task.files and not done:
        raise no_audio(task.lacking)
    return done


def files_monitor(
    notify: Notify,
    on_file: Callable[[Path], None],
    on_progress: OnProgress,
    should_stop: Callable[[], bool],
) -> Monitor:
    """Return a monitor for the API's callbacks. `on_file` gets every path that is written."""

    def deliver(done: Converted) -> None:
        for path in done.paths:
            on_file(path)

    return Monitor(report=on_progress, notify=notify, should_stop=should_stop, deliver=deliver)


def no_audio(lacking: str = FilesTask.lacking) -> VoicewrightError:
    return VoicewrightError(
        f"There is no {lacking}. Give a recording such as a WAV, FLAC, MP3 or M4A file."
    )


def plan_for(workspace: Workspace, options: ConvertOptions, monitor: Monitor) -> Plan:
    from runtime.hardware import devices  # Late: torch takes seconds to import.

    on_processor = options.device == "cpu" or current_limits().borrows_card
    if on_processor or (options.device, devices.available_devices()) == ("auto", ["cpu"]):
        return Plan(chunk_seconds=options.chunk_seconds or Plan.chunk_seconds)
    overrides = Overrides(
        device=options.device, backend=options.backend, chunk_seconds=options.chunk_seconds
    )
    return plan_inference(HardwareCache(workspace.root, monitor).machine(), overrides)
