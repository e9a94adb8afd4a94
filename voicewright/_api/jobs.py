"""Run training jobs in child processes that report through files, so a crash costs only the job."""

from __future__ import annotations

import os
import re
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil

from runtime.files.storage import DamagedFile, Format
from runtime.hardware.system import free_disk_bytes
from runtime.messages import Message, Progress, Text, VoicewrightError, sentences
from runtime.processes.parent import WarmWorker, child_environment, detached_options, python_command
from train.options import TrainOptions
from train.project.history import TRAINING
from train.project.record import BEING_TRAINED, lock_project
from voicewright._api.workspace import Workspace, tidy_name

JOB = Format("job", 5, "Delete its folder and start the job again")
# This process converts on a graphics card. It ends when training starts, which needs the memory.
CARD_WORKER = WarmWorker(idle_seconds=300)
JOB_ID = re.compile(r"[0-9a-f]{32}")
_FULL_DISK_BYTES = 1_000_000
_STARTING = Progress(stage=Message("Starting"))


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """This says where a training job stands.

    state: "running", "done", "stopped" or "failed".
    message: once the job has ended, a sentence on how it went.
    notices: sentences for the user, such as files that were skipped.
    """

    name: str
    state: str = "running"
    progress: Progress = _STARTING
    message: Text = ""
    notices: tuple[Text, ...] = ()


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """This says what a job is to do. It is stored, so that the job can be resumed."""

    workspace: str
    name: str
    recordings: list[str]
    options: TrainOptions
    # A clip to convert once the voice is ready, and the folder for the result.
    then_convert: tuple[str, str] | None = None
    stage: str = TRAINING


@dataclass(frozen=True)
class ProcessId:
    """This identifies a process by its number and start time, because numbers are reused."""

    pid: int
    started: float

    @staticmethod
    def of(pid: int) -> ProcessId:
        return ProcessId(pid, _start_time(psutil.Process(pid)))

    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            same = abs(_start_time(process) - self.started) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _start_time(process: psutil.Process) -> float:
    # Linux derives start times from the boot time, which moves whenever the clock is set.
    return float(process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0))


@dataclass(frozen=True)
class Job:
    """A job is a folder of files, through which the app and the training process talk."""

    folder: Path

    @staticmethod
    def find(workspace: Workspace, job_id: str) -> Job:
        folder = workspace.jobs / str(job_id)
        if not JOB_ID.fullmatch(str(job_id)) or not (folder / "process.json").exists():
            raise VoicewrightError(f"There is no job “{job_id}”. Use the id that started it.")
        return Job(folder)

    @staticmethod
    def all(workspace: Workspace, name: str | None = None) -> Iterator[Job]:
        """Yield the jobs, or those for one voice, newest first."""
        for path in sorted(workspace.jobs.glob("*/process.json"), reverse=True):
            with suppress(DamagedFile, FileNotFoundError):
                if name is None or Job(path.parent).read_status().name == name:
                    yield Job(path.parent)

    @staticmethod
    def running(workspace: Workspace, name: str | None = None) -> Job | None:
        return next((job for job in Job.all(workspace) if job.is_running(name)), None)

    def is_running(self, name: str | None = None) -> bool:
        with suppress(DamagedFile, FileNotFoundError):
            if self.process().is_alive():
                status = self.status()
                return status.state == "running" and name in (None, status.name)
        return False

    @staticmethod
    def start(request: JobRequest, notices: Sequence[str] = ()) -> Job:
        CARD_WORKER.release()
        job_id = f"{time.time_ns():016x}{secrets.token_hex(8)}"
        job = Job(Workspace(request.workspace).jobs / job_id)
        JOB.write_json(job.folder / "request.json", asdict(request))
        JOB.write_json(job.folder / "owner.json", asdict(ProcessId.of(os.getpid())))
        job.write_status(JobStatus(name=request.name, notices=tuple(notices)))
        with job.log.open("wb") as log:
            process = subprocess.Popen(
                python_command("voicewright._api.worker", job.folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=child_environment(),
                **detached_options(),
            )
        JOB.write_json(job.folder / "process.json", asdict(ProcessId.of(process.pid)))
        threading.Thread(target=process.wait, daemon=True).start()
        return job

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    def request(self) -> JobRequest:
        return JOB.load(JobRequest, self.folder / "request.json")

    def owner(self) -> ProcessId:
        return JOB.load(ProcessId, self.folder / "owner.json")

    def process(self) -> ProcessId:
        return JOB.load(ProcessId, self.folder / "process.json")

    def result(self) -> Path | None:
        """Return the clip that the job has converted after its training, if any."""
        path = self.folder / "result.json"
        return Path(JOB.read_json(path)["result"]) if path.exists() else None

    def write_result(self, converted: Path) -> None:
        JOB.write_json(self.folder / "result.json", {"result": str(converted)})

    def ask_to_stop(self) -> None:
        (self.folder / "stop").touch()

    def stop_asked(self) -> bool:
        return (self.folder / "stop").exists()

    def write_status(self, status: JobStatus) -> None:
        JOB.write_json(self.folder / "status.json", asdict(status))

    def read_status(self) -> JobStatus:
        return JOB.load(JobStatus, self.folder / "status.json")

    def status(self) -> JobStatus:
        # In this order, or a job that ends between the two reads would look as if it had died.
        alive = self.process().is_alive()
        status = self.read_status()
        if status.state == "running" and not alive:
            cause = Message("Training was killed, or the computer shut down.")
            if free_disk_bytes(self.folder) < _FULL_DISK_BYTES:
                cause = Message("Training ended because the disk is full. Free some space.")
            hint = Message("Train again with the same name to go on from the last checkpoint.")
            return replace(status, state="failed", message=sentences(cause, hint))
        return status


@contextmanager
def changing(workspace: Workspace, name: str) -> Iterator[Path]:
    """Lock that name and yield its project folder, or raise if it is being trained."""
    folder = workspace.project_folder(name)
    if Job.running(workspace, tidy_name(name)):  # It takes its lock only after a second or two.
        raise VoicewrightError(BEING_TRAINED)
    with _removed_if_empty(folder), lock_project(folder, wait_seconds=1):
        yield folder


def idle_project(workspace: Workspace, name: str) -> Path:
    """Return the project folder unlocked, because Windows cannot move one whose lock is held."""
    with changing(workspace, name) as folder:
        return folder


@contextmanager
def _removed_if_empty(folder: Path) -> Iterator[None]:
    is_new = not folder.exists()
    try:
        yield
    finally:
        if is_new:
            remove_if_empty(folder)


def remove_if_empty(project: Path) -> None:
    """Remove the folder of a name that has come to nothing, so that it is not listed."""
    with suppress(OSError):
        if {path.name for path in project.iterdir()} <= {"lock"}:
            (project / "lock").unlink(missing_ok=True)
            project.rmdir()
