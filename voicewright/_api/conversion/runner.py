"""Run a conversion on the planned device: a processor in this process, a card in its worker."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from infer.audio.sources import ALL_TAGS, NOT_SOURCES, find_sources
from infer.convert.results import Converted
from infer.options import CoverOptions, VoiceOptions
from runtime.environment import current_limits
from runtime.files.user_files import common_folder
from runtime.hardware.plan import Fallbacks, Overrides, Plan
from runtime.hardware.planner import plan_inference
from runtime.messages import Message, Monitor, Notify, Stopped, VoicewrightError, sentences
from runtime.processes.probe import HardwareCache
from runtime.processes.task import Result, Task
from voicewright._api.conversion.zero_gpu import convert_on_borrowed_card
from voicewright._api.jobs import CARD_WORKER, Job
from voicewright._api.storage import tidy_now_and_then
from voicewright._api.workspace import OnProgress, PathLike, Paths, Workspace, as_paths

if TYPE_CHECKING:
    from infer.convert.batch import Batch

# The plan that worked after any fallbacks, by the worker's process id and the plan first tried.
_working_plans: dict[tuple[int | None, str], Plan] = {}


class Runner(Fallbacks):
    """This starts from the plan that last worked in the card's worker, or else a new one."""

    def __init__(self, workspace: Workspace, options: VoiceOptions, monitor: Monitor) -> None:
        self.workspace, self.monitor = workspace, monitor
        self.planned = replace(plan_for(workspace, options, monitor), reasons={})
        plan = _working_plans.get((CARD_WORKER.pid, repr(self.planned)), self.planned)
        cpu_seconds = min(plan.chunk_seconds, Plan.chunk_seconds)
        super().__init__(plan, monitor.notify, "chunk_seconds", cpu_seconds)

    def call(self, task: Task[Result, Any]) -> Callable[[], Result]:
        """Return what runs the task. A card's driver can crash a process, so it gets the worker."""
        on_card = self.plan.device != "cpu"
        return partial(self._in_worker, task) if on_card else partial(task.run, self.monitor)

    def _in_worker(self, task: Task[Result, Any]) -> Result:
        result = CARD_WORKER.run(task, self.monitor, lambda: bool(Job.running(self.workspace)))
        if pid := CARD_WORKER.pid:
            _working_plans.clear()
            _working_plans[pid, repr(self.planned)] = self.plan
        return result


def new_batch(
    workspace: Workspace,
    sources: Paths,
    voice: str | None,
    out: PathLike,
    options: VoiceOptions,
    notify: Notify,
) -> "Batch":
    """Find the files, for a batch of the kind that the options are for."""
    from infer.convert.batch import ClipBatch  # Late: torch takes seconds to import.
    from infer.convert.songs import SongBatch

    paths, folder = as_paths(sources), Path(out).expanduser()
    tags = ALL_TAGS if isinstance(options, CoverOptions) else NOT_SOURCES
    given: dict[str, Any] = {
        "voice": None if voice is None else workspace.existing_voice(voice),
        "files": tuple(find_sources(paths, notify, folder, tags=tags)),
        "out": folder,
        "root": common_folder(paths),
        "models": workspace.models,
        "options": options,
    }
    return (
        SongBatch(cache=workspace.stems, **given)
        if isinstance(options, CoverOptions)
        else ClipBatch(**given)
    )


def run_batch(workspace: Workspace, batch: "Batch", monitor: Monitor) -> list[Converted]:
    """Return the results, which the monitor also gets one by one. No fault has a file redone."""
    done, deliver = list[Converted](), monitor.deliver

    def on_result(converted: Converted) -> None:
        done.append(converted)
        deliver(converted)

    monitor = replace(monitor.without_repeats(), deliver=on_result)
    may_borrow = current_limits().borrows_card and batch.options.device != "cpu"
    try:
        runner = Runner(workspace, batch.options, monitor)
        is_finished = not batch.files or (may_borrow and convert_on_borrowed_card(batch, monitor))
        while not is_finished:
            with runner.attempt() as plan:
                runner.call(replace(batch, plan=plan, done=tuple(done)))()
                is_finished = True
    except Stopped:
        monitor.notify(
            Message(
                "Cancelled after {done} of {count} files.", done=len(done), count=len(batch.files)
            )
        )
        return done
    if not done:
        raise no_audio(batch)
    tidy_now_and_then(workspace)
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


def no_audio(batch: "Batch") -> VoicewrightError:
    hint = Message("Give a recording such as a WAV, FLAC, MP3 or M4A file.")
    return VoicewrightError(sentences(batch.lacking, hint))


def plan_for(workspace: Workspace, options: VoiceOptions, monitor: Monitor) -> Plan:
    from runtime.hardware import devices  # Late: torch takes seconds to import.

    on_processor = options.device == "cpu" or current_limits().borrows_card
    if on_processor or (options.device, devices.available_devices()) == ("auto", ["cpu"]):
        return Plan(chunk_seconds=options.chunk_seconds or Plan.chunk_seconds)
    overrides = Overrides(**options.values_of(["device", "backend", "chunk_seconds"]))
    return plan_inference(HardwareCache(workspace.root, monitor).machine(), overrides)
