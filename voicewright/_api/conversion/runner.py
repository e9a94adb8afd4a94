"""Run a conversion on the planned device: in this process, a card's worker, or a borrowed card."""

from __future__ import annotations

import functools
import math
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
from runtime.hardware.plan import CUDNN, Fallbacks, Fault, Overrides, Plan
from runtime.hardware.planner import plan_inference
from runtime.messages import Message, Monitor, Notify, Stopped, VoicewrightError, sentences
from runtime.processes.probe import HardwareCache
from runtime.processes.task import Outcome, Result, Task, outcome_of
from voicewright._api.jobs import CARD_WORKER, Job
from voicewright._api.storage import tidy_now_and_then
from voicewright._api.workspace import PathLike, Paths, Workspace, as_paths

if TYPE_CHECKING:
    from infer.convert.batch import Batch

# The plan that worked after any fallbacks, by the worker's process id and the plan first tried.
_working_plans: dict[tuple[int | None, str], Plan] = {}

# Estimates, for want of a card to measure on: loading the networks, and a second of audio.
_LOADING_SECONDS, _SHARE_OF_AUDIO, _MAX_BORROWED_SECONDS = 12, 0.15, 60
# A browser's recording does not say how long it is.
_UNSTATED_SECONDS = 60
_PLAN = Plan(device="cuda", backend=CUDNN, chunk_seconds=16)
# The task's outcome, its notices, and the results that it delivered.
Report = tuple[Outcome, list[str], list[Converted]]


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
) -> Batch:
    """Find the files, for a batch of the kind that the options are for."""
    from infer.convert.clips import ClipBatch  # Late: torch takes seconds to import.
    from infer.convert.songs import SongBatch

    paths, folder = as_paths(sources), Path(out).expanduser()
    are_songs = isinstance(options, CoverOptions)
    tags = ALL_TAGS if are_songs else NOT_SOURCES
    given: dict[str, Any] = {
        "voice": None if voice is None else workspace.existing_voice(voice),
        "files": tuple(find_sources(paths, notify, folder, tags=tags)),
        "out": folder,
        "root": common_folder(paths),
        "models": workspace.models,
        "options": options,
    }
    return SongBatch(cache=workspace.stems, **given) if are_songs else ClipBatch(**given)


def run_batch(workspace: Workspace, batch: Batch, monitor: Monitor) -> list[Converted]:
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
        counts = {"done": len(done), "count": len(batch.files)}
        monitor.notify(Message("Cancelled after {done} of {count} files.", **counts))
        return done
    if not done:
        raise no_audio(batch)
    tidy_now_and_then(workspace)
    return done


def no_audio(batch: Batch) -> VoicewrightError:
    hint = Message("Give a recording such as a WAV, FLAC, MP3 or M4A file.")
    return VoicewrightError(sentences(batch.lacking, hint))


def plan_for(workspace: Workspace, options: VoiceOptions, monitor: Monitor) -> Plan:
    from runtime.hardware import devices  # Late: torch takes seconds to import.

    on_processor = options.device == "cpu" or current_limits().borrows_card
    if on_processor or (options.device, devices.available_devices()) == ("auto", ["cpu"]):
        return Plan(chunk_seconds=options.chunk_seconds or Plan.chunk_seconds)
    overrides = Overrides(**options.values_of(["device", "backend", "chunk_seconds"]))
    return plan_inference(HardwareCache(workspace.root, monitor).machine(), overrides)


@functools.cache
def gpu_function() -> Callable[[Batch], Report]:
    """Return the function that gets a card. A Space starts only if this is called before launch."""
    import spaces

    return spaces.GPU(duration=seconds_needed)(_on_card)


def seconds_needed(task: Batch) -> int:
    """Estimate the time on the card. Of a visitor's daily 2 minutes, 1.5 times it must be left."""
    from infer.audio.container import stated_seconds  # Late: the page starts without the decoder.

    lengths = [stated_seconds(file) or _UNSTATED_SECONDS for file in task.files]
    return min(_MAX_BORROWED_SECONDS, math.ceil(_LOADING_SECONDS + _SHARE_OF_AUDIO * sum(lengths)))


def convert_on_borrowed_card(task: Batch, monitor: Monitor) -> bool:
    """Convert on a ZeroGPU Space's card, and return whether that finished the batch.

    There a card exists only inside a function marked `spaces.GPU`. Outside it, torch claims one
    that is not there. So nothing else asks torch, and training uses the processor.
    """
    # Neither a download nor an import may use up the visitor's time on the card.
    if not (part := task.part_for_card(monitor)):
        return False
    try:
        outcome, notices, results = gpu_function()(replace(part, plan=_PLAN))
    except Exception as error:  # Such as a visitor's quota that is used up.
        monitor.notify(f"No graphics card could be borrowed ({error}), so the processor is used.")
        return False
    for notice in notices:
        monitor.notify(notice)
    for result in results:
        monitor.deliver(result)
    try:
        outcome.unwrap()
    except Fault as fault:
        monitor.notify(f"{fault}, so the processor is used.")
        return False
    return part is task


def _on_card(task: Batch) -> Report:
    """Run the task. This happens in a forked process, so only plain data goes in and out."""
    import torch

    # A fork has none of the threads that torch has started in the page, and would wait for them.
    torch.set_num_threads(1)
    notices, results = list[str](), list[Converted]()
    monitor = Monitor(notify=notices.append, deliver=results.append)
    return outcome_of(lambda: task.run(monitor)), notices, results
