"""Run the hardware trial inside a child process: real training steps on made-up audio."""

import math
import statistics
import time

import torch
from torch import Tensor

from infer.audio.grid import FRAME_RATE, FRAMES_PER_CONTENT
from infer.features.frames import Features
from runtime.hardware import devices
from runtime.hardware.plan import FP32, WRONG_RESULTS, Fault, Plan
from runtime.hardware.planner import Measurement
from runtime.messages import Monitor
from train.dataset.examples import Corpus, Example
from train.engines.protocol import ModelSize
from train.engines.registry import ENGINES, TrainerSpec, workload_of
from train.loop.budget import Budget
from train.loop.compute import HALF_TYPES, Compute
from train.loop.trainer import Trainer
from train.planning.plan import TrialTask

# The audio of one short crop, and the gradient of each layer.
DryRun = tuple[Tensor, list[Tensor]]
_FRAMES, _DRY_RUN_FRAMES = 10 * FRAME_RATE, 48
_MEDIAN_F0_HZ = 180.0
# A processor that others share changes speed from second to second.
_TIMING_SECONDS = {"cpu": 5.0, None: 1.0}
_LATE_STEP = 10**6
# The relative errors that rounding explains. fp32 has room for the TF32 of newer cards.
_AUDIO_TOLERANCE = {FP32: 0.02, None: 0.2}
_GRADIENT_TOLERANCE = {FP32: 0.3, None: 0.7}
_MIN_JUDGED_SIZE, _MIN_JUDGED_SHARE = 64, 1e-4


def try_plan(task: TrialTask, monitor: Monitor) -> None:
    """Deliver each measurement as it is made, because the next may end the process."""
    plan, size = task.plan, task.size
    if (plan.device, plan.precision) != ("cpu", FP32):
        reference = dry_run_on(size, Compute.of(Plan()))
        compute = Compute.of(plan)
        _try_matrix_products(compute)
        compare(dry_run_on(size, compute), reference, plan.precision)
    compute, seconds = Compute.of(plan), _TIMING_SECONDS.get(plan.device, _TIMING_SECONDS[None])
    for batch_size in task.batch_sizes:
        trainer = synthetic_trainer(size, compute, batch_size)
        has_early_phase = workload_of(size).early_steps > 0
        step_seconds = _time_steps(trainer, _LATE_STEP, seconds)
        early_seconds = _time_steps(trainer, 0, seconds) if has_early_phase else step_seconds
        measurement = Measurement(
            batch_size=batch_size,
            step_seconds=step_seconds,
            early_step_seconds=early_seconds,
            peak_gb=devices.peak_memory_gb(compute.device),
        )
        monitor.deliver(measurement)
        del trainer


def synthetic_trainer(size: ModelSize, compute: Compute, batch_size: int) -> Trainer:
    settings = ENGINES[size.engine].settings(size)
    spec = TrainerSpec(engine=size.engine, settings=settings, median_f0_hz=_MEDIAN_F0_HZ, seed=0)
    return spec.build(_made_up_corpus(size), compute, batch_size)


def dry_run_on(size: ModelSize, compute: Compute) -> DryRun:
    return synthetic_trainer(size, compute, 1).dry_run(slice(0, _DRY_RUN_FRAMES))


def compare(found: DryRun, reference: DryRun, precision: str) -> None:
    """Raise a fault if the audio or a gradient is further off than rounding explains."""
    if not all(tensor.isfinite().all() for tensor in (found[0], *found[1])):
        raise Fault(WRONG_RESULTS, "they are not finite")
    audio_error, gradient_error = errors_of(found, reference)
    for what, error, tolerances in (
        ("the audio", audio_error, _AUDIO_TOLERANCE),
        ("a gradient", gradient_error, _GRADIENT_TOLERANCE),
    ):
        if error > tolerances.get(precision, tolerances[None]):
            raise Fault(WRONG_RESULTS, f"{what} is off by {error:.0%}")


def errors_of(found: DryRun, reference: DryRun) -> tuple[float, float]:
    """Return the relative error of the audio, and of the worst gradient, which a sum would hide."""
    min_norm = _MIN_JUDGED_SHARE * max(float(each.norm()) for each in reference[1])
    gradient_error = max(
        _relative_error(ours, theirs)
        for ours, theirs in zip(found[1], reference[1], strict=True)
        if theirs.numel() >= _MIN_JUDGED_SIZE and theirs.norm() >= min_norm
    )
    return _relative_error(found[0], reference[0]), gradient_error


def _relative_error(found: Tensor, reference: Tensor) -> float:
    return float((found - reference).norm() / reference.norm())


def _try_matrix_products(compute: Compute) -> None:
    """Check matrix products, which mismatched cuBLAS libraries get wrong in half precision."""
    matrix = torch.ones(64, 64, device=compute.device, dtype=HALF_TYPES.get(compute.precision))
    if not ((matrix @ matrix == 64).all() and (torch.mv(matrix, matrix[0]) == 64).all()):
        raise Fault(WRONG_RESULTS, "a matrix product is wrong")


def _time_steps(trainer: Trainer, step: int, seconds: float) -> float:
    # At the very end of a run, or the very start, the weights hardly move.
    budget = Budget(seed=0, step=step, last_step=_LATE_STEP + 1)
    times: list[float] = []
    # The first step also chooses kernels and allocates memory, so it does not count.
    while len(times) < 2 or sum(times[1:]) < seconds:
        began = time.perf_counter()
        if not trainer.step(budget):
            raise Fault(WRONG_RESULTS, "they are not finite")
        devices.synchronise(trainer.compute.device)
        times.append(time.perf_counter() - began)
    return statistics.mean(times[1:])


def _made_up_corpus(size: ModelSize) -> Corpus:
    """Return a buzzy vibrato with noise, and content that means nothing."""
    draws, hop = torch.Generator().manual_seed(0), size.sample_rate // FRAME_RATE
    f0_hz = _MEDIAN_F0_HZ * 2 ** (0.2 * torch.sin(torch.arange(_FRAMES) / 7))
    cycles = (f0_hz.repeat_interleave(hop).double() / size.sample_rate).cumsum(0).frac().float()
    audio = 0.1 * torch.sin(2 * math.pi * cycles) + 0.1 * (cycles - 0.5)
    content = torch.randn(_FRAMES // FRAMES_PER_CONTENT, size.content_width, generator=draws)
    flat = torch.ones(_FRAMES)
    features = Features(
        content=(0.3 * content).half(), f0_hz=f0_hz, voicing=flat, loudness_db=-flat
    )
    noisy = audio + 0.01 * torch.randn(len(audio), generator=draws)
    example = Example(noisy, features)
    return Corpus(training=example, heldout=example)
