"""Read from the disk all that the page says about a voice, and name those without a file yet."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

from infer.engines.full.config import why_not_exportable
from infer.speakers.report import Person
from infer.voice import VoiceHeader
from runtime.files import tensor_file
from runtime.files.storage import DamagedFile
from runtime.messages import VoicewrightError
from train.loop.budget import Budget
from train.options import Cleaning
from train.project import record
from train.project.history import finished_stages, own_clip_paths
from train.project.record import Project
from voicewright._api.history import CheckpointInfo, training_history
from voicewright._api.jobs import Job, JobStatus, idle_project
from voicewright._api.recordings import RecordingInfo, list_recordings
from voicewright._api.storage import follow_rename
from voicewright._api.timeline import Entry, timeline
from voicewright._api.uploads import Intake, load_intake, waiting_files
from voicewright._api.voices import VoiceInfo, rename_voice, voice_info
from voicewright._api.workspace import SELECTION, Workspace, taken_by_voice, tidy_name

UNTITLED = "Untitled"


@dataclass(frozen=True, kw_only=True)
class VoiceSummary:
    """This is what the list of voices shows. Without `info` there is no voice yet."""

    name: str = ""
    info: VoiceInfo | None = None
    # The latest training, unless the voice has been changed since it ended.
    job: JobStatus | None = None
    running: Job | None = None
    is_stopping: bool = False
    has_checkpoints: bool = False
    # Whether the voice file is a draft of these recordings, which training will replace.
    has_draft: bool = False
    problem: str = ""

    @property
    def is_training(self) -> bool:
        return self.job is not None and self.job.state == "running"

    @property
    def is_imported(self) -> bool:
        return self.info is not None and not (self.has_checkpoints or self.has_draft)

    @property
    def is_trained(self) -> bool:
        return self.info is not None and not self.has_draft


@dataclass(frozen=True, kw_only=True)
class VoiceState(VoiceSummary):
    recordings: list[RecordingInfo] = field(default_factory=list)
    removed: list[RecordingInfo] = field(default_factory=list)
    people: tuple[Person, ...] = ()
    is_undecided: bool = False
    is_reviewed: bool = True
    waiting: int = 0
    intake: Intake = field(default_factory=Intake)
    cleaning: Cleaning = field(default_factory=Cleaning)
    has_own_clip: bool = False
    # Whether the recordings differ from those that the voice was made from.
    has_changed: bool = False
    unprepared_seconds: float = 0.0
    stages: dict[str, str] = field(default_factory=dict)
    checkpoints: list[CheckpointInfo] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    # These are None until training has saved a checkpoint.
    engine: str | None = None
    preset: str | None = None
    budget: Budget | None = None

    @property
    def kept_step(self) -> int | None:
        return next((each.step for each in self.checkpoints if each.kept), None)


def summaries(workspace: Workspace) -> list[VoiceSummary]:
    paths, jobs = workspace.voice_paths(), dict[str, Job]()
    for job in Job.all(workspace):
        with suppress(DamagedFile, FileNotFoundError):
            name = job.read_status().name
            if name not in jobs or job.is_running():
                jobs[name] = job
    return [_summary(workspace, n, paths.get(n), jobs.get(n)) for n in workspace.voice_names()]


def state_of(workspace: Workspace, summary: VoiceSummary) -> VoiceState:
    state, name = VoiceState(**vars(summary)), summary.name
    try:
        project = Project.load(folder := workspace.project_folder(name))
        examples = project.examples_paths(folder)
        lacking = (r for r in project.used if not (r in examples and examples[r].exists()))
        current = project.digests
        state = replace(
            state,
            recordings=list_recordings(workspace, name),
            removed=list_recordings(workspace, name, removed=True),
            people=project.people,
            is_undecided=project.is_undecided and bool(project.recordings),
            is_reviewed=not current or current == record.load_verdicts(folder).keys(),
            waiting=len(waiting_files(folder)),
            intake=load_intake(folder),
            cleaning=project.cleaning,
            has_own_clip=bool(own_clip_paths(folder)),
            has_changed=current != {*project.drafted_from, *(r.digest for r in project.trained_on)},
            unprepared_seconds=sum(each.seconds for each in lacking),
        )
        if project.spec and summary.has_checkpoints:
            state = replace(_with_budget(state, folder), engine=project.spec.engine)
        stages = finished_stages(folder, summary.is_trained)
        checkpoints, entries = training_history(workspace, name), timeline(workspace, name)
        return replace(state, stages=stages, checkpoints=checkpoints, entries=entries)
    except (VoicewrightError, OSError) as error:
        return replace(state, problem=state.problem or str(error))


def fits_rvc(voice: VoiceInfo) -> bool:
    return why_not_exportable(VoiceHeader.read(voice.path)) is None


def last_selected(workspace: Workspace) -> str | None:
    with suppress(DamagedFile, OSError):
        return str(SELECTION.read_json(workspace.selection).get("voice"))
    return None


def remember_selected(workspace: Workspace, name: str) -> None:
    with suppress(OSError):  # A full disk must not keep the user from the voice to delete.
        SELECTION.write_json(workspace.selection, {"voice": name})


def _summary(workspace: Workspace, name: str, path: Path | None, job: Job | None) -> VoiceSummary:
    summary = VoiceSummary(name=name)
    try:
        folder = workspace.project_folder(name)
        summary = replace(summary, has_checkpoints=bool(record.checkpoint_paths(folder)))
        if job and (job.is_running() or _is_latest_news(job, folder)):
            summary = replace(summary, job=job.status(), is_stopping=job.stop_asked())
            summary = replace(summary, running=job if summary.is_training else None)
        info = voice_info(name, path) if path else None
        has_draft = bool(info and info.is_draft) and record.holds_draft(
            workspace.project_paths(name)
        )
        return replace(summary, info=info, has_draft=has_draft)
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
    for path in record.checkpoint_paths(folder):
        with suppress(DamagedFile, FileNotFoundError):
            header = tensor_file.read_header(path, record.CHECKPOINT)
            budget = record.CHECKPOINT.build(Budget, header.get("run"), path)
            return replace(state, budget=budget, preset=header.get("settings", {}).get("preset"))
    return state


def free_name(workspace: Workspace, wanted: str) -> str:
    taken = {name.casefold() for name in workspace.voice_names()}
    names = chain([tidy_name(wanted)], (f"{tidy_name(wanted)} {number}" for number in count(2)))
    return next(name for name in names if name.casefold() not in taken)


def check_new_name(workspace: Workspace, name: str, own: str = "") -> None:
    workspace.project_folder(name)  # Refuses one that is empty or too long.
    others = {other.casefold() for other in workspace.voice_names() if other != own}
    if name.casefold() in others:
        raise taken_by_voice(name)


def start_project(workspace: Workspace, name: str) -> None:
    check_new_name(workspace, name)
    Project().save(workspace.project_folder(name))


def rename_any(workspace: Workspace, name: str, new_name: str) -> None:
    check_new_name(workspace, new_name, name)
    if name in workspace.voice_paths():
        rename_voice(workspace, name, new_name)
    else:
        idle_project(workspace, name).rename(workspace.project_folder(new_name))
        follow_rename(workspace, name, new_name)
