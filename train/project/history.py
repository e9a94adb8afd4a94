"""Store how a voice scored and sounded at each checkpoint, and tell which stages are done."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from infer.voice import VOICE
from runtime.files import tensor_file
from runtime.files.storage import DamagedFile, Format, remove, size_of
from runtime.messages import Message
from train.project.record import CONTENT_DIGITS, Project, last_step, recordings_id

HISTORY = Format("history", 4, "Delete it; only the curves and the samples are lost")
HELDOUT, OWN = "heldout", "own"
# A gain below this share, over this many checkpoints, is no improvement.
_MIN_GAIN, _PATIENCE = 0.005, 5
# They must also span this share of the run, or a slow machine's few steps would seem a plateau.
_PATIENT_SHARE = 1 / 3

SNAPSHOT = Format("snapshot", 2, "Choose another checkpoint")
MAX_SNAPSHOTS, MAX_SNAPSHOT_BYTES = 20, 700 * 10**6
_SNAPSHOT_NAME = re.compile(r"(step|voice)-(\d+)\.safetensors")

SLICES, FEATURES, TRAINING, INDEX = STAGES = ("slices", "features", "training", "index")
# The words that a `Progress` shows for each stage.
ACTIVITIES = {
    SLICES: Message("Slicing"),
    FEATURES: Message("Extracting features"),
    TRAINING: Message("Training"),
    INDEX: Message("Saving the voice"),
}


@dataclass(frozen=True, kw_only=True)
class Point:
    step: int
    training_error: float | None
    heldout_error: float | None


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run of training made the checkpoints from `after_step` up to the next run's."""

    after_step: int
    # The digests of its recordings, and of all that its weights have learnt from, in any run.
    recordings: tuple[str, ...]
    seen: tuple[str, ...]
    # The names of the slices of those that its weights have not learnt from.
    unseen: tuple[str, ...] = ()
    # Those of its recordings that were held out whole.
    held_out: tuple[str, ...] = ()
    # Whether it made one of its checkpoints the voice.
    has_gained: bool = False


@dataclass(frozen=True, kw_only=True)
class History:
    points: tuple[Point, ...] = ()
    runs: tuple[Run, ...] = ()
    # The names of the slices that the latest scores are of.
    scored_on: tuple[str, ...] = ()
    # The digests of the recordings that the voice was made from before the first of those runs.
    inherited: tuple[str, ...] = ()
    # Other recordings hold other slices out, so only errors after `since_step` are comparable.
    recordings: str = ""
    since_step: int = 0
    # The trainer's measure that those errors are by.
    measure: int = 0
    # The checkpoint whose weights the voice file holds, and the recordings in its index.
    kept_step: int | None = None
    indexed: str = ""
    # Earlier checkpoints, as scored again on the slices that are held out now.
    rescored: dict[int, float] = field(default_factory=dict)
    # While this is the last checkpoint, training goes on from the voice's weights and not its own.
    restored_at: int | None = None
    # The user has chosen over the checkpoints up to this step, so they no longer compete.
    chosen_at: int = 0
    # The run of training that last replaced the voice.
    run: str = ""
    # The contents of the recordings that each step's held-out sample repeats.
    sampled: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @staticmethod
    def load(project: Path) -> "History":
        path = history_folder(project) / "history.json"
        return HISTORY.load(History, path) if path.exists() else History()

    @staticmethod
    def load_or_new(project: Path) -> "History":
        with suppress(DamagedFile):
            return History.load(project)
        return History()

    def save(self, project: Path) -> None:
        HISTORY.write_json(history_folder(project) / "history.json", asdict(self))

    def with_point(self, point: Point) -> "History":
        by_step = {each.step: each for each in (*self.points, point)}
        rescored = {step: error for step, error in self.rescored.items() if step != point.step}
        points = tuple(by_step[step] for step in sorted(by_step))
        return replace(self, points=points, rescored=rescored)

    def scoring_from(self, step: int) -> "History":
        """Return the history without the scores so far, which can no longer be compared."""
        return replace(self, since_step=step, rescored={})

    @property
    def scores(self) -> dict[int, float]:
        comparable = (point for point in self.points if point.step > self.since_step)
        scores = {p.step: p.heldout_error for p in comparable if p.heldout_error is not None}
        return dict(sorted((scores | self.rescored).items()))

    @property
    def rivals(self) -> dict[int, float]:
        """Return the scores of the checkpoints that may become the voice."""
        return {n: e for n, e in self.scores.items() if n > self.chosen_at or n == self.kept_step}

    @property
    def best_step(self) -> int | None:
        scores = self.rivals
        return min(reversed(scores), key=scores.__getitem__, default=None)

    def run_of(self, step: int | None) -> Run | None:
        return next((run for run in reversed(self.runs) if run.after_step < (step or 0)), None)

    def seen_at(self, step: int | None, project: Project) -> set[str]:
        """Return the digests of the recordings that those weights have seen."""
        if run := self.run_of(step):
            return set(run.seen)
        # Before history 4, only the list that the voice was made from was kept.
        listed = {each.digest for each in project.trained_on}
        return listed.intersection(self.inherited) if self.runs else listed

    def start_of_run(self, last_step: int) -> int | None:
        """Return the step whose weights training goes on from."""
        return self.kept_step if self.restored_at == last_step else last_step

    def unseen_at(self, step: int | None, project: Project) -> Callable[[str], bool]:
        """Return a test of whether those weights have never been trained on a slice."""
        listed = {each.digest for each in project.trained_on}
        if run := self.run_of(step):
            seen, unseen = set(run.seen), run.unseen
        elif self.runs:
            seen, unseen = listed.union(self.inherited), self.runs[0].unseen
        else:  # Before history 4, the same recordings always held out the same slices.
            seen, unseen = set() if listed == project.digests else listed, ()
        contents = {digest[:CONTENT_DIGITS] for digest in seen}
        return lambda name: name in unseen or name[:CONTENT_DIGITS] not in contents

    def beats_kept(self, point: Point) -> bool:
        kept_error = self.scores.get(self.kept_step or 0)
        if kept_error is None or point.heldout_error is None:
            return kept_error is None
        return point.heldout_error <= kept_error

    def has_levelled_off(self, first_step: int) -> bool:
        """Say whether the error has levelled off since `first_step`, where a warm-up raised it."""
        scores = {step: error for step, error in self.scores.items() if step > first_step}
        since = first_step + (1 - _PATIENT_SHARE) * (max(scores, default=0) - first_step)
        count, errors = max(_PATIENCE, sum(step > since for step in scores)), [*scores.values()]
        earlier, recent = errors[:-count], errors[-count:]
        return bool(earlier) and min(recent) > (1 - _MIN_GAIN) * min(earlier)


