"""Train and plan on a simulated machine, and return what the user is told."""

import pytest

import voicewright
from runtime.messages import Monitor
from tests.helpers.support import (
    TINY_STEPS,
    measured_pitch_hz,
    read_audio,
    rms,
    sung,
    tasks_in_process,
    train_in_process,
    write_audio,
)
from voicewright import ConvertOptions, TrainOptions

TURING, AMPERE = 7.5, 8.6


def heal(workspace, recordings=(), name="Ada", run=train_in_process, steps=4, **options):
    """Train on, check that the voice works, and return all that the user was told."""
    notices = []
    before = TINY_STEPS if name == "Ada" else 0
    options = {"device": "auto", "batch_size": 2, "steps": before + steps, **options}
    finished = run(workspace, recordings, name, Monitor(notify=notices.append), **options)
    assert finished.step == before + steps
    clip = write_audio(workspace.root / "clip.wav", sung(1, 220))
    [path] = voicewright.convert(
        workspace, clip, name, workspace.root / "out", ConvertOptions(device="cpu")
    )
    assert rms(read_audio(path).samples) > 0.01
    if name == "Ada":
        assert measured_pitch_hz(read_audio(path)) == pytest.approx(220, rel=0.03)
    return "\n".join(notices)


def report_for(workspace, **options):
    with tasks_in_process():
        return voicewright.check_hardware(workspace, TrainOptions(sample_rate=16_000, **options))
