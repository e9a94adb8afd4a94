"""These commands check recordings and hardware, train a voice, and run the demo and self-test."""

import os
import threading
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from runtime.messages import Monitor, on_interrupt
from train.options import PLAN_OPTIONS, TrainOptions
from train.project.history import TRAINING
from voicewright._api import drafts, recordings, training
from voicewright._api.hardware import check_hardware
from voicewright._api.jobs import Job
from voicewright._api.selftest import self_test
from voicewright._api.workspace import Workspace
from voicewright._cli import terminal
from voicewright._cli.terminal import AsJson, TerminalProgress, print_result, with_flags
from voicewright._wording import pitch_bars, remarks, summary_lines


@with_flags(TrainOptions, "minutes", "steps")
def demo(
    given: dict[str, Any],
    out: Path | None = Option(None, help="The folder for the converted clip."),
) -> None:
    """Train on the bundled synthetic recordings for two minutes, then convert a bundled clip."""
    options = TrainOptions(**given) if given else None
    with TerminalProgress() as progress:
        result = training.demo(Workspace(), options, out=out, on_status=progress.show)
    terminal.stderr_console().print(
        f"The original is “{training.DEMO_CLIP}”. The converted clip is:"
    )
    print(result)


@with_flags(TrainOptions, "person")
def draft(
    given: dict[str, Any],
    name: Annotated[str, Option(help="The voice's name. It must not be trained yet.")],
    paths: list[Path] | None = Argument(
        None, help="Files or folders. Leave out to use the voice's own."
    ),
) -> None:
    """Make a draft of a voice in seconds. It can be used at once, and training replaces it."""
    with TerminalProgress() as terminal:
        path = drafts.draft(Workspace(), paths or [], name, **given, **terminal.callbacks).path
    print(path)


@with_flags(TrainOptions)
def train(
    given: dict[str, Any],
    name: Annotated[str, Option(help="The voice's name. An existing name resumes.")],
    paths: list[Path] | None = Argument(
        None, help="Files or folders. Leave out to reuse the voice's own."
    ),
    stage: str = Option(TRAINING, help="Do only slices, features or index."),
) -> None:
    """Train a voice. Ctrl+C stops and leaves a usable voice."""
    workspace, options, paths = Workspace(), TrainOptions(**given), paths or []
    with TerminalProgress() as terminal:
        if stage.lower() != TRAINING:
            job_id = training.start_training(workspace, paths, name, options, stage=stage)
            training.wait_for(Job.find(workspace, job_id), terminal.show)
            return
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ:
            path = _train_under_torchrun(workspace, paths, name, options, terminal)
        else:
            path = training.train(workspace, paths, name, options, on_status=terminal.show).path
    if path:
        print(path)


def _train_under_torchrun(
    workspace: Workspace,
    files: list[Path],
    name: str,
    options: TrainOptions,
    terminal: TerminalProgress,
) -> Path | None:
    """Return the voice's path on the rank that wrote it. torchrun supervises, so no job is made."""
    from train.fit import train_as_rank  # Late: it needs torch.

    stop, paths = threading.Event(), workspace.project_paths(name)
    on_interrupt(stop.set)
    monitor = Monitor(report=terminal.report, notify=terminal.notify, should_stop=stop.is_set)
    return paths.voice if train_as_rank(files, options, paths, monitor) else None


@with_flags(TrainOptions, "silence_db", "high_pass_hz")
def check(
    given: dict[str, Any],
    paths: Annotated[list[Path], Argument(help="Files, folders or zips of recordings.")],
    as_json: AsJson = False,
) -> None:
    """Say what in these recordings will hurt a voice, before you train it."""
    options = TrainOptions(**given)
    with TerminalProgress() as terminal:
        report = recordings.check(Workspace(), paths, options, **terminal.callbacks)
    plot = [f"{note:>4} {'#' * round(40 * share)}" for note, share in pitch_bars(report).items()]
    sections = (remarks(report), summary_lines(report), plot[::-1], report.advice)
    print_result(report, ["\n\n".join(filter(None, map("\n".join, sections)))], as_json)


@with_flags(TrainOptions, "engine", *PLAN_OPTIONS, "preset", "sample_rate", "steps", "gpus")
def hardware(
    given: dict[str, Any],
    as_json: AsJson = False,
    retest: bool = Option(False, "--retest", help="Forget earlier results first."),
) -> None:
    """Show what this computer has, try a plan for it, and estimate the training time."""
    options = TrainOptions(**given)
    with TerminalProgress() as terminal:
        report = check_hardware(Workspace(), options, retest=retest, on_progress=terminal.report)
    print_result(report, [report.text], as_json)


@with_flags(TrainOptions, "engine", *PLAN_OPTIONS)
def selftest(given: dict[str, Any], as_json: AsJson = False) -> None:
    """Train and convert a little on this computer, and print a report. No voice is changed."""
    with TerminalProgress() as terminal:
        report = self_test(Workspace(), TrainOptions(**given), on_progress=terminal.report)
    print_result(report, [report.text], as_json)
    if not report.passed:
        raise Exit(1)
