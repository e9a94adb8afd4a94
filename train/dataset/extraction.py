"""Extract and cache the features of each slice, and of the clip that the user wants samples of."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from infer.audio.rates import ANALYSIS_RATE
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.features.analysis import FeatureExtractor, load_extractor, unload_models
from infer.features.frames import ClipFeatures
from infer.pretrained.store import WeightStore
from runtime.files import tensor_file
from runtime.files.lazy_array import concatenate
from runtime.files.storage import DamagedFile
from runtime.messages import UnusableAudio
from runtime.progress import Progress, Reporter
from train.dataset.examples import EXAMPLES, Example, write_examples
from train.dataset.slices import content_digest, read_slices
from train.dataset.slicing import level_recording
from train.options import Cleaning
from train.project.history import OWN, forget_samples, history_folder
from train.project.record import Project, Recording, VoiceSpec
from train.project.status import ACTIVITIES, FEATURES

_STAGE = ACTIVITIES[FEATURES]
_OWN_CLIP_SECONDS = 8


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
        path = history_folder(folder) / f"{OWN}-{spec.examples_name(content_digest(clip))}"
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
    forget_samples(folder, OWN)
    write_examples(path, Example(piece.on_grid(spec.sample_rate), features), [features.frames])


def _extract(
    slices: Sequence[Audio],
    sample_rate: int,
    extractor: FeatureExtractor,
    path: Path,
    reporter: Reporter,
) -> None:
    tracks: list[ClipFeatures] = []

    def content() -> Iterator[NDArray[np.float16]]:
        for piece in reporter.over(slices):
            features = extractor.features(piece.on_grid(ANALYSIS_RATE))
            tracks.append(replace(features, content=torch.empty(0)))
            yield features.content[:]

    whole = ClipFeatures(
        content=concatenate(content()),
        f0_hz=torch.cat([each.f0_hz for each in tracks]),
        voicing=torch.cat([each.voicing for each in tracks]),
        loudness_db=torch.cat([each.loudness_db for each in tracks]),
    )
    audio = concatenate(piece.on_grid(sample_rate)[:] for piece in slices)
    write_examples(path, Example(audio, whole), [each.frames for each in tracks])


def _is_cached(path: Path) -> bool:
    try:
        tensor_file.open_arrays(path, EXAMPLES)
    except (FileNotFoundError, DamagedFile):
        return False
    return True


def _extractor_for(spec: VoiceSpec, store: WeightStore, device: torch.device) -> FeatureExtractor:
    return load_extractor(spec.engine, spec.encoder, spec.pitch_method, store, device)
