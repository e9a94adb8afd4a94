"""Turn recordings into cached examples, and settle the voice's recipe, in a child process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from infer.audio.grid import ANALYSIS_RATE
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.features.analysis import FeatureExtractor, load_extractor, unload_models
from infer.features.content import resolve_encoder, with_fingerprint
from infer.features.frames import TRACKS, Features
from infer.pretrained.store import WeightStore
from runtime import messages
from runtime.files import tensor_file
from runtime.files.lazy_array import Spool, concatenate, spooling_in
from runtime.files.storage import DamagedFile, remove
from runtime.hardware.devices import analysis_device
from runtime.messages import (
    Message,
    Monitor,
    Notify,
    Progress,
    Reporter,
    UnusableAudio,
    VoicewrightError,
)
from train.dataset.examples import EXAMPLES, Example, write_examples
from train.dataset.flaws import rate_for
from train.dataset.intake import gather_recordings
from train.dataset.slices import content_digest, read_slices
from train.dataset.slicing import level_recording
from train.dataset.speakers import rows_of
from train.engines.registry import ENGINES
from train.loop.trainer import latest_settings
from train.options import Cleaning, TrainOptions
from train.pipeline import Prepared, PrepareTask
from train.project import history
from train.project.record import (
    Project,
    Recipe,
    Recording,
    VoiceSpec,
    drop_stale_draft,
    holds_draft,
    listed,
)
from train.project.versions import TRAINED, keep_recordings, keep_version, tidy_project

_ADVISED_SECONDS = 120
_MORE_IS_CLEARER = Message("The voice will be much clearer with five to ten minutes.")

_STAGE = history.ACTIVITIES[history.FEATURES]
_OWN_CLIP_SECONDS = 8


def prepare(task: PrepareTask, monitor: Monitor) -> Prepared:
    options, folder = task.options, task.paths.project
    store = WeightStore(task.paths.models, monitor)
    earlier, settings = Project.load(folder), latest_settings(folder)
    with spooling_in(folder):
        project = gather_recordings(
            task.files, options, earlier, folder, store, task.plan, for_training=True
        )
    if project.is_undecided or not project.used:
        _announce_drops(task, earlier, project, monitor.notify)
        project.save(folder)  # Choosing then needs none of the files again.
        drop_stale_draft(task.paths)
        project.refuse_if_unusable(folder)
    rows = rows_of(project)
    if (seconds := sum(item.seconds for item in project.recordings)) < _ADVISED_SECONDS:
        held = Message(
            "The recordings hold only {seconds} seconds of sound.", seconds=round(seconds)
        )
        monitor.notify(messages.sentences(held, _MORE_IS_CLEARER))
    if earlier.spec and settings:
        recipe = resume_recipe(options, earlier.spec, settings, store)
    else:
        recipe = new_recipe(options, task.plan.engine, project.used, store)
    spec = VoiceSpec(**recipe.spec_fields())
    if earlier.spec != spec:
        history.forget_samples(folder, history.OWN)
    if earlier.spec and earlier.spec.encoder.fingerprint not in (None, spec.encoder.fingerprint):
        remove(folder / "examples")  # Their names tell the encoder, but not its weights.
    _announce_drops(task, earlier, project, monitor.notify)
    project = replace(project, spec=spec)
    project.save(folder)
    drop_stale_draft(task.paths)
    tidy_project(folder)
    examples = {}
    if task.stage != history.SLICES:
        device = analysis_device(task.plan)
        with spooling_in(folder):
            if options.sample_clip:
                prepare_own_clip(Path(options.sample_clip), spec, folder, store, device)
            examples = extract_examples(project, spec, folder, store, device)
    if task.stage in (history.TRAINING, history.INDEX):
        recipe = replace(recipe, speaker_model=ENGINES[recipe.engine].speaker_model(store))
    return Prepared(
        recipe=recipe,
        examples={str(path): item.name for item, path in examples.items()},
        rows={str(path): rows[item.digest] for item, path in examples.items() if rows},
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
    if task.paths.voice.exists() and not holds_draft(task.paths):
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


def extract_examples(
    project: Project, spec: VoiceSpec, folder: Path, store: WeightStore, device: torch.device
) -> dict[Recording, Path]:
    """Return the file of examples for each recording, after making those that are missing."""
    paths = project.examples_paths(folder)
    missing = [item for item, path in paths.items() if not _is_cached(path)]
    if not missing:
        return paths
    monitor = store.monitor
    monitor.report_or_stop(Progress(stage=_STAGE))
    extractor = _extractor_for(spec, store, device)
    reporters = monitor.reporter(_STAGE).split([item.seconds for item in missing])
    for recording, reporter in zip(missing, reporters, strict=True):
        slices = read_slices(folder, recording)
        _extract(slices, spec.sample_rate, extractor, paths[recording], reporter)
    unload_models()  # Training has better uses for their memory.
    return paths


def prepare_own_clip(
    clip: Path, spec: VoiceSpec, folder: Path, store: WeightStore, device: torch.device
) -> None:
    """Replace the user's sample clip. One that cannot be used does not hold up the training."""
    try:
        path = (
            history.history_folder(folder)
            / f"{history.OWN}-{spec.examples_name(content_digest(clip))}"
        )
        if _is_cached(path):
            return
        audio = decode(clip, store.monitor.notify)
        cleaning = Cleaning(slice_seconds=_OWN_CLIP_SECONDS)
        piece = level_recording(audio, clip.name, cleaning).slices()[0]
    except UnusableAudio as error:
        store.monitor.notify(f"There will be no samples of your clip: {error}")
        return
    extractor = _extractor_for(spec, store, device)
    features = extractor.features(piece.on_grid(ANALYSIS_RATE))
    history.forget_samples(folder, history.OWN)
    write_examples(path, Example(piece.on_grid(spec.sample_rate), features), [features.frames])


def _extract(
    slices: Sequence[Audio],
    sample_rate: int,
    extractor: FeatureExtractor,
    path: Path,
    reporter: Reporter,
) -> None:
    content, tracks = Spool(), list[Features]()
    for piece in reporter.over(slices):
        features = extractor.features(piece.on_grid(ANALYSIS_RATE))
        content.append(features.content[:])
        tracks.append(replace(features, content=None))
    whole = {name: torch.cat([getattr(each, name) for each in tracks]) for name in TRACKS}
    audio = concatenate(piece.on_grid(sample_rate)[:] for piece in slices)
    write_examples(
        path,
        Example(audio, Features(content=content.array(), **whole)),
        [each.frames for each in tracks],
    )


def _is_cached(path: Path) -> bool:
    try:
        tensor_file.open_arrays(path, EXAMPLES)
    except (FileNotFoundError, DamagedFile):
        return False
    return True


def _extractor_for(spec: VoiceSpec, store: WeightStore, device: torch.device) -> FeatureExtractor:
    return load_extractor(spec.engine, spec.encoder, spec.pitch_method, store, device)
