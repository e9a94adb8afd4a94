"""Turn recordings into examples, and settle the voice's recipe. It runs in a child process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from infer.features.content import resolve_encoder, with_fingerprint
from infer.pretrained.store import WeightStore
from runtime.files.lazy_array import spooling_in
from runtime.files.leftovers import remove
from runtime.hardware.devices import analysis_device
from runtime.messages import Message, Notify, VoicewrightError, sentences
from runtime.progress import Monitor
from train.dataset.extraction import extract_examples, prepare_own_clip
from train.dataset.flaws import rate_for
from train.dataset.intake import gather_recordings
from train.engines.registry import ENGINES
from train.loop.trainer import latest_settings
from train.options import TrainOptions
from train.project.history import OWN, forget_samples
from train.project.record import Project, Recipe, Recording, VoiceSpec, listed
from train.project.status import INDEX, SLICES, TRAINING
from train.project.upkeep import tidy_project
from train.project.versions import TRAINED, keep_recordings, keep_version
from train.tasks import Prepared, PrepareTask

_ADVISED_SECONDS = 120
_MORE_IS_CLEARER = Message("The voice will be much clearer with five to ten minutes.")


def prepare(task: PrepareTask, monitor: Monitor) -> Prepared:
    options, folder = task.options, task.paths.project
    store = WeightStore(task.paths.models, monitor)
    earlier, settings = Project.load(folder), latest_settings(folder)
    with spooling_in(folder):
        project = gather_recordings(task.files, options, earlier, folder, store, task.plan)
    if (seconds := sum(item.seconds for item in project.recordings)) < _ADVISED_SECONDS:
        held = Message(
            "The recordings hold only {seconds} seconds of sound.", seconds=round(seconds)
        )
        monitor.notify(sentences(held, _MORE_IS_CLEARER))
    if earlier.spec and settings:
        recipe = resume_recipe(options, earlier.spec, settings, store)
    else:
        recipe = new_recipe(options, task.plan.engine, project.recordings, store)
    spec = VoiceSpec(**recipe.spec_fields())
    if earlier.spec != spec:
        forget_samples(folder, OWN)
    if earlier.spec and earlier.spec.encoder.fingerprint not in (None, spec.encoder.fingerprint):
        remove(folder / "examples")  # Their names tell the encoder, but not its weights.
    _announce_drops(task, earlier, project, monitor.notify)
    project = replace(project, spec=spec)
    project.save(folder)
    tidy_project(folder)
    examples = {}
    if task.stage != SLICES:
        device = analysis_device(task.plan)
        with spooling_in(folder):
            if options.sample_clip:
                prepare_own_clip(Path(options.sample_clip), spec, folder, store, device)
            examples = extract_examples(project, spec, folder, store, device)
    if task.stage in (TRAINING, INDEX):
        recipe = replace(recipe, speaker_model=ENGINES[recipe.engine].speaker_model(store))
    return Prepared(
        recipe=recipe,
        examples={str(path): item.name for item, path in examples.items()},
        seconds=seconds,
    )


def _announce_drops(task: PrepareTask, earlier: Project, project: Project, notify: Notify) -> None:
    """If the voice loses recordings, keep it as it is now, and say so."""
    staying = {each.content for each in project.recordings}
    if not (dropped := [each for each in earlier.recordings if each.content not in staying]):
        return
    said = [
        f"This run drops {len(dropped)} of the voice's {len(earlier.recordings)} recordings: "
        f"{listed(dropped)}."
    ]
    if task.files and not task.options.add:
        said.append("With --add, new recordings join the earlier ones.")
    if task.paths.voice.exists():
        keep_version(task.paths, TRAINED, task.run_id, earlier.recordings)
        said.append("The voice as it was is kept, and “voicewright restore” brings it back.")
    else:
        keep_recordings(task.paths.project, TRAINED, earlier.recordings, project.recordings)
        said.append("They are kept, and “voicewright restore” brings them back.")
    notify(" ".join(said))


def new_recipe(
    options: TrainOptions, engine: str, recordings: Sequence[Recording], store: WeightStore
) -> Recipe:
    rate = rate_for([r.bandwidth_hz for r in recordings], [r.seconds for r in recordings])
    recipe = ENGINES[engine].recipe(options, rate, store)
    return replace(recipe, encoder=with_fingerprint(recipe.encoder, store))


def resume_recipe(
    options: TrainOptions, spec: VoiceSpec, settings: dict[str, Any], store: WeightStore
) -> Recipe:
    encoder = None if options.encoder == "auto" else resolve_encoder(options.encoder, store.models)
    for what, fixed, asked in (
        ("engine", spec.engine, options.chosen_engine),
        ("preset", settings.get("preset"), options.preset),
        ("use of pitch", settings["network"].get("pitched", True), options.use_pitch),
        ("sample rate", spec.sample_rate, options.sample_rate),
        ("pitch method", spec.pitch_method, options.pitch_method),
        ("content encoder", spec.encoder.name, encoder and encoder.name),
    ):
        if asked not in (None, fixed):
            raise VoicewrightError(
                f"This voice was started with the {what} {fixed} and cannot change to {asked}. "
                "Leave that setting out, or train under a new name."
            )
    if options.base not in ("auto", "none"):
        store.monitor.notify("This voice goes on from its last checkpoint, not from the base.")
    return Recipe(**spec.spec_fields(), settings=settings)
