"""Read from the disk all that there is to say about a voice, and remember which is selected."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from infer.engines import BLENDABLE
from infer.exchange.fitness import export_obstacle
from infer.voice import VoiceHeader
from runtime.errors import VoicewrightError
from runtime.files import tensor_file
from runtime.files.storage import DamagedFile
from train.loop.budget import Budget
from train.project.record import CHECKPOINT, Project, checkpoint_paths, waiting_batches
from train.project.status import finished_stages
from train.project.verdicts import load_verdicts
from voicewright._api.history import CheckpointInfo, VersionInfo, list_versions, training_history
from voicewright._api.jobs import Job, JobStatus
from voicewright._api.recordings import RecordingInfo, list_recordings
from voicewright._api.voices import VoiceInfo, voice_info
from voicewright._api.workspace import (
    SELECTION,
    Workspace,
    project_folder,
    project_folders,
    selection_path,
    voice_paths,
)


@dataclass(frozen=True, kw_only=True)
class VoiceSummary:
    """This is what the list of voices shows. Without `info` there is no voice yet."""

    name: str = ""
    info: VoiceInfo | None = None
    # The latest training, unless the voice has been changed since it ended.
    job: JobStatus | None = None
    is_stopping: bool = False
    has_checkpoints: bool = False
    problem: str = ""

    @property
    def is_training(self) -> bool:
        return self.job is not None and self.job.state == "running"

    @property
    def is_imported(self) -> bool:
        return self.info is not None and not self.has_checkpoints


@dataclass(frozen=True, kw_only=True)
class VoiceState(VoiceSummary):
    recordings: list[RecordingInfo] = field(default_factory=list)
    removed: list[RecordingInfo] = field(default_factory=list)
    is_reviewed: bool = True
    has_waiting: bool = False
    # Whether the recordings differ from those that the voice was made from.
    has_changed: bool = False
    unprepared_seconds: float = 0.0
    stages: dict[str, str] = field(default_factory=dict)
    checkpoints: list[CheckpointInfo] = field(default_factory=list)
    versions: list[VersionInfo] = field(default_factory=list)
    # These are None until training has saved a checkpoint.
    engine: str | None = None
    preset: str | None = None
    budget: Budget | None = None

    @property
    def kept_step(self) -> int | None:
        return next((each.step for each in self.checkpoints if each.kept), None)


def voice_names(workspace: Workspace) -> list[str]:
    """Return the names of all voices, finished or not."""
    return sorted({*voice_paths(workspace), *project_folders(workspace)}, key=str.casefold)


def summaries(workspace: Workspace) -> list[VoiceSummary]:
    paths, jobs = voice_paths(workspace), dict[str, Job]()
    for job in Job.all(workspace):
        with suppress(DamagedFile, FileNotFoundError):
            name = job.read_status().name
            if name not in jobs or job.is_running():
                jobs[name] = job
    return [_summary(workspace, n, paths.get(n), jobs.get(n)) for n in voice_names(workspace)]


def state_of(workspace: Workspace, summary: VoiceSummary) -> VoiceState:
    state, name = VoiceState(**vars(summary)), summary.name
    try:
        project = Project.load(folder := project_folder(workspace, name))
        examples = project.examples_paths(folder)
        lacking = (r for r in project.recordings if not (r in examples and examples[r].exists()))
        current = {each.digest for each in project.recordings}
        state = replace(
            state,
            recordings=list_recordings(workspace, name),
            removed=list_recordings(workspace, name, removed=True),
            is_reviewed=not current or current == load_verdicts(folder).keys(),
            has_waiting=bool(waiting_batches(folder)),
            has_changed=current != {each.digest for each in project.trained_on},
            unprepared_seconds=sum(each.seconds for each in lacking),
            versions=list_versions(workspace, name),
        )
        if project.spec and summary.has_checkpoints:
            state = replace(_with_budget(state, folder), engine=project.spec.engine)
        has_voice = summary.info is not None
        stages = finished_stages(folder, has_voice)
        return replace(state, stages=stages, checkpoints=training_history(workspace, name))
    except (VoicewrightError, OSError) as error:
        return replace(state, problem=state.problem or str(error))


def fits_rvc(voice: VoiceInfo) -> bool:
    return export_obstacle(VoiceHeader.read(voice.path)) is None


def is_blendable(voice: VoiceInfo) -> bool:
    return voice.engine in BLENDABLE


def last_selected(workspace: Workspace) -> str | None:
    with suppress(DamagedFile, OSError):
        return str(SELECTION.read_json(selection_path(workspace)).get("voice"))
    return None


def remember_selected(workspace: Workspace, name: str) -> None:
    with suppress(OSError):  # A full disk must not keep the user from the voice to delete.
        SELECTION.write_json(selection_path(workspace), {"voice": name})


def _summary(workspace: Workspace, name: str, path: Path | None, job: Job | None) -> VoiceSummary:
    summary = VoiceSummary(name=name)
    try:
        folder = project_folder(workspace, name)
        summary = replace(summary, has_checkpoints=bool(checkpoint_paths(folder)))
        if job and (job.is_running() or _is_latest_news(job, folder)):
            summary = replace(summary, job=job.status(), is_stopping=job.stop_asked())
        return replace(summary, info=voice_info(name, path) if path else None)
    except (VoicewrightError, OSError) as error:
        return replace(summary, problem=str(error))


def _is_latest_news(job: Job, folder: Path) -> bool:
    # Every change to a voice's recordings or past rewrites one of these.
    records = filter(Path.exists, (folder / "project.json", folder / "history" / "history.json"))
    changed_at = max((path.stat().st_mtime for path in records), default=0)
    ended_at = (job.folder / "status.json").stat().st_mtime
    # A killed job's last word is a moment older than what it was writing.
    return folder.exists() and changed_at <= ended_at + (job.read_status().state == "running")


def _with_budget(state: VoiceState, folder: Path) -> VoiceState:
    for path in checkpoint_paths(folder):
        with suppress(DamagedFile, FileNotFoundError):
            header = tensor_file.read_header(path, CHECKPOINT)
            budget = CHECKPOINT.build(Budget, header.get("run"), path)
            return replace(state, budget=budget, preset=header.get("settings", {}).get("preset"))
    return state
