"""What all entrants share: their inputs, and a stopwatch for their stages."""

import importlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

from infer.audio.grid import FRAME_RATE, FRAMES_PER_CONTENT
from infer.features.frames import Features
from infer.kernels import matmul, threads
from runtime.hardware import devices
from runtime.hardware.devices import activate
from runtime.hardware.plan import Plan

GENERATOR, DISCRIMINATOR = "rvc_v2_40k_f0", "rvc_discriminator_v2"
RATE, BATCH_SIZE, CROP_FRAMES = 40_000, 4, 300


@dataclass(frozen=True, kw_only=True)
class Course:
    plan: Plan
    peer: Path
    scratch: Path
    seconds: int
    # For Compact: a clip that is that long, and a voice.
    clip: Path | None = None
    voice: Path | None = None

    def features(self) -> Features:
        frames, draws = self.seconds * FRAME_RATE, torch.Generator().manual_seed(0)
        return Features(
            content=0.3 * torch.randn(frames // FRAMES_PER_CONTENT, 768, generator=draws),
            f0_hz=torch.linspace(110, 440, frames),
            voicing=(torch.arange(frames) % 40 < 30).float(),
            loudness_db=torch.zeros(frames),
        )


class Entrant:
    def __init__(self, course: Course) -> None:
        self.course, self.device = course, activate(course.plan)
        self.seconds, self.gflop = Counter[str](), Counter[str]()
        self.counter: FlopCounterMode | None = None

    def work(self) -> None:
        raise NotImplementedError

    def timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **named: Any) -> Any:
            began, counted = self._now(), self._counted()
            result = function(*arguments, **named)
            self.seconds.update({stage: self._now() - began})
            self.gflop.update({stage: self._counted() - counted})
            return result

        return run

    def watch(self, owner: object, name: str, stage: str) -> None:
        setattr(owner, name, self.timed(stage, getattr(owner, name)))

    def warm_up(self) -> dict[str, float]:
        """The arithmetic of each stage's products and convolutions, in GFLOP."""
        # The counter sees only this thread, and only torch's own products.
        with (
            FlopCounterMode(display=False) as self.counter,
            mock.patch.object(threads, "_MAX_LANES", 1),
            mock.patch.object(matmul, "prefers_onednn", lambda: False),
        ):
            self.timed("all", self.work)()
        self.counter = None
        self.work()  # Kernels are chosen, and memory is claimed, on first use.
        return dict(self.gflop)

    def lap(self) -> dict[str, float]:
        self.seconds.clear()
        self.timed("all", self.work)()
        return dict(self.seconds)

    def peak_gb(self) -> float:
        return devices.peak_memory_gb(self.device)

    def _now(self) -> float:
        devices.synchronise(self.device)
        return time.perf_counter()

    def _counted(self) -> float:
        return self.counter.get_total_flops() / 1e9 if self.counter else 0


# In each side's own process, its one entrant.
_entered: list[Entrant] = []


def enter(side: str, name: str, course: Course) -> None:
    _entered.append(getattr(importlib.import_module(f"benchmarks.race.{side}"), name)(course))


def ask(method: str) -> Any:
    return getattr(_entered[0], method)()
