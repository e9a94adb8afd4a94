"""Test one engine as a user's first run would: train, convert, export and import."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from infer.audio.grid import VOICED
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.convert.clips import ClipBatch
from infer.engines.full.config import why_not_exportable
from infer.engines.full.voice import FullVoice
from infer.exchange.exporting import export_rvc
from infer.exchange.importing import import_files
from infer.features.analysis import contour_of
from infer.options import ConvertOptions, ImportOptions
from infer.voice import VoiceHeader
from runtime.files.user_files import find_files
from runtime.hardware.planner import shortage
from runtime.messages import Message, Monitor, Progress, VoicewrightError
from runtime.processes.probe import HardwareCache
from train.engines.registry import ENGINES, PREFERRED, workload_of
from train.options import TrainOptions
from train.pipeline import train_voice
from train.planning.plan import NEVER, assess
from train.project.history import History
from train.project.record import ProjectPaths
from voicewright._api.conversion.runner import run_batch
from voicewright._api.jobs import CARD_WORKER
from voicewright._api.training import DEMO_CLIP, DEMO_RECORDINGS
from voicewright._api.workspace import Workspace

# Wide enough for a voice that has hardly been trained. Noise and a steady tone lie far outside.
_MAX_LEVEL_DB, _MIN_MELODY, _MAX_SEMITONES = 15.0, 0.6, 1.0

_DEMO_RATE = 32_000


def judge_fidelity(source: Audio, result: Audio, judge_melody: bool = True) -> str:
    """Say how like its source an untransposed result is, or raise if it is another performance."""
    before, after = (contour_of(audio).tracks for audio in (source, result))
    frames = slice(min(before.frames, after.frames))
    semitones = 12 * (after.f0_hz[frames] / before.f0_hz[frames]).log2().abs()
    follows = (semitones <= _MAX_SEMITONES) & (after.voicing[frames] >= VOICED)
    melody = float(follows[before.voicing[frames] >= VOICED].float().mean())
    level_db = 10 * np.log10((np.var(result.samples[:]) + 1e-12) / np.var(source.samples[:]))
    if abs(extra_seconds := result.seconds - source.seconds) > 0.001:
        raise VoicewrightError(f"The result's length is off by {extra_seconds:+.3f} s.")
    if not abs(level_db) <= _MAX_LEVEL_DB:
        raise VoicewrightError(f"The result's level is off by {level_db:+.0f} dB.")
    if judge_melody and not melody >= _MIN_MELODY:
        raise VoicewrightError(f"The result follows only {melody:.0%} of the clip's melody.")
    return (
        f"The result is as long as the clip, differs by {level_db:+.1f} dB in level, and "
        f"follows {melody:.0%} of its melody."
    )


def reason_to_skip(workspace: Workspace, options: TrainOptions, monitor: Monitor) -> str | None:
    """Say why that engine is not available here, or return None if it is."""
    hardware = HardwareCache(workspace.root, monitor)
    store, machine = workspace.weights(monitor), hardware.machine()
    assessment = assess(hardware, options, NEVER)
    plan, workload = assessment.plan, workload_of(assessment.size)
    devices = [d for d in machine.devices if d.kind == plan.device and d.index in plan.indices]
    needed = PREFERRED.weights_needed(replace(options, sample_rate=_DEMO_RATE))
    if ENGINES[plan.engine] is PREFERRED and not all(map(store.can_fetch, needed)):
        return Message("Its weights are not on this computer, and cannot be downloaded now.")
    return shortage(machine, devices, workload)


def train_and_convert(
    workspace: Workspace, options: TrainOptions, folder: Path, monitor: Monitor
) -> str:
    """Test the engine in `folder`. Return what was done, or raise what went wrong."""
    store, voice = workspace.weights(monitor), folder / "voice.safetensors"
    paths = replace(workspace.project_paths("test"), project=folder / "run", voice=voice)
    steps = ENGINES[options.engine].self_test_steps
    CARD_WORKER.release()
    first_error, last_error = _train(replace(options, steps=steps), paths, monitor)
    header = VoiceHeader.read(voice)
    base = ENGINES[options.engine].default_base(header.sample_rate)
    # A few steps from a base need not lower the error.
    if base is None and not last_error < first_error:
        raise VoicewrightError(f"{steps} steps of training did not lower the held-out error.")
    chosen = ConvertOptions(pitch=0, device=options.device, backend=options.backend)
    batch = ClipBatch(
        files=(DEMO_CLIP,), voice=voice, out=folder, models=store.models, options=chosen
    )
    [done] = run_batch(workspace, batch, monitor)
    source, result = (decode(path, monitor.notify) for path in (DEMO_CLIP, done.result))
    # Weights that we do not know may not follow a melody, whatever the computer does.
    is_known = base is None or store.is_as_published(base)
    said = [
        f"It trained {steps} steps at {header.sample_rate // 1000} kHz, with the encoder "
        f"{header.encoder.name} and the pitch method {header.pitch_method}.",
        f"The held-out error went from {first_error:.2f} to {last_error:.2f}.",
        judge_fidelity(source, result, judge_melody=is_known),
    ]
    if not is_known:
        said.append("The melody is not judged, because the base is not the published one.")
    if why_not_exportable(header) is None:
        _exchange(voice, store.models, monitor)
        said.append("Exported for RVC and imported again, the voice is the same.")
    return " ".join(said)


def _train(options: TrainOptions, paths: ProjectPaths, monitor: Monitor) -> tuple[float, float]:
    """Train a voice, and return its first and last held-out error."""
    errors: list[float] = []

    def report(progress: Progress) -> None:
        monitor.report(progress)
        if progress.heldout_error is not None:
            errors.append(progress.heldout_error)

    train_voice(find_files([DEMO_RECORDINGS]), options, paths, replace(monitor, report=report))
    last_error = History.load(paths.project).points[-1].heldout_error
    if not errors or last_error is None:
        raise VoicewrightError("Training gave a held-out error that is not finite.")
    return errors[0], last_error


def _exchange(voice: Path, models: Path, monitor: Monitor) -> None:
    """Export and import the voice. Only this uses faiss, which fails differently on each system."""
    monitor.report(Progress(stage="Exporting and importing"))
    files, again = export_rvc(voice, "test", voice.parent, monitor.notify), voice.with_stem("again")
    import_files(files, again, ImportOptions(), models, monitor.notify)
    before, after = FullVoice.load(voice), FullVoice.load(again)
    same_weights = all(torch.equal(t, after.weights[name]) for name, t in before.weights.items())
    if not (same_weights and before.retrieval_vectors.shape == after.retrieval_vectors.shape):
        raise VoicewrightError("Exported for RVC and imported again, the voice has changed.")
