"""Carry out one training job. This module runs as the job's child process."""

import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from infer.convert.results import CONVERTING
from infer.options import ConvertOptions
from runtime.messages import Message, Monitor, Progress, Stopped, explain, on_interrupt, throttled
from train.project.history import TRAINING, History
from train.project.versions import identity_of
from voicewright._api.conversion.clips import convert
from voicewright._api.jobs import Job, remove_if_empty
from voicewright._api.storage import tidy
from voicewright._api.uploads import join_waiting
from voicewright._api.workspace import Workspace


class Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.request = job.request()
        self.workspace = Workspace(self.request.workspace)
        self.owner = job.owner()
        self.status = job.read_status()
        self._write_progress = throttled(lambda progress: self._write())

    def run(self) -> None:
        self._join_waiting()
        try:
            state, message = self._train()
        except Stopped:
            state = "stopped"
            message = Message("Stopped before training began. What was prepared so far is kept.")
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            state, message = "failed", explain(error, f"The details are in “{self.job.log}”.")
        self._join_waiting()
        remove_if_empty(self.workspace.project_folder(self.request.name))
        tidy(self.workspace)
        self.job.write_status(replace(self.status, state=state, message=message))

    def _train(self) -> tuple[str, str]:
        from train.pipeline import train_voice  # Here, so that a broken install is reported too.

        request, workspace = self.request, self.workspace
        paths = workspace.project_paths(request.name)
        before, kept_step = identity_of(paths.voice), History.load_or_new(paths.project).kept_step
        budget = train_voice(
            [Path(path) for path in request.recordings],
            request.options,
            paths,
            Monitor(report=self._report, notify=self._notify, should_stop=self._must_stop),
            request.stage,
        )
        if budget is None or request.stage != TRAINING:
            return "done", Message(
                "The stage “{stage}” of “{name}” is up to date.",
                stage=request.stage,
                name=request.name,
            )
        if not budget.finished:
            return "stopped", Message(
                "Stopped at step {step}. “{name}” can be used as it is; "
                "train it again to go on from here.",
                step=budget.step,
                name=request.name,
            )
        if request.then_convert:
            clip, out = request.then_convert
            self._report(Progress(stage=CONVERTING, step=budget.step))
            options = ConvertOptions(device=request.options.device)
            [result] = convert(workspace, [clip], request.name, out, options, notify=self._notify)
            self.job.write_result(result)
        if identity_of(paths.voice) == before:
            return "done", Message("This training has not changed “{name}”.", name=request.name)
        if History.load_or_new(paths.project).kept_step == kept_step:
            words = Message(
                "This training has changed only the index of “{name}”.", name=request.name
            )
            return "done", words
        return "done", Message(
            "“{name}” is ready after {count} steps.", name=request.name, count=budget.step
        )

    def _join_waiting(self) -> None:
        """Take in what was dropped on the page, which may have been closed since."""
        with suppress(Exception):  # It waits on, and the page says what is wrong.
            join_waiting(self.workspace, self.request.name, Monitor())

    def _must_stop(self) -> bool:
        # Nobody expects training to go on unseen after its window is closed.
        return self.job.stop_asked() or not self.owner.is_alive()

    def _report(self, progress: Progress) -> None:
        self.status = replace(self.status, progress=progress)
        self._write_progress(progress)

    def _notify(self, sentence: str) -> None:
        self.status = replace(self.status, notices=(*self.status.notices, sentence))
        self._write()

    def _write(self) -> None:
        with suppress(OSError):  # Being unable to report is no reason to lose the training.
            self.job.write_status(self.status)


if __name__ == "__main__":
    own = Job(Path(sys.argv[1]))
    on_interrupt(own.ask_to_stop)
    Worker(own).run()
