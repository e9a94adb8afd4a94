"""ZeroGPU, simulated: what is borrowed for, and what a fork of the page must survive."""

import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

import voicewright
from infer import separation
from infer.convert import cover
from infer.convert.singing import Casting
from tests.helpers import simulation
from tests.helpers.songs import song, stock_separator
from tests.helpers.support import environment, read_audio, sung, tasks_in_process, write_audio
from voicewright._api.conversion import runner
from voicewright._server.space.host import SpaceHost


@pytest.fixture
def card(trained, simulate, monkeypatch):
    """A card to borrow. It notes the seconds asked for, and the device that each turn has used."""
    state = SimpleNamespace(has_quota=True, is_held=False, asked=[], devices=[])

    def marked(duration, function):
        def borrowing(arguments):
            state.asked.append(duration(arguments))
            if not state.has_quota:
                raise RuntimeError("quota exceeded")
            state.is_held = True
            result = pickle.dumps(function(pickle.loads(pickle.dumps(arguments))))  # noqa: S301
            state.devices.append(simulation.Now.device)
            state.is_held = False
            return pickle.loads(result)  # noqa: S301

        return borrowing

    simulate(kind="cuda", capability=9.0, gflops=50_000)
    monkeypatch.setenv("SPACE_ID", "someone/voicewright")
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    monkeypatch.setenv("VOICEWRIGHT_LIMITS", "{}")  # So that the next test is free of them.
    SpaceHost(trained)
    monkeypatch.setitem(
        sys.modules, "spaces", SimpleNamespace(GPU=lambda duration: partial(marked, duration))
    )
    monkeypatch.setattr("torch.set_num_threads", lambda count: None)  # This is no fork.
    runner.gpu_function.cache_clear()
    return state


@pytest.mark.parametrize("quota", [True, False])
def test_only_conversion_takes_the_card(trained, card, tmp_path, quota):
    with tasks_in_process():
        report = voicewright.check_hardware(trained, trial=False)
    assert report.plan.device == "cpu" and "Simulated" not in report.text

    card.has_quota, notices, clip = quota, [], write_audio(tmp_path / "clip.wav", sung(1, 130))
    [result] = voicewright.convert(trained, clip, "Ada", tmp_path / "out", notify=notices.append)
    assert read_audio(result).seconds == 1
    assert card.devices == ["cuda"] * quota
    assert any("quota exceeded" in notice for notice in notices) != quota
    # An anonymous visitor has 120 s a day, and 1.5 times what is asked must be left of them.
    assert 1.5 * card.asked[0] <= 20
    long = write_audio(tmp_path / "long.wav", sung(100, 2000, 8000))
    longer = [runner.seconds_needed(SimpleNamespace(files=[long] * count)) for count in (1, 9)]
    assert card.asked[0] < longer[0] < longer[1] <= 120 / 1.5


def test_a_cover_holds_the_card_only_to_sing(trained, card, tmp_path):
    def noting(module, name):
        work = getattr(module, name)
        return mock.patch.object(
            module, name, lambda *given: (steps.append((name, card.is_held)), work(*given))[1]
        )

    stock_separator(trained.root / "models")
    steps, out = [], tmp_path / "out"
    voicewright.separate(trained, write_audio(tmp_path / "a.wav", song(1, 180)), out)
    hit = write_audio(tmp_path / "hit.wav", song(1))
    with noting(separation, "vocals_of"), noting(Casting, "sing"), noting(cover, "add_reverb"):
        for reverb in (0.2, 0.5):
            [done] = voicewright.cover(
                trained, hit, "Ada", out, voicewright.CoverOptions(reverb=reverb)
            )
            assert done.cover.exists()
    assert steps == [("vocals_of", False), ("sing", True), *[("add_reverb", False)] * 2]
    assert card.devices == ["cuda"]


FORKING = """
import os, signal, sys
from pathlib import Path
import voicewright as vw
from infer.convert.clips import ClipBatch
from infer.features.analysis import unload_models
from voicewright._api.conversion.runner import _on_card

home, clip = vw.Workspace(), Path(sys.argv[1])
vw.convert(home, clip, "Ada", clip.parent / "on the processor")
if not os.fork():
    signal.alarm(60)
    unload_models()  # Loading for the card frees these too.
    places = {"voice": vw.list_voices(home)[0].path, "models": home.root / "models"}
    task = ClipBatch(files=(clip,), out=clip.parent, options=vw.ConvertOptions(), **places)
    os._exit(not _on_card(task)[2])
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU forks, and runs on Linux.")
def test_a_fork_after_a_fallback_does_not_hang(trained, tmp_path):
    command = [sys.executable, "-c", FORKING, write_audio(tmp_path / "clip.wav", sung(3, 130))]
    assert subprocess.run(command, env=environment(trained, OMP_NUM_THREADS="2")).returncode == 0