def history_folder(project: Path) -> Path:
    return project / "history"


def sample_path(project: Path, clip: str, step: int | None) -> Path:
    """Return the path of a sample of HELDOUT or OWN, or of the original if `step` is None."""
    return history_folder(project) / f"{clip}-{'original' if step is None else step}.wav"


def forget_samples(project: Path, clip: str) -> None:
    for path in history_folder(project).glob(f"{clip}-*"):
        path.unlink()


def forget_samples_of(project: Path, contents: Collection[str], up_to_step: float) -> None:
    """Delete the samples that repeat those recordings.

    Of samples from before history 3 that is not known, so they go up to that step.
    """
    history = History.load_or_new(project)
    sampled, last = history.sampled, max((point.step for point in history.points), default=0)
    for path in history_folder(project).glob(f"{HELDOUT}-*"):
        name = path.stem.removeprefix(f"{HELDOUT}-")
        # The original is what the latest sample imitates.
        step = int(name) if name.isdecimal() else max(sampled, default=last)
        heard = sampled.get(step)
        if step <= up_to_step if heard is None else any(each in contents for each in heard):
            path.unlink()
    if any(path.name.split("-")[1] in contents for path in own_clip_paths(project)):
        forget_samples(project, OWN)


def own_clip_paths(project: Path) -> list[Path]:
    return list(history_folder(project).glob(f"{OWN}-*.safetensors"))


def snapshot_steps(project: Path) -> list[int]:
    return sorted(snapshot_files(project))


def snapshot_path(project: Path, step: int) -> Path:
    """Return where the voice file of that step lies. This needs the project's lock."""
    path = history_folder(project) / f"step-{step}.safetensors"
    if (older := path.with_stem(f"voice-{step}")).exists():
        # Snapshots once had a format of their own, with the retrieval vectors in a shared file.
        with suppress(DamagedFile, FileNotFoundError, KeyError):
            fields, tensors = tensor_file.read(older, SNAPSHOT)
            tensors |= tensor_file.read(
                path.with_stem(f"vectors-{Path(fields['vectors']).name}"), SNAPSHOT
            )[1]
            tensor_file.write(path, VOICE, fields["voice"], tensors)
        _drop_older(older)
    return path


def thin_snapshots(project: Path, spared: Collection[int | None]) -> None:
    """Drop checkpoints and their samples where they lie closest together, until the rest fit."""
    while paths := snapshot_files(project):
        steps, size = sorted(paths), sum(map(size_of, paths.values()))
        gaps = {
            step: after - before
            for before, step, after in zip([0, *steps], steps, steps[1:], strict=False)
            if step not in spared
        }
        if not gaps or (len(steps) <= MAX_SNAPSHOTS and size <= MAX_SNAPSHOT_BYTES):
            return
        drop_snapshot(project, min(gaps, key=gaps.__getitem__))


def drop_snapshot(project: Path, step: int) -> None:
    for clip in (HELDOUT, OWN):
        remove(sample_path(project, clip, step))
    snapshot_path(project, step).unlink(missing_ok=True)


def snapshot_files(project: Path) -> dict[int, Path]:
    found = (_SNAPSHOT_NAME.fullmatch(path.name) for path in history_folder(project).glob("*"))
    return {int(name[2]): history_folder(project) / name[0] for name in found if name}


def _drop_older(path: Path) -> None:
    path.unlink()
    if not any(path.parent.glob("voice-*")):
        for vectors in list(path.parent.glob("vectors-*.safetensors")):
            remove(vectors)


def finished_stages(folder: Path, has_voice: bool) -> dict[str, str]:
    """Return a few words on each stage that is up to date."""
    if not (project := Project.load(folder)).recordings:
        return {}
    minutes = sum(item.seconds for item in project.recordings) / 60
    found: dict[str, str] = {SLICES: Message("{minutes} minutes", minutes=f"{minutes:.1f}")}
    examples = project.examples_paths(folder).values()
    if project.spec and all(path.exists() for path in examples):
        found[FEATURES] = f"{project.spec.sample_rate // 1000} kHz"
    if step := last_step(folder):
        found[TRAINING] = Message("step {step}", step=step)
    # A project from before histories were kept says nothing about its index.
    if has_voice and History.load(folder).indexed in ("", recordings_id(examples)):
        found[INDEX] = Message("in the voice")
    return found
