import gc
import json
import os
import shutil
import tomllib
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from hypothesis import Phase, settings
from playwright.sync_api import sync_playwright

from infer.pretrained.catalogue import Source
from infer.pretrained.store import DownloadFailed, WeightStore
from infer.tts.voices import fetch_reader
from runtime.bundled import ROOT
from runtime.hardware.system import keep_freed_memory
from tests.helpers import simulation
from tests.helpers.hub import serving
from tests.helpers.support import (
    READER,
    TINY_STEPS,
    lacking,
    stock_encoders,
    sung,
    tasks_in_process,
    train_in_process,
    write_audio,
)
from voicewright import Workspace, check_hardware
from voicewright._api.jobs import CARD_WORKER

FAKE_MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]

# Shrinking a failure that runs a network takes minutes.
settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    max_examples=20,
    deadline=None,
    database=None,
)
settings.load_profile("seeded")
# The full-size networks would spend much of their time waiting for fresh pages of memory.
keep_freed_memory()
simulation.hurry(setattr)
# No test cuts the power, so none has to wait for the disk.
os.fsync = lambda descriptor: None


def pytest_collection_finish():
    """Spare the garbage collector its walks through the million objects that imports leave."""
    gc.freeze()


def save_hubert(folder, width):
    import transformers

    config = transformers.HubertConfig(
        hidden_size=width,
        num_hidden_layers=12,
        num_attention_heads=max(1, width // 64),
        intermediate_size=16,
        conv_dim=(8,) * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    )
    torch.manual_seed(0)
    model = transformers.HubertModel(config)
    model.final_proj = torch.nn.Linear(width, 256)
    config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return folder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A real HuBERT of toy size with random weights, stored the way ContentVec is published."""
    return save_hubert(tmp_path_factory.mktemp("encoder"), 16)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for index in range(4):
        write_audio(folder / f"take {index}.wav", sung(3, 220, seed=index))
    return folder


@pytest.fixture(scope="session")
def enough(tmp_path_factory):
    """Unlike `recordings`, these are enough for a draft."""
    folder = tmp_path_factory.mktemp("enough")
    for index in range(2):
        write_audio(folder / f"long {index}.wav", sung(9, 220, seed=20 + index))
    return folder


@pytest.fixture(scope="session")
def surveyed(tmp_path_factory):
    """This machine's probe and trial, so that each test need not repeat them."""
    workspace = Workspace(tmp_path_factory.mktemp("surveyed"))
    with tasks_in_process():
        check_hardware(workspace)
    return workspace.root / "hardware.json"


@pytest.fixture
def workspace(tmp_path, tiny_encoder, surveyed):
    stock_encoders(tmp_path / "home" / "models", tiny_encoder)
    shutil.copy(surveyed, tmp_path / "home")
    return Workspace(tmp_path / "home")


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory, tiny_encoder, recordings):
    workspace = Workspace(tmp_path_factory.mktemp("trained"))
    stock_encoders(workspace.root / "models", tiny_encoder)
    train_in_process(workspace, recordings, "Ada", steps=TINY_STEPS)
    return workspace


@pytest.fixture
def trained(trained_once, tmp_path):
    """A workspace of this test's own that holds the voice "Ada", who sings around 220 Hz."""
    return Workspace(shutil.copytree(trained_once.root, tmp_path / "trained"))


@pytest.fixture
def simulate(monkeypatch, hub, tmp_path):
    """Start a simulated machine, in this process and in its children."""

    def start(only_in=None, **setting):
        setting |= {"only_in": only_in.__name__} if only_in else {}
        has_card = setting.get("kind") != "cpu"
        for earlier_probe in tmp_path.glob("*/hardware.json") if has_card else ():
            earlier_probe.unlink()
        monkeypatch.setenv("SIMULATION", json.dumps(setting))
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "helpers" / "simulated"))
        monkeypatch.setattr(torch.backends.cudnn, "enabled", True)
        simulation.install(setting, monkeypatch.setattr)

    yield start
    CARD_WORKER.release()


@pytest.fixture
def short_warm_up(monkeypatch):
    """The narrow preset, with its discriminators from the second step on."""
    parse, changed = tomllib.loads, ("mel_only_steps = 5500", "mel_only_steps = 1")
    assert changed[0] in (ROOT / "configs" / "full.toml").read_text()
    monkeypatch.setattr(tomllib, "loads", lambda text: parse(text.replace(*changed)))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty local stand-in for the model hub, and an empty download cache."""
    with serving() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        for name, value in {
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "ENDPOINT": server.url,
            "HF_HUB_CACHE": str(tmp_path / "cache" / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "cache" / "assets"),
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr("infer.pretrained.store.ASSETS", tmp_path / "assets")
        # The library's pauses between its retries add up to half a minute.
        for module in ("utils._http", "file_download"):
            monkeypatch.setattr(
                f"huggingface_hub.{module}.time", SimpleNamespace(sleep=lambda seconds: None)
            )
        monkeypatch.setattr("infer.pretrained.download._PAUSE_SECONDS", 0)
        # Its files are made up, so the published hashes apply only where a test lists one.
        monkeypatch.setattr(Source, "listed_sha256", lambda source, file: server.listed.get(file))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "cache" / "token"))
        yield server


@pytest.fixture(scope="session")
def wide_encoder(tmp_path_factory):
    """As thin as `tiny_encoder`, but with ContentVec's 768 outputs and its `final_proj`."""
    return save_hubert(tmp_path_factory.mktemp("wide"), 768)


@pytest.fixture
def browser(tmp_path_factory):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        lacking("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        take = write_audio(tmp_path_factory.mktemp("microphone") / "take.wav", sung(4, 130))
        arguments = [
            "--disable-quic",
            *FAKE_MICROPHONE,
            f"--use-file-for-fake-audio-capture={take}",
        ]
        browser = playwright.chromium.launch(executable_path=chromium, args=arguments)
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    """The folder of a real reader, in the download cache."""
    try:
        return fetch_reader(READER, WeightStore(tmp_path_factory.mktemp("models"))).parent
    except DownloadFailed as error:
        lacking(str(error))


@pytest.fixture
def small_files():
    """Give a function that limits the size of files, as a stand-in for a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or before[0], before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)
