"""Carry out one training job. This module runs as the job's child process."""

import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from infer.options import ConvertOptions
from runtime.errors import explain
from runtime.progress import Monitor, Progress, Stopped
from train.project.status import TRAINING
from voicewright._api.conversion.clips import convert
from voicewright._api.jobs import Job, JobStatus
from voicewright._api.storage import tidy
from voicewright._api.waiting import join_waiting
from voicewright._api.workspace import Workspace, project_paths

_REPORT_SECONDS = 0.5


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.request = job.request()
        self.owner = job.owner()
        self.status = job.read_status()
        self.last_report = 0.0

    def run(self) -> None:
        self._join_waiting()
        try:
            state, message = self._train()
        except Stopped:
            state = "stopped"
            message = "Stopped before training began. What was prepared so far is kept."
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            state, message = "failed", explain(error, f"The details are in “{self.job.log}”.")
        self._join_waiting()
        tidy(Workspace(self.request.workspace))
        self.job.write_status(replace(self.status, state=state, message=message))

    def _train(self) -> tuple[str, str]:
        from train.pipeline import train_voice  # Here, so that a broken install is reported too.

        request, workspace = self.request, Workspace(self.request.workspace)
        budget = train_voice(
            [Path(path) for path in request.recordings],
            request.options,
            project_paths(workspace, request.name),
            Monitor(report=self._report, notify=self._notify, should_stop=self._must_stop),
            request.stage,
        )
        if budget is None or request.stage != TRAINING:
            return "done", f"The stage “{request.stage}” of “{request.name}” is up to date."
        if not budget.finished:
            return "stopped", (
                f"Stopped at step {budget.step}. “{request.name}” can be used as it is; "
                "train it again to go on from here."
            )
        if request.then_convert:
            clip, out = request.then_convert
            self._report(Progress(stage="Converting", step=budget.step))
            options = ConvertOptions(device=request.options.device)
            [result] = convert(workspace, [clip], request.name, out, options, notify=self._notify)
            self.job.write_result(result)
        return "done", f"“{request.name}” is ready after {budget.step} steps."

    def _join_waiting(self) -> None:
        """Take in what was dropped on the page, which may have been closed since."""
        with suppress(Exception):  # It waits on, and the page says what is wrong.
            join_waiting(
                Workspace(self.request.workspace), self.request.name, Monitor(notify=self._notify)
            )

    def _must_stop(self) -> bool:
        # Nobody expects training to go on unseen after its window is closed.
        return self.job.stop_asked() or not self.owner.is_alive()

    def _report(self, progress: Progress) -> None:
        new_stage = progress.stage != self.status.progress.stage
        self.status = replace(self.status, progress=progress)
        if new_stage or time.monotonic() - self.last_report > _REPORT_SECONDS:
            self._write(self.status)

    def _notify(self, sentence: str) -> None:
        self._write(replace(self.status, notices=(*self.status.notices, sentence)))

    def _write(self, status: JobStatus) -> None:
        self.status, self.last_report = status, time.monotonic()
        with suppress(OSError):  # Being unable to report is no reason to lose the training.
            self.job.write_status(status)


def main() -> None:
    job = Job(Path(sys.argv[1]))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: job.ask_to_stop())
    Worker(job).run()


if __name__ == "__main__":
    main()
