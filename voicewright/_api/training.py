"""Start, follow and stop the training of a voice, or of the demo."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from infer.audio.sources import find_sources
from infer.options import COMPACT
from runtime.bundled import ASSETS
from runtime.messages import Notify, VoicewrightError
from runtime.validation import check_choice
from train.options import TrainOptions
from train.project.history import STAGES, TRAINING
from train.project.record import NO_RECORDINGS
from voicewright._api.jobs import Job, JobRequest, JobStatus
from voicewright._api.voices import VoiceInfo, voice_info
from voicewright._api.workspace import PathLike, Paths, Workspace, as_paths, log, tidy_name

OnStatus = Callable[[JobStatus], None]

DEMO_NAME = "Demo (synthetic)"
DEMO_RECORDINGS = ASSETS / "demo" / "synthetic-voice"
DEMO_CLIP = ASSETS / "demo" / "synthetic-clip.ogg"
DEMO_OPTIONS = TrainOptions(minutes=2)

_POLL_SECONDS = 0.25


def start_training(
    workspace: Workspace,
    recordings: Paths,
    name: str,
    options: TrainOptions | None = None,
    *,
    stage: str = TRAINING,
) -> str:
    """Start training in a child process and return the job's id. An existing name resumes.

    With the `stage` "slices", "features" or "index", only that is done, after whatever it lacks.
    """
    stage = check_choice("stage", stage, STAGES)
    notices: list[str] = []
    request = _request(workspace, recordings, name, options or TrainOptions(), notices.append)
    return Job.start(replace(request, stage=stage), notices).id


def job_status(workspace: Workspace, job_id: str) -> JobStatus:
    """Return where the job stands now."""
    return Job.find(workspace, job_id).status()


def stop_job(workspace: Workspace, job_id: str) -> None:
    """Ask the job to save a checkpoint and a usable voice, then end. Returns at once."""
    Job.find(workspace, job_id).ask_to_stop()


def train(
    workspace: Workspace,
    recordings: Paths,
    name: str,
    options: TrainOptions | None = None,
    *,
    on_status: OnStatus | None = None,
) -> VoiceInfo:
    """Train a voice and wait for it. Without `on_status`, notices go to the log."""
    wait_for(Job.find(workspace, start_training(workspace, recordings, name, options)), on_status)
    return voice_info(tidy_name(name), workspace.voice_path(name))


def demo(
    workspace: Workspace,
    options: TrainOptions | None = None,
    *,
    out: PathLike | None = None,
    on_status: OnStatus | None = None,
) -> Path:
    """Train on the bundled synthetic recordings, convert the bundled clip, and return its path."""
    job = start_demo(workspace, options, out)
    if (status := wait_for(job, on_status)).state != "done":
        raise VoicewrightError(status.message)
    result = job.result()
    assert result is not None
    return result


def start_demo(
    workspace: Workspace, options: TrainOptions | None = None, out: PathLike | None = None
) -> Job:
    options = options or DEMO_OPTIONS
    # On a fast card too, the demo is to be over in minutes.
    options = replace(options, engine=options.chosen_engine or COMPACT)
    request = _request(workspace, DEMO_RECORDINGS, DEMO_NAME, options, log.warning)
    folder = Path(out).expanduser().absolute() if out else workspace.results / "demo"
    return Job.start(replace(request, then_convert=(str(DEMO_CLIP), str(folder))))


def wait_for(job: Job, on_status: OnStatus | None) -> JobStatus:
    """Return the job's last status, or raise if it left no voice. Ctrl+C stops the job first."""
    try:
        status = _poll_until_ended(job, on_status)
    except KeyboardInterrupt:
        job.ask_to_stop()
        _poll_until_ended(job, on_status)
        raise
    if on_status is None:
        for notice in status.notices:
            log.warning(notice)
    stopped_early = status.state == "stopped" and status.progress.step is None
    if status.state == "failed" or stopped_early:
        raise VoicewrightError(status.message)
    return status


def _request(
    workspace: Workspace, recordings: Paths, name: str, options: TrainOptions, notify: Notify
) -> JobRequest:
    workspace.voice_path(name)  # Refuses a bad name before a process is started.
    paths = as_paths(recordings)
    files = find_sources(paths, notify)
    if paths and not files:
        raise VoicewrightError(f"“{paths[0]}” holds no files. Choose a folder of recordings.")
    if not files and tidy_name(name) not in workspace.voice_names():
        raise VoicewrightError(NO_RECORDINGS)
    return JobRequest(
        workspace=str(workspace.root),
        name=tidy_name(name),
        recordings=[str(file.absolute()) for file in files],
        options=options,
    )


def _poll_until_ended(job: Job, on_status: OnStatus | None) -> JobStatus:
    while True:
        status = job.status()
        if on_status:
            on_status(status)
        if status.state != "running":
            return status
        time.sleep(_POLL_SECONDS)
