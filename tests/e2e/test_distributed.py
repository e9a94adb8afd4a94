"""Training on two ranks, over gloo on this machine."""

import socket
import subprocess
import sys

import pytest
import torch

import voicewright
from runtime.bundled import ROOT
from runtime.messages import Monitor
from tests.helpers.support import TINY_STEPS, environment, train_in_process, train_supervised


def assert_equal_weights(folder, optimisers):
    files = sorted(folder.iterdir())
    assert len(files) == 2 * optimisers
    for first, second in zip(files[::2], files[1::2], strict=True):
        assert torch.equal(*(torch.load(path, weights_only=True) for path in (first, second)))


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "weights").mkdir()
    return tmp_path / "weights"


@pytest.mark.nightly
def test_torchrun_trains_resumes_and_ends_with_equal_weights(
    workspace, recordings, simulate, weights
):
    simulate(kind="cpu", weights_to=str(weights))
    search_path = f"{ROOT}:{ROOT / 'tests' / 'helpers' / 'simulated'}"
    for steps in (3, 6):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m voicewright"
        train = ["train", str(recordings), *f"--name v --device cpu --steps {steps}".split()]
        result = subprocess.run(
            [sys.executable, "-m", "torch.distributed.run", *launch.split(), *train],
            env=environment(workspace, PYTHONPATH=search_path, GLOO_SOCKET_IFNAME="lo"),
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert result.returncode == 0, result.stderr
        assert f"step {steps - 2}" in result.stderr
        [voice] = voicewright.list_voices(workspace)
        assert (voice.steps, result.stdout.strip()) == (steps, str(voice.path))
        assert_equal_weights(weights, optimisers=1)


@pytest.mark.nightly
def test_two_simulated_cards_train_a_gan_together(
    workspace, recordings, simulate, weights, short_warm_up, monkeypatch
):
    train_in_process(workspace, recordings, "v", preset="narrow", steps=1)
    simulate(count=2, weights_to=str(weights))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    notices = []
    options = {"steps": 4, "gpus": 2, "precision": "fp32", "batch_size": 2}
    assert train_supervised(workspace, [], "v", Monitor(notify=notices.append), **options).step == 4
    assert notices[-1] == "Training Full on 2 × CUDA in fp32, with batches of 2."
    assert_equal_weights(weights, optimisers=2)


def test_one_device_starts_no_process_group(trained, monkeypatch):
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *a, **k: pytest.fail("no"))
    assert train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1).finished
