"""How well the hardware trial predicts the time of training, and how long the trial takes.

    python -m benchmarks.estimate RECORDINGS --steps N [--engine full] [--preset P] [--base G.pth]

Give few recordings, so that training follows its trial soon. Run nothing else meanwhile.
"""

import argparse
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import voicewright
from benchmarks.printing import show
from runtime.processes.parent import child_environment, python_command

NAME = "benchmark"


def timed_command(workspace: voicewright.Workspace) -> float:
    began = time.monotonic()
    environment = child_environment() | {"VOICEWRIGHT_HOME": str(workspace.root)}
    command = python_command("voicewright", "hardware")
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.monotonic() - began


def measure(
    workspace: voicewright.Workspace, recordings: Path, options: voicewright.TrainOptions
) -> dict[str, float]:
    figures = {"first_command_seconds": timed_command(workspace)}
    figures["cached_command_seconds"] = timed_command(workspace)
    began = time.monotonic()
    voicewright.check_hardware(workspace)
    figures["cached_call_seconds"] = time.monotonic() - began

    report = voicewright.check_hardware(workspace, options)
    assert report.estimate_seconds and report.trial_seconds and options.steps
    seen: dict[str, float] = {}

    def watch(status: voicewright.JobStatus) -> None:
        seen.setdefault(status.progress.stage, time.monotonic())

    # The loop first reports when a step has ended, so one more is run than is timed.
    further = replace(options, steps=options.steps + 1)
    voicewright.train(workspace, recordings, NAME, further, on_status=watch)
    real_seconds = seen.get("Saving the voice", time.monotonic()) - seen["Training"]
    return figures | {
        "trial_seconds": report.trial_seconds,
        "estimate_seconds": report.estimate_seconds,
        "real_seconds": real_seconds,
        "estimate_over_real": report.estimate_seconds / real_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--sample-rate", type=int, default=32_000)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--preset")
    parser.add_argument("--base", default="auto")
    chosen = vars(parser.parse_args())
    recordings = chosen.pop("recordings")
    with tempfile.TemporaryDirectory() as scratch:
        options = voicewright.TrainOptions(**chosen)
        figures = measure(voicewright.Workspace(scratch), recordings, options)
    show(**figures)


if __name__ == "__main__":
    main()
