"""At each checkpoint, note the scores, make samples, and keep the best weights as the voice."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from torch import Tensor

from infer.voice import VOICE, Card, Voice, VoiceHeader, card_of, write_with_card
from runtime.files import tensor_file
from runtime.files.storage import DamagedFile, atomic_path, copy_file, remove
from runtime.files.tensor_file import unnest
from runtime.messages import Message, Notify, VoicewrightError, sentences
from train.loop.budget import Budget
from train.loop.samples import sampled_recordings, sound_defect, write_samples
from train.loop.trainer import Trainer
from train.options import TrainOptions
from train.project import history, versions
from train.project.history import HELDOUT, History, Point, Run, sample_path, snapshot_path
from train.project.record import CONTENT_DIGITS, Project, ProjectPaths, holds_draft, listed
from train.project.versions import tidy_project

# Before this, a voice that started from nothing may well still hum.
_BARELY_TRAINED_STEPS = 300
Weights = dict[str, Tensor]

_UNSCORED = Message(
    "The voice has been trained on all of these recordings, so nothing is left to score it on, "
    "and the last checkpoint is kept. Add a new recording to get scores again."
)


@dataclass
class Validator:
    trainer: Trainer
    header: VoiceHeader
    options: TrainOptions
    paths: ProjectPaths
    run: str
    notify: Notify
    history: History = field(default_factory=History)
    # The step whose weights the voice was last written with in this run, and its count of steps.
    written: tuple[int, int] | None = None

    def begin(self, budget: Budget, recordings: str) -> None:
        """Score the weights that there are to beat, and go on from those that the user restored."""
        folder, step = self.paths.project, budget.step
        try:
            # A project whose checkpoints were deleted starts again, and so does its history.
            self.history = History.load(folder) if step else History()
        except DamagedFile:
            self.notify("The training curves were damaged, so they start again from here.")
        for earlier in () if step else history.snapshot_steps(folder):
            history.drop_snapshot(folder, earlier)
        is_restored, rivals = self.history.restored_at == step, set[int | None]()
        measure = self.trainer.measure
        is_other_audio = self.history.runs and self.history.scored_on != self.trainer.corpus.unseen
        if is_other_audio or (recordings, measure) != (
            self.history.recordings,
            self.history.measure,
        ):
            rivals = set() if is_restored else {self.history.best_step, step}
            self.history = replace(
                self.history.scoring_from(step), recordings=recordings, measure=measure
            )
            remove(sample_path(folder, HELDOUT, None))
        kept = self._adopt_voice() if step and not holds_draft(self.paths) else None
        if is_restored and kept and not (budget.finished and self.options.keep == "last"):
            self._load(kept)
            self.trainer.optimisers["generator"].state.clear()
        self._note_run(step, self.history.kept_step if is_restored and kept else step)
        if self.trainer.corpus.unseen:
            self._rescore(rivals, kept)
        else:
            self.history = self.history.scoring_from(step)
            if not budget.finished:
                self.notify(_UNSCORED)

    def validate(self, point: Point) -> None:
        voice = self.trainer.voice(replace(self.header, steps=point.step))
        is_wanted = self.options.keep == "last" or self.history.beats_kept(point)
        if is_wanted and not (point.step >= _BARELY_TRAINED_STEPS and self._defect()):
            self._keep(voice, point.step)
        sampled = self.history.sampled | {point.step: sampled_recordings(self.trainer)}
        self.history = replace(self.history.with_point(point), sampled=sampled)
        folder = self.paths.project
        with self._tolerate_failure("The samples of a checkpoint"):
            voice.save(snapshot_path(folder, point.step))
            write_samples(self.trainer, voice, folder, point.step)
            history.thin_snapshots(folder, (self.history.kept_step, self.history.best_step))
        if self.options.tensorboard:
            with self._tolerate_failure("The TensorBoard log"):
                self._log(point)
        self.history.save(folder)

    def finish(self, step: int) -> None:
        """Write the voice with the weights to keep, a current index and this step count."""
        defect = self._defect()
        has_collapsed = bool(defect) and step >= _BARELY_TRAINED_STEPS
        if defect and not has_collapsed:
            self.notify(f"So far the voice makes {defect}. It needs much more training.")
        wants_last = self.options.keep == "last" and not has_collapsed
        chosen = step if wants_last else self._load_best(step, has_collapsed)
        if has_collapsed:
            self._report_collapse(str(defect), step, chosen)
        elif chosen <= self.history.runs[-1].after_step < step:
            self._report_no_gain(chosen)
        elif chosen != step:
            self.notify(
                Message(
                    "The voice keeps step {step}, which scored best on held-out audio.", step=chosen
                )
            )
        if self.written != (chosen, step):
            voice = self.trainer.voice(replace(self.header, steps=step))
            if self.written is None and chosen == self.history.kept_step:
                # The weights are the same, so only a new index may make it another file.
                old = VoiceHeader.read(self.paths.voice)
                header = replace(voice.header, steps=old.steps, lacks_campplus=old.lacks_campplus)
                voice = replace(voice, header=header)
            self._keep(voice, chosen)
        self.history.save(self.paths.project)
        tidy_project(self.paths.project)

    def _note_run(self, step: int, from_step: int | None) -> None:
        """Note what this run trains on, and what the weights that it starts from have seen."""
        project, past, corpus = Project.load(self.paths.project), self.history, self.trainer.corpus
        paths = project.examples_paths(self.paths.project)
        digests = {path.name: each.digest for each, path in paths.items()}
        trained, held = (
            {digests[Path(file).name] for _, file in origins}
            for origins in (corpus.origins, corpus.heldout_origins)
        )
        seen = past.seen_at(from_step, project) if step else set()
        present, earlier = {d[:CONTENT_DIGITS] for d in trained | held}, past.run_of(from_step)
        absent = (
            n for n in (earlier.unseen if earlier else ()) if n[:CONTENT_DIGITS] not in present
        )
        run = Run(
            after_step=step,
            recordings=tuple(sorted(trained | held)),
            seen=tuple(sorted(seen | trained)),
            unseen=(*absent, *corpus.unseen),
            held_out=tuple(sorted(held - trained)) if corpus.unseen else (),
        )
        self.history = replace(
            past,
            runs=(*(each for each in past.runs if each.after_step < step), run),
            scored_on=corpus.unseen,
            inherited=past.inherited if past.runs else tuple(sorted(seen)),
        )

    def _rescore(self, rivals: set[int | None], kept: Weights | None) -> None:
        rescored, kept_step = dict(self.history.rescored), self.history.kept_step
        for step in filter(None, {*rivals, kept_step}):
            path = snapshot_path(self.paths.project, step)
            weights = kept if step == kept_step else self._weights_in(path)
            if weights and math.isfinite(error := self._score(weights)):
                rescored[step] = error
        self.history = replace(self.history, rescored=rescored)

    def _report_no_gain(self, step: int) -> None:
        project = Project.load(self.paths.project)
        seen = self.history.seen_at(step, project)
        said = [Message("No checkpoint beat step {step}, so the voice keeps that.", step=step)]
        known = seen.union(run.held_out if (run := self.history.run_of(step)) else ())
        if new := [each for each in project.used if each.digest not in known]:
            said.append(Message("It has not learnt from {names}.", names=listed(new)))
        if gone := [r for r in project.trained_on if r.digest in seen - project.digests]:
            said.append(Message("It keeps what it has learnt from {names}.", names=listed(gone)))
        self.notify(sentences(*said))

    def _adopt_voice(self) -> Weights | None:
        """Return the voice file's weights, and see that the history has a step for them."""
        folder, step = self.paths.project, None
        if weights := self._weights_in(self.paths.voice):
            # Earlier releases kept no history, or no snapshots.
            step = self.history.kept_step or VoiceHeader.read(self.paths.voice).steps
            if step not in history.snapshot_steps(folder):
                copy_file(self.paths.voice, snapshot_path(folder, step))
        elif self.paths.voice.exists():
            self.notify("The voice file was damaged or replaced, so a checkpoint takes its place.")
        self.history = replace(self.history, kept_step=step)
        return weights

    def _load_best(self, last_step: int, has_collapsed: bool) -> int:
        """Load the best weights that are still at hand into the trainer, and return their step."""
        scores, kept_step = self.history.rivals, self.history.kept_step
        if kept_step:
            scores.setdefault(kept_step, math.inf)
        if has_collapsed:
            scores.pop(last_step, None)
        for step in sorted(scores, key=lambda step: (scores[step], -step)):
            if step == last_step and self.history.restored_at != last_step:
                break
            weights = self._weights_in(self.paths.voice) if step == kept_step else None
            if weights := weights or self._weights_in(snapshot_path(self.paths.project, step)):
                self._load(weights)
                return step
        return last_step

    def _report_collapse(self, defect: str, step: int, chosen: int) -> None:
        what = f"After {step} steps the latest weights make {defect}, so they are not used."
        if chosen != step and not self._defect():
            self.history = replace(self.history, restored_at=step)
            self.notify(f"{what} The voice keeps step {chosen}, and training goes on from that.")
            return
        kept_step = self.history.kept_step
        state = f"The voice stays as at step {kept_step}" if kept_step else "There is no voice"
        raise VoicewrightError(
            f"{what} {state}, and the checkpoints are kept. "
            "Train under a new name, with the precision set to fp32."
        )

    def _keep(self, voice: Voice, step: int) -> None:
        with atomic_path(self.paths.voice) as new:
            voice.save(new)
            is_same, card = versions.is_same_voice(self.paths, new), card_of(self.paths.voice)
            if (card := card if is_same else card.unmeasured) != Card():
                write_with_card(new, card, new)
            # What this run has written itself is only one of its checkpoints.
            if self.history.run != self.run and not is_same:
                versions.keep_version(self.paths, versions.TRAINED, self.run)
                self.history = replace(self.history, run=self.run)
        project = Project.load(self.paths.project)
        if project != (trained := replace(project, trained_on=project.recordings, drafted_from=())):
            trained.save(self.paths.project)
        *earlier, run = self.history.runs
        run = replace(run, has_gained=run.has_gained or step > run.after_step)
        self.history = replace(
            self.history, kept_step=step, indexed=self.history.recordings, runs=(*earlier, run)
        )
        self.written = (step, voice.header.steps)

    def _weights_in(self, path: Path) -> Weights | None:
        """Return the network's weights in a voice file, if it has some that fit the trainer."""
        with suppress(DamagedFile, FileNotFoundError):
            weights = unnest("network", tensor_file.read(path, VOICE)[1])
            own = self.trainer.networks["generator"].state_dict()
            is_whole = weights.keys() | self.trainer.later_weights == own.keys()
            if is_whole and all(each.shape == own[name].shape for name, each in weights.items()):
                return weights
        return None

    def _load(self, weights: Weights) -> None:
        self.trainer.networks["generator"].load_state_dict(weights)

    def _score(self, weights: Weights) -> float:
        own = self.trainer.networks["generator"].state_dict()
        before = {name: tensor.to("cpu", copy=True) for name, tensor in own.items()}
        self._load(weights)
        error = self.trainer.heldout_error()
        self._load(before)
        return error

    def _defect(self) -> str | None:
        return sound_defect(*self.trainer.heldout_audio())

    def _log(self, point: Point) -> None:
        from tensorboardX import SummaryWriter  # Late: few ask for it.

        # The writer names its file by the second, which two checkpoints can share.
        suffix = f".{point.step}"
        with SummaryWriter(str(self.paths.project / "tensorboard"), filename_suffix=suffix) as log:
            for name, value in asdict(point).items():
                if name != "step" and value is not None:
                    log.add_scalar(name, value, point.step)

    @contextmanager
    def _tolerate_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A broken device will show itself in the next step.
            reason = str(error).partition("\n")[0]
            self.notify(f"{what} could not be written ({reason}). Training goes on.")
