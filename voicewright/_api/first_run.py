"""Test one engine as a user's first run would: train, convert, export and import."""

from dataclasses import replace
from pathlib import Path

import torch

from infer.audio.read import decode
from infer.convert.fidelity import Fidelity
from infer.convert.task import ConvertTask
from infer.engines.full.voice import FullVoice
from infer.exchange.exporting import export_rvc
from infer.exchange.fitness import export_obstacle
from infer.exchange.importing import import_files
from infer.options import ConvertOptions, ImportOptions
from infer.pretrained.store import WeightStore
from infer.voice import VoiceHeader
from runtime.errors import VoicewrightError
from runtime.files.inputs import find_files
from runtime.hardware.planner import shortage
from runtime.processes.probe import HardwareCache
from runtime.progress import Monitor, Progress
from train.engines.registry import ENGINES, PREFERRED, workload_of
from train.options import TrainOptions
from train.pipeline import train_voice
from train.planning.plan import NEVER, assess
from train.project.history import History
from train.project.record import ProjectPaths
from voicewright._api.conversion.running import run_conversion
from voicewright._api.jobs import CARD_WORKER
from voicewright._api.training import DEMO_CLIP, DEMO_RECORDINGS
from voicewright._api.workspace import Workspace, models_folder

_DEMO_RATE = 32_000


def obstacle(workspace: Workspace, options: TrainOptions, monitor: Monitor) -> str | None:
    """Say why that engine is not available here, or return None if it is."""
    hardware = HardwareCache(workspace.root, monitor)
    store, machine = WeightStore(models_folder(workspace), monitor), hardware.machine()
    assessment = assess(hardware, options, NEVER)
    plan, workload = assessment.plan, workload_of(assessment.size)
    devices = [d for d in machine.devices if d.kind == plan.device and d.index in plan.indices]
    needed = PREFERRED.weights_needed(replace(options, sample_rate=_DEMO_RATE))
    if ENGINES[plan.engine] is PREFERRED and not all(map(store.can_fetch, needed)):
        return "Its weights are not on this computer, and cannot be downloaded now."
    return shortage(machine, devices, workload)


def train_and_convert(
    workspace: Workspace, options: TrainOptions, folder: Path, monitor: Monitor
) -> str:
    """Test the engine in `folder`. Return what was done, or raise what went wrong."""
    store, voice = WeightStore(models_folder(workspace), monitor), folder / "voice.safetensors"
    paths = ProjectPaths(
        data=workspace.root, models=store.models, project=folder / "run", voice=voice
    )
    steps = ENGINES[options.engine].self_test_steps
    CARD_WORKER.release()
    first_error, last_error = _train(replace(options, steps=steps), paths, monitor)
    header = VoiceHeader.read(voice)
    base = ENGINES[options.engine].default_base(header.sample_rate)
    # A few steps from a base need not lower the error.
    if base is None and not last_error < first_error:
        raise VoicewrightError(f"{steps} steps of training did not lower the held-out error.")
    fidelity = _convert(workspace, options, voice, monitor)
    # Weights that we do not know may not follow a melody, whatever the computer does.
    is_known = base is None or store.is_as_published(base)
    if flaw := fidelity.flaw(judge_melody=is_known):
        raise VoicewrightError(flaw)
    sentences = [
        f"It trained {steps} steps at {header.sample_rate // 1000} kHz, with the encoder "
        f"{header.encoder.name} and the pitch method {header.pitch_method}.",
        f"The held-out error went from {first_error:.2f} to {last_error:.2f}.",
        str(fidelity),
    ]
    if not is_known:
        sentences.append("The melody is not judged, because the base is not the published one.")
    if export_obstacle(header) is None:
        _exchange(voice, store.models, monitor)
        sentences.append("Exported for RVC and imported again, the voice is the same.")
    return " ".join(sentences)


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


def _convert(
    workspace: Workspace, options: TrainOptions, voice: Path, monitor: Monitor
) -> Fidelity:
    chosen = ConvertOptions(pitch=0, device=options.device, backend=options.backend)
    models = models_folder(workspace)
    task = ConvertTask(
        files=(DEMO_CLIP,), voice=voice, out=voice.parent, models=models, options=chosen
    )
    [done] = run_conversion(workspace, task, monitor)
    return Fidelity.measure(*(decode(path, monitor.notify) for path in (DEMO_CLIP, done.result)))


def _exchange(voice: Path, models: Path, monitor: Monitor) -> None:
    """Export and import the voice. Only this uses faiss, which fails differently on each system."""
    monitor.report(Progress(stage="Exporting and importing"))
    files, again = export_rvc(voice, "test", voice.parent, monitor.notify), voice.with_stem("again")
    import_files(files, again, ImportOptions(), models, monitor.notify)
    before, after = FullVoice.load(voice), FullVoice.load(again)
    same_weights = all(torch.equal(t, after.weights[name]) for name, t in before.weights.items())
    if not (same_weights and before.retrieval_vectors.shape == after.retrieval_vectors.shape):
        raise VoicewrightError("Exported for RVC and imported again, the voice has changed.")
