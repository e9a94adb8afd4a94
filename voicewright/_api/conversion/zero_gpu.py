"""Convert on a ZeroGPU Space, where a card exists only inside a function marked `spaces.GPU`.

Outside it, torch claims a card that is not there. So nothing else asks torch, and training uses
the processor.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from infer.convert.results import Converted
from runtime.hardware.plan import CUDNN, Fault, Plan
from runtime.messages import Monitor
from runtime.processes.task import Outcome, outcome_of

if TYPE_CHECKING:
    from infer.convert.batch import Batch

# Estimates, for want of a card to measure on: loading the networks, and a second of audio.
_LOADING_SECONDS, _SHARE_OF_AUDIO, _MAX_BORROWED_SECONDS = 12, 0.15, 60
# A browser's recording does not say how long it is.
_UNSTATED_SECONDS = 60
_PLAN = Plan(device="cuda", backend=CUDNN, chunk_seconds=16)
# The task's outcome, its notices, and the results that it delivered.
Report = tuple[Outcome, list[str], list[Converted]]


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
    """Convert on the card, and return whether it finished. Finished files are always delivered."""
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
