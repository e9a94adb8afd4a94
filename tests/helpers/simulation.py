"""Simulated graphics cards that compute on the CPU, and faults planted in torch beneath our code.

Each fault lasts for as long as its cause does. They prove our reaction, not any driver.
"""

import os
import signal
import time
from pathlib import Path

import torch
from torch.nn import functional as F

from infer.convert.clip import ArrayTask
from infer.convert.clips import ClipBatch
from runtime.hardware import devices
from runtime.hardware.machine import Device
from train import draft
from train.engines.compact import practice, trainer
from train.engines.compact.trainer import CompactTrainer
from train.pipeline import FitTask, PrepareTask
from train.planning import trial
from train.planning.plan import TrialTask

CUBLAS = "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasGemmEx(handle, opa, opb)`"
NO_ENGINE = "GET was unable to find an engine to execute this computation"
NO_MEMORY = "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of 4 GiB"
ASSERT = "CUDA error: device-side assert triggered\nCUDA kernel errors might be reported later"
VIEW = "view size is not compatible with input tensor's size and stride"


class Now:
    device, steps, spoilt, task = "cpu", 0, False, None


def install(setting, patch):
    """`setting` has the card's `kind`, `capability` and `count`, and a `fault` with its limits.

    `only_in` names the class of the one kind of task that the fault strikes.
    """
    real_find, real_conv, real_step = devices.find_devices, F.conv2d, torch.optim.AdamW.step
    kind, fault = setting.get("kind", "cuda"), setting.get("fault")
    Now.device, Now.steps, Now.spoilt = "cpu", 0, False

    def find_devices(kinds):
        if kind in kinds and fault == "driver crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        sizes = {"memory_gb": 100, "free_gb": 100, "gflops": setting.get("gflops", 100)}
        cards = [
            Device(
                kind=kind, index=n, name="Simulated", capability=setting.get("capability"), **sizes
            )
            for n in range(setting.get("count", 1) * (kind in kinds))
        ]
        return cards + real_find(["cpu"])

    def torch_device(wanted, index):
        Now.device = wanted
        return torch.device("cpu")

    def conv2d(signal, *arguments):
        output = real_conv(signal, *arguments)
        active = Now.device == kind and Now.steps >= setting.get("after_steps", 0)
        if active and fault in FAULTS and setting.get("only_in", Now.task) == Now.task:
            return FAULTS[fault](output, setting)
        return output

    def step(optimiser):
        Now.steps += Now.task == "FitTask"
        real_step(optimiser)
        if (folder := setting.get("weights_to")) and torch.distributed.is_initialized():
            weights = torch.cat([w.detach().flatten() for w in optimiser.param_groups[0]["params"]])
            torch.save(weights, Path(folder, f"{len(weights)}-{torch.distributed.get_rank()}"))

    if kind != "cpu":
        patch(devices, "available_devices", lambda: [kind, "cpu"])
        patch(devices, "find_devices", find_devices)
    patch(devices, "torch_device", torch_device)
    patch(F, "conv2d", conv2d)
    patch(torch.optim.AdamW, "step", step)
    if setting.get("checkpoint_every_step"):
        patch(CompactTrainer, "checkpoint_seconds", 0)
    if fault == "nan features":
        real_norm = F.layer_norm

        def layer_norm(*arguments):
            spoilt = Now.device == kind and Now.task == "PrepareTask"
            return real_norm(*arguments) * (torch.nan if spoilt else 1)

        patch(F, "layer_norm", layer_norm)
    for task in (PrepareTask, FitTask, TrialTask, ClipBatch, ArrayTask):
        patch(task, "run", _noted(task.run))
    hurry(patch)


def hurry(patch):
    """Time two steps instead of seconds of them, and score a few crops instead of many."""
    patch(trial, "_TIMING_SECONDS", {None: 0})
    patch(devices, "_TIMING_SECONDS", 0.01)
    patch(practice, "_SCORED_CROPS", 2)
    patch(practice, "_PERSON_CROPS", 8)
    patch(trainer, "_MAX_HELDOUT_CROPS", 4)
    patch(draft, "_LEARNING_SECONDS", 0.5)


def _noted(run):
    def noting(task, monitor):
        Now.task = type(task).__name__
        try:
            return run(task, monitor)
        finally:
            Now.task = None

    return noting


def _raising(message, when):
    def fault(output, setting):
        if when(output, setting):
            raise RuntimeError(message)
        return output

    return fault


def _is_half(output, setting):
    return output.dtype != torch.float32


def _too_large(output, setting):
    return len(output) > setting.get("most_batch", 999) or output.shape[3] > setting.get(
        "most_length", 1e9
    )


def _has_no_engine(output, setting):
    cures = {
        "batch": len(output) <= 2,
        "fp32": not _is_half(output, setting),
        "cudnn off": not torch.backends.cudnn.enabled,
    }
    return not cures.get(setting["cured_by"])


def _spoils_the_process(output, setting):
    if not (marker := Path(setting["marker"])).exists():
        marker.touch()
        Now.spoilt = True
    return Now.spoilt


def _on_gradient(react):
    def fault(output, setting):
        if output.requires_grad:
            output.register_hook(react)
        return output

    return fault


def _refuse_transposed(gradient):
    if not gradient.is_contiguous():
        raise RuntimeError(VIEW)


def _dying(number):
    def fault(output, setting):
        if _too_large(output, setting):
            os.kill(os.getpid(), number)
        return output

    return fault


FAULTS = {
    "cublas": _raising(CUBLAS, _is_half),
    "no engine": _raising(NO_ENGINE, _has_no_engine),
    "no memory": _raising(NO_MEMORY, _too_large),
    "assert": _raising(ASSERT, _spoils_the_process),
    "transposed gradient": _on_gradient(_refuse_transposed),
    "wrong gradient": _on_gradient(lambda gradient: gradient.flip(3)),
    "nan in half": lambda output, setting: output * (torch.nan if _is_half(output, setting) else 1),
    "silent in half": lambda output, setting: output * (not _is_half(output, setting)),
    "segfault": _dying(signal.SIGSEGV),
    "killed": _dying(getattr(signal, "SIGKILL", signal.SIGTERM)),
    "hang": lambda output, setting: time.sleep(600),
}
