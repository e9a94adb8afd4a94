"""Report this computer's hardware and plan, and list its pretrained weights."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

from infer.pretrained.catalogue import catalogue
from runtime.bundled import our_version
from runtime.hardware.machine import Device, Machine
from runtime.hardware.plan import Plan
from runtime.hardware.unusable import unusable_cards
from runtime.messages import duration, sentences
from runtime.processes.probe import HardwareCache
from runtime.validation import check_choice
from train.options import TrainOptions
from train.planning.plan import ALWAYS, NEVER, Assessment, assess
from voicewright._api.jobs import CARD_WORKER
from voicewright._api.workspace import Callbacks, PathLike, Workspace, monitor_of

CHOICES = {
    "device": "Device",
    "backend": "Backend",
    "engine": "Engine",
    "precision": "Precision",
    "batch_size": "Batch size",
    "chunk_seconds": "Conversion chunk (s)",
}
_PATH = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:[\\/]|~?/(?=[\w.]+/)|\\\\)[^\n“”\"'()]*")


@dataclass(frozen=True, kw_only=True)
class HardwareReport:
    """This report says what the computer has, and how a new voice would be trained on it.

    found: a sentence for the processor, each card, and PyTorch.
    problems: cards that cannot be used, each with its fix, and what failed in the trial.
    estimate_steps, estimate_seconds: the length of the training loop. None without a trial.
    machine: the probe's own figures. Its keys may change.
    text: all of it, to paste into a bug report. It holds no paths.
    preset: the one that a Full voice would get.
    """

    plan: Plan
    found: tuple[str, ...]
    problems: tuple[str, ...]
    estimate: str
    estimate_steps: int | None
    estimate_seconds: float | None
    trial_seconds: float | None
    machine: dict[str, Any]
    text: str
    preset: str | None = None


def check_hardware(
    workspace: Workspace,
    options: TrainOptions | None = None,
    *,
    trial: bool = True,
    retest: bool = False,
    **callbacks: Unpack[Callbacks],
) -> HardwareReport:
    """Probe the hardware, plan a training, and try the plan for a few steps.

    Without `trial`, only the result of an earlier trial is used. `retest` forgets earlier results.
    """

    options, monitor = options or TrainOptions(), monitor_of(**callbacks)
    hardware = HardwareCache(workspace.root, monitor)
    if retest:
        CARD_WORKER.release()
        hardware.forget()
    assessment = assess(hardware, options, ALWAYS if trial else NEVER)
    machine, plan, tried = hardware.machine(), assessment.plan, assessment.trial
    found = _findings(machine)
    problems: list[str] = [
        sentences(f"{c.name} cannot be used: {c.why}.", c.fix) for c in unusable_cards(machine)
    ]
    problems += tried.setbacks if tried else []
    steps, seconds = assessment.estimate(options) or (None, None)
    estimate = _estimate(assessment, steps, seconds)
    choices = [
        f"{label}: {getattr(plan, name)}. {plan.reasons[name]}" for name, label in CHOICES.items()
    ]
    sections = ([f"Voicewright {our_version()}", *found], problems, choices, [estimate])
    return HardwareReport(
        plan=plan,
        preset=assessment.size.preset,
        found=tuple(found),
        problems=tuple(problems),
        estimate=estimate,
        estimate_steps=steps,
        estimate_seconds=seconds,
        trial_seconds=tried.seconds if tried else None,
        machine=asdict(machine),
        text=without_paths("\n\n".join("\n".join(lines) for lines in sections if lines)),
    )


def without_paths(text: str) -> str:
    """Replace each path with "<path>". A driver's errors quote paths, which hold people's names."""
    return _PATH.sub("<path>", text)


def _findings(machine: Machine) -> list[str]:
    host = machine.host
    drivers = {card.name: card.driver for card in host.cards}
    return [
        f"{host.processor}: {host.cores} cores, {host.memory_gb:.1f} GB of memory "
        f"({host.free_memory_gb:.1f} free), {machine.cpu.gflops:.0f} GFLOPS.",
        *(_card(gpu, drivers.get(gpu.name)) for gpu in machine.gpus),
        f"{host.system} {host.release}, PyTorch {host.torch_version} ({machine.torch_build}), "
        f"{host.free_disk_gb:.0f} GB of free disk.",
    ]


def _card(gpu: Device, driver: str | None) -> str:
    details = [
        f"{gpu.memory_gb:.1f} GB ({gpu.free_gb:.1f} free)",
        gpu.capability and f"capability {gpu.capability}",
        driver and f"driver {driver}",
        f"{gpu.gflops:.0f} GFLOPS",
    ]
    return f"{gpu.name} ({gpu.kind}:{gpu.index}): {', '.join(map(str, filter(None, details)))}."


def _estimate(assessment: Assessment, steps: int | None, seconds: float | None) -> str:
    if assessment.trial is None or seconds is None:
        return "This plan has not been tried yet, so there is no estimate of the time."
    measured = assessment.trial.measured
    return (
        f"Training takes about {duration(seconds)} for {steps} steps at "
        f"{assessment.size.sample_rate // 1000} kHz, after the recordings are prepared. In the "
        f"trial a step took {measured.step_seconds:.2f} s and {measured.peak_gb:.1f} GB."
    )


@dataclass(frozen=True, kw_only=True)
class WeightsInfo:
    """This describes one set of pretrained weights. `folder` is None if they are not here yet."""

    name: str
    title: str
    folder: Path | None


def pretrained_weights(
    workspace: Workspace,
    *,
    borrow_from: PathLike | None = None,
    download: str | None = None,
    **callbacks: Unpack[Callbacks],
) -> list[WeightsInfo]:
    """List the pretrained weights that Voicewright can use.

    First adopt those in the RVC or Applio folder `borrow_from`, and fetch those named `download`.
    """

    store = workspace.weights(monitor_of(**callbacks))
    if borrow_from is not None:
        store.borrow(Path(borrow_from).expanduser())
    if download is not None:
        store.fetch(check_choice("name of weights", download, catalogue()))
    return [
        WeightsInfo(name=name, title=entry.title, folder=store.find(name))
        for name, entry in catalogue().items()
    ]
