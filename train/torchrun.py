"""Train as one rank of a torchrun launch, on one machine or several."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from infer.audio.sources import find_sources
from runtime.hardware.devices import available_devices
from runtime.hardware.plan import FP32, PRECISIONS, Plan
from runtime.processes.probe import HardwareCache
from runtime.progress import Monitor
from train.engines.registry import FALLBACK
from train.fit import follow, lead
from train.loop.budget import Budget
from train.loop.compute import Compute, ProcessGroup, join_group
from train.options import TrainOptions
from train.pipeline import prepare_and_plan
from train.planning.plan import NEVER, assess
from train.project.record import ProjectPaths, lock_project
from train.tasks import PrepareTask


def train_as_rank(
    sources: Sequence[Path], options: TrainOptions, paths: ProjectPaths, monitor: Monitor
) -> Budget | None:
    """Train as this rank. Only the first reads audio, writes the voice and returns a budget."""
    rank, size, card = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    kind = available_devices()[0] if options.device == "auto" else options.device.partition(":")[0]
    options = replace(options, device=f"{kind}:{card}" if kind in ("cuda", "xpu") else kind, gpus=1)
    with join_group(rank, size, "env://", on_cuda=kind == "cuda") as group:
        if not group.is_leader:
            hardware = HardwareCache(paths.data, monitor)
            shared = TrainOptions(
                engine=FALLBACK.name,
                device=options.device,
                backend=options.backend,
                precision=options.precision,
            )
            own = assess(hardware, shared, NEVER).plan
            follow(*_agree_on_plan(own, group))
            return None
        with lock_project(paths.project):
            files = tuple(find_sources(sources, monitor.notify))
            preparing = PrepareTask(files=files, options=options, paths=paths)
            task = prepare_and_plan(preparing, monitor.without_repeats())
            return lead(task, *_agree_on_plan(task.plan, group), monitor)


def _agree_on_plan(own: Plan, group: ProcessGroup) -> tuple[Compute, int]:
    """Return a `Compute` in a precision that all ranks share, and the leader's batch size."""
    least, most = group.min_and_max(PRECISIONS.index(own.precision))
    plan = own if least == most else replace(own, precision=FP32)
    return Compute.of(plan, group), int(group.broadcast(own.batch_size)[0])
