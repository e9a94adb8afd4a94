"""Train as one rank of a torchrun launch, on one machine or several."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hardware.plan import FP32, PRECISIONS, Plan
from hardware.probe import available_devices
from infer.discovery import find_files
from infer.pretrained.store import WeightStore
from infer.progress import Monitor
from train.compute import Compute
from train.fitting import Fit, follow, lead
from train.options import TrainOptions
from train.pipeline import prepare
from train.planning import NEVER, assess
from train.project import Places, exclusive
from train.run import Run
from train.survey import Survey
from train.team import Team, joined


def train_as_rank(
    paths: Sequence[Path], options: TrainOptions, places: Places, monitor: Monitor
) -> Run | None:
    """None on every rank but the first, which alone reads the recordings and writes the voice."""
    rank, size, card = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    kind = available_devices()[0] if options.device == "auto" else options.device.partition(":")[0]
    options = replace(options, device=f"{kind}:{card}" if kind in ("cuda", "xpu") else kind, gpus=1)
    with joined(rank, size, "env://", on_cuda=kind == "cuda") as team:
        if not team.leads:
            survey, store = Survey(places.data, monitor), WeightStore(places.models, monitor)
            shared = TrainOptions(
                engine="compact",
                device=options.device,
                backend=options.backend,
                precision=options.precision,
            )
            own = assess(survey, store, shared, NEVER).plan
            follow(*_agreed(own, team))
            return None
        with exclusive(places.project):
            prepared = prepare(find_files(paths), options, places, monitor.without_repeats())
            return lead(Fit.parse(prepared.arguments), *_agreed(prepared.plan, team), monitor)


def _agreed(own: Plan, team: Team) -> tuple[Compute, int]:
    """All ranks share one precision, and the leader's batch size."""
    least, most = team.extremes(PRECISIONS.index(own.precision))
    plan = own if least == most else replace(own, precision=FP32)
    return Compute.of(plan, team), int(team.leaders(own.batch_size)[0])
