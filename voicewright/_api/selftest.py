"""Run the self-test, a first run in miniature, and word its result for a bug report."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from infer.options import COMPACT, FULL
from runtime.bundled import our_version
from runtime.files.storage import lock, scratch_folder
from runtime.hardware.plan import TO_PROCESSOR
from runtime.messages import Monitor, Progress, duration, explain, place_of
from train.engines.registry import ENGINES
from train.options import PLAN_OPTIONS, TrainOptions
from voicewright._api.hardware import HardwareReport, check_hardware, without_paths
from voicewright._api.workspace import Callbacks, OnProgress, Workspace, monitor_of

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
# A check returns its state and a sentence, or raises an error.
Check = Callable[[Monitor], tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class SelfTestCheck:
    """This is the result of one part of the self-test.

    name: "hardware", "compact" or "full".
    state: "passed", "failed" or "skipped".
    detail: what was done, what went wrong, or why it was skipped.
    notices: what a user would have been told on the way.
    """

    name: str
    state: str
    detail: str
    notices: tuple[str, ...]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class SelfTestReport:
    """This is the self-test's result. `text` is all of it, for a bug report, without paths."""

    passed: bool
    checks: tuple[SelfTestCheck, ...]
    text: str


def self_test(
    workspace: Workspace, options: TrainOptions | None = None, **callbacks: Unpack[Callbacks]
) -> SelfTestReport:
    """Train a few steps with each engine on the demo's recordings, convert, and check the result.

    Only the engine, device, backend, precision and batch size of `options` count. An engine that
    is named there is the only one tried, and is never skipped. No voice is changed.
    """
    given = options or TrainOptions()
    chosen = TrainOptions(**given.values_of(PLAN_OPTIONS))
    found, on_progress = list[HardwareReport](), monitor_of(**callbacks).report

    def hardware(monitor: Monitor) -> tuple[str, str]:
        asked = replace(chosen, engine=given.engine)
        found.append(report := check_hardware(workspace, asked, on_progress=monitor.report))
        for problem in report.problems:
            monitor.notify(problem)
        if any(device["problem"] for device in report.machine["devices"]):
            return FAILED, "A device that PyTorch knows could not compute."
        return PASSED, f"The plan for {report.plan.device.upper()} passed its trial."

    def engine(name: str, scratch: Path, monitor: Monitor) -> tuple[str, str]:
        if given.engine not in ("auto", name):
            return SKIPPED, f"You chose {given.engine.title()}."
        if not found:
            return SKIPPED, "There is no plan for this computer."
        from voicewright._api import first_run  # Late: a broken install is to be reported too.

        # Always the usual preset, since only it tries the downloads and the exchange with RVC.
        asked = replace(chosen, engine=name, preset=ENGINES[name].size(None, None).preset)
        if reason := first_run.reason_to_skip(workspace, asked, monitor):
            return SKIPPED if given.engine == "auto" else FAILED, reason
        return PASSED, first_run.train_and_convert(workspace, asked, scratch / name, monitor)

    busy = "A self-test is already running. Wait for it to end."
    with (
        lock(workspace.root / ".selftest.lock", 0, busy),
        scratch_folder(workspace.root) as scratch,
    ):
        checks = [_run("hardware", hardware, on_progress)]
        checks += [_run(n, partial(engine, n, scratch), on_progress) for n in (COMPACT, FULL)]
    passed = all(check.state != FAILED for check in checks)
    machine = found[0].text if found else f"Voicewright {our_version()}"
    sections = [f"The self-test {PASSED if passed else FAILED}.", *map(_describe, checks), machine]
    return SelfTestReport(passed=passed, checks=tuple(checks), text="\n\n".join(sections))


def _run(name: str, check: Check, on_progress: OnProgress) -> SelfTestCheck:
    notices, began = list[str](), time.monotonic()

    def report(progress: Progress) -> None:
        on_progress(replace(progress, stage=f"{name.title()}: {progress.stage}"))

    try:
        state, detail = check(Monitor(report=report, notify=notices.append).without_repeats())
    except Exception as error:
        state, detail = FAILED, explain(error, f"It happened in {place_of(error)}.")
    # The fallbacks let training finish, but a card that goes unused is still a failure.
    if state == PASSED and any(TO_PROCESSOR in notice for notice in notices):
        state, detail = FAILED, f"The planned device failed, and the processor stood in. {detail}"
    return SelfTestCheck(
        name=name,
        state=state,
        detail=without_paths(detail),
        notices=tuple(map(without_paths, notices)),
        seconds=round(time.monotonic() - began, 1),
    )


def _describe(check: SelfTestCheck) -> str:
    took = "" if check.state == SKIPPED else f" after {duration(check.seconds)}"
    heading = f"{check.name.title()}: {check.state}{took}. {check.detail}"
    return "\n- ".join([heading, *check.notices])
