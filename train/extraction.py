"""The second cached stage: resample each slice to the voice's rate, and extract its features."""

import time
from pathlib import Path

import torch

from infer import tensor_file
from infer.analysis import load_analyser, unload_models
from infer.pretrained.store import WeightStore
from infer.progress import Progress
from infer.rates import ANALYSIS_RATE
from infer.storage import DamagedFile
from infer.voice_header import FULL
from train.corpus import EXAMPLES, Example, write_examples
from train.intake import read_slices
from train.project import Project, Recording

_STAGE = "Extracting features"


def extract_examples(
    project: Project, folder: Path, store: WeightStore, device: torch.device
) -> dict[Recording, Path]:
    """One file of examples for each recording. Only those that are missing are made."""
    paths = {item: _examples_path(project, folder, item) for item in project.recordings}
    missing = [item for item, path in paths.items() if not _is_cached(path)]
    if missing:
        monitor = store.monitor
        monitor.report_or_stop(Progress(stage=_STAGE))
        analyser = load_analyser(
            project.engine, project.encoder, project.pitch_method, store, device
        )
        total_seconds, done_seconds = sum(item.seconds for item in missing), 0.0
        began = time.monotonic()
        for recording in missing:
            examples = []
            for piece in read_slices(folder, recording):
                audio = torch.from_numpy(piece.on_grid(project.sample_rate))
                examples.append(Example(audio, analyser.features(piece.on_grid(ANALYSIS_RATE))))
                done_seconds += piece.seconds
                fraction = min(1.0, done_seconds / total_seconds)
                left = (time.monotonic() - began) * (1 / fraction - 1)
                monitor.report_or_stop(Progress(stage=_STAGE, fraction=fraction, seconds_left=left))
            write_examples(paths[recording], examples)
        unload_models()  # Training has better uses for their memory.
    return paths


def _examples_path(project: Project, folder: Path, recording: Recording) -> Path:
    encoder = "-".join(map(str, [project.encoder.name, *project.encoder.layers]))
    options = f"{project.sample_rate}-{encoder}-{project.pitch_method}"
    if project.engine == FULL:  # Its content frames lie a little later.
        options += "-full-projected" if project.encoder.projected else "-full"
    return folder / "examples" / f"{recording.digest}-{options}.safetensors"


def _is_cached(path: Path) -> bool:
    try:
        tensor_file.read_header(path, EXAMPLES)
    except (FileNotFoundError, DamagedFile):
        return False
    return True
