import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import save_file
from scipy import signal
from typer.testing import CliRunner

from infer.audio.waveform import Audio
from infer.engines.loading import load_voice
from infer.pretrained.store import WeightStore
from runtime.bundled import ROOT
from runtime.files import lazy_array
from runtime.files.user_files import find_files
from runtime.hardware.plan import Plan
from runtime.messages import Monitor
from runtime.processes import parent
from runtime.processes.task import Outcome, outcome_of, pack_task, parse_task
from runtime.validation import parse, to_json
from tests.helpers.speaker_model import stock_speaker_model
from train.pipeline import train_voice
from voicewright import ConvertOptions, TrainOptions
from voicewright._api.jobs import CARD_WORKER
from voicewright._cli import cli

SHARED = ROOT.parent / "shared"
TINY_STEPS = 40
READER = "en_US-ljspeech-medium"
COMMAND = [sys.executable, "-P", "-m", "voicewright"]


def lacking(reason):
    """Skip, except in CI, which provides everything."""
    if os.environ.get("VOICEWRIGHT_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


def stock_encoders(models, folder):
    """Put one toy encoder in the place of each engine's default, and a toy speaker model."""
    stock_speaker_model(models)
    shutil.copytree(folder, models / "contentvec")
    (other := models / "wav2vec2").mkdir()
    shutil.copy(folder / "config.json", other)
    weights = torch.load(folder / "pytorch_model.bin", weights_only=True)
    save_file(weights, other / "model.safetensors", {"format": "pt"})


def sung(seconds, f0_hz, rate=16_000, seed=0):
    """Vowel-like notes with vibrato and short rests, made by formula."""
    return Audio(_sung(seconds, f0_hz, rate, seed).copy(), rate)


@functools.lru_cache(maxsize=64)
def _sung(seconds, f0_hz, rate, seed):
    rng = np.random.default_rng(seed)
    times = np.arange(round(seconds * rate)) / rate
    cycles = np.cumsum(f0_hz * 2 ** (0.02 * np.sin(2 * np.pi * 5 * times)) / rate)
    formant_hz = 700 + 300 * np.sin(2 * np.pi * 0.7 * times + rng.uniform(0, 6))
    tone = np.zeros_like(times)
    fundamental, wave = np.exp(2j * np.pi * cycles), 1
    for harmonic in range(1, int(0.48 * rate / f0_hz)):
        weight, wave = 1 / harmonic, wave * fundamental
        if harmonic * f0_hz < 2500:
            weight += np.exp(-(((harmonic * f0_hz - formant_hz) / 200) ** 2))
        tone += weight * wave.imag
    envelope = np.clip(4 * np.sin(np.pi * times) ** 2 - 0.2, 0, 1)
    samples = 0.1 * tone * envelope + 1e-4 * rng.standard_normal(len(times))
    return samples.astype(np.float32)


def write_audio(path, audio, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio.samples, audio.sample_rate, **options)
    return path


def read_audio(path):
    return Audio(*soundfile.read(path, dtype="float32"))


def measured_pitch_hz(audio):
    """The first strong peak of the autocorrelation: a measure that the product does not use."""
    samples = audio.samples - audio.samples.mean()
    correlation = signal.correlate(samples, samples)[len(samples) - 1 :][: audio.sample_rate // 60]
    correlation[: np.argmax(correlation < 0)] = 0  # Hiss ripples the slope from lag 0.
    peaks, found = signal.find_peaks(correlation, height=0)
    heights = found["peak_heights"]
    return audio.sample_rate / peaks[heights > 0.85 * heights.max()][0]


def rms(samples):
    return float(np.sqrt(np.mean(np.square(samples))))


def on_disk():
    """Treat even the shortest array as too long for memory."""
    return mock.patch.multiple(lazy_array, MAX_HELD_BYTES=0, BLOCK_VALUES=5_000)


def loaded(workspace, name="Ada", chunk=Plan.chunk_seconds, notify=print):
    store = WeightStore(workspace.models, Monitor(notify=notify))
    return load_voice(workspace.voice_path(name), store, Plan(chunk_seconds=chunk))


def converted(voice, audio, **options):
    return voice.convert(audio, ConvertOptions(**options))


def run_task_here(task, monitor, **limits):
    """The same task through the same JSON, without the seconds that a new process takes."""

    def through_json(value):
        return json.loads(to_json(value))

    deliver, received = monitor.deliver, parse_task(through_json(pack_task(task)))
    of_result, of_part = task.types()
    monitor = replace(monitor, deliver=lambda part: deliver(parse(of_part, through_json(part))))
    outcome = outcome_of(lambda: received.run(monitor))
    return parse(of_result, parse(Outcome, through_json(outcome)).unwrap())


@contextmanager
def tasks_in_process():
    in_worker = mock.patch.object(CARD_WORKER, "run", lambda *given: run_task_here(*given[:2]))
    with mock.patch.object(parent, "run_task", run_task_here), in_worker:
        yield


def train_supervised(workspace, paths, name, monitor=None, **options):
    files = find_files([paths] if isinstance(paths, Path) else paths)
    places = workspace.project_paths(name)
    return train_voice(files, TrainOptions(**options), places, monitor or Monitor())


def train_in_process(workspace, paths, name, monitor=None, **options):
    with tasks_in_process():
        return train_supervised(workspace, paths, name, monitor, **{"device": "cpu", **options})


def narrow_as_rvc():
    """Give narrow RVC's source, posterior and discriminators, since v2 takes too long."""
    config = tomllib.loads((ROOT / "configs" / "full.toml").read_text("utf-8"))
    narrow = config["presets"]["narrow"]
    narrow["network"]["filter_points"] = 0
    narrow["training"] |= {"discriminator_windows": [], "direct_share": 0.5, "posterior_depth": 2}
    return mock.patch.object(tomllib, "loads", return_value=config)


def stop_at(step):
    steps = []
    return Monitor(
        report=lambda progress: steps.append(progress.step),
        should_stop=lambda: step - 1 in steps,
    )


def environment(workspace, **variables):
    return {
        **os.environ,
        "VOICEWRIGHT_HOME": str(workspace.root),
        "PYTHONPATH": str(ROOT),
        "PYTHONUTF8": "1",
        **variables,
    }


def invoke(workspace, *arguments, **options):
    """Run a command in this process."""
    variables = {"VOICEWRIGHT_HOME": str(workspace.root)}
    return CliRunner().invoke(cli, list(map(str, arguments)), env=variables, **options)


def run_command(workspace, *arguments, cwd=None, **variables):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(workspace, **variables),
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )


@contextmanager
def serving_page(workspace, **variables):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    command = [*COMMAND, "--port", url.rpartition(":")[2], "--no-browser"]
    with subprocess.Popen(
        command, env=environment(workspace, **variables), stdout=subprocess.PIPE
    ) as server:
        try:
            assert url in server.stdout.readline().decode()
            yield url
        finally:
            server.terminate()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return result
